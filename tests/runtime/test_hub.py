"""Downloads, against a server of our own on loopback."""

import http.server
import threading
import time
import types

import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy

import rads_jax as rads
from rads_jax.runtime import container, hub

NAME, KEYS = "timm/vgg16.tv_in1k", ["features.0.weight", "features.0.bias"]
WANTED = {key: np.arange(6, dtype=np.float32) + i for i, key in enumerate(KEYS)}
FILE = safetensors.numpy.save(WANTED | {"classifier": np.zeros(250_000, np.float32)})


@pytest.fixture
def server(tmp_path, monkeypatch):
    state = types.SimpleNamespace(sent=0, status=206, file=FILE, refusals=0, stall=0)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            start, end = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            body = state.file[start : end + 1]
            time.sleep(state.stall)
            state.refusals -= 1
            self.send_response(503 if state.refusals >= 0 else state.status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            state.sent += self.wfile.write(body)

    monkeypatch.setenv("RADS_CACHE", str(tmp_path))
    monkeypatch.setattr(hub, "_RETRIES", 1)
    monkeypatch.setattr(hub, "_STALL_SECONDS", 1)
    published = hub.PublishedEncoder("vgg16", "abc", {"relu4_1": container.checksum(WANTED)})
    monkeypatch.setitem(hub.ENCODERS, NAME, published)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as listening:
        monkeypatch.setattr(hub, "_url", lambda *_: f"http://127.0.0.1:{listening.server_port}/f")
        threading.Thread(target=listening.serve_forever, args=(0.01,)).start()
        yield state
        listening.shutdown()


def test_only_the_encoder_is_fetched_and_only_once(server):
    server.refusals = 1
    np.testing.assert_equal(hub.encoder_tensors(NAME, ["features.0"], "relu4_1"), WANTED)
    assert 0 < server.sent < 1000
    server.status = 503
    np.testing.assert_equal(hub.encoder_tensors(NAME, ["features.0"], "relu4_1"), WANTED)


def test_the_hubs_client_takes_a_timeout_that_means_never(server, monkeypatch):
    monkeypatch.setattr(hub, "_STALL_SECONDS", 1_500_000_000)
    np.testing.assert_equal(hub.encoder_tensors(NAME, ["features.0"], "relu4_1"), WANTED)


@pytest.mark.parametrize(
    "fault",
    [
        {"status": 503},
        {"status": 200},
        {"stall": 1.2},
        {"file": FILE[:-8]},
        {"file": FILE[:-1] + b"x"},
    ],
)
def test_a_failed_download_says_how_to_supply_the_file_and_that_works(server, tmp_path, fault):
    vars(server).update(fault)
    with pytest.raises(rads.RadsError, match="by hand") as raised:
        hub.encoder_tensors(NAME, ["features.0"], "relu4_1")
    assert not list(tmp_path.rglob("*.safetensors"))

    path = tmp_path / str(raised.value).rpartition(" as ")[2]
    path.parent.mkdir(parents=True)
    path.write_bytes(FILE)
    np.testing.assert_equal(hub.encoder_tensors(NAME, ["features.0"], "relu4_1"), WANTED)


def test_a_classifier_offline_or_with_the_wrong_hash_is_an_error(tmp_path, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setenv("RADS_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(rads.RadsError, match=r"no route\n.*by hand") as raised:
        rads.load_model()

    path = tmp_path / str(raised.value).rpartition(" as ")[2]
    path.parent.mkdir(parents=True)
    path.write_bytes(FILE)
    with pytest.raises(rads.RadsError, match="does not have the hash"):
        rads.load_model()


def test_a_published_file_is_the_same_model_by_path():
    name = "timm/resnet18.a1_in1k"
    by_name, by_path = rads.load_model(name), rads.load_model(hub.classifier_file(name))
    assert (by_path.origin, by_path.preprocessing) == (by_name.origin, by_name.preprocessing)
    assert by_path.class_names[281] == "tabby"
    assert len(set(by_path.class_names)) == 1000
