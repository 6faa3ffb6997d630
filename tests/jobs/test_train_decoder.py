import signal
import time

import jax
import numpy as np
import pytest
import safetensors.numpy

import rads_jax as rads
from rads_jax.jobs.inspect import inspect
from rads_jax.jobs.train import train
from rads_jax.models.huang import HuangDecoder
from rads_jax.models.vgg import VGG
from rads_jax.runtime import torch_layouts
from rads_jax.runtime.configs import load_config
from rads_jax.runtime.journals import read_journal
from tests import tiny

pytestmark = pytest.mark.usefixtures("standard_promotion")


@pytest.fixture
def settings(saved, photos):
    return {
        "data.photos": str(photos),
        "data.paintings": str(photos),
        "encoder": str(saved / "stylizer.safetensors"),
    }


@pytest.mark.slow
def test_the_compact_decoder_learns(settings, saved, tmp_path):
    more = {
        "steps": "120",
        "log_every": "30",
        "checkpoint_every": "120",
        "loss.critic_weight": "0.1",
    }
    more |= {"critic": str(saved / "model.safetensors"), "optimizer.learning_rate": "0.01"}
    path = train(load_config("decoder:smoke", settings | more), tmp_path / "w").model

    log = list(read_journal(tmp_path / "w" / "metrics.jsonl"))
    assert log[-1]["loss"] < 0.9 * log[0]["loss"]
    assert (tmp_path / "w" / "previews" / "000120.png").exists()
    assert rads.load_stylizer(path).decoder.widths == (4, 4, 8, 8)
    assert inspect(path)[0]["training"]["steps"] == 120
    assert str(tmp_path.parent).encode() not in path.read_bytes()

    with pytest.raises(rads.UsageError, match=r"config\.seed was 0 and is now 1"):
        train(load_config("decoder:smoke", settings | more | {"seed": "1"}), tmp_path / "w")


@pytest.mark.slow
def test_the_paper_s_decoder_learns_on_vgg19_to_relu5_1(settings, tmp_path):
    vgg = VGG("vgg19", levels=5, width=4)
    layers = tiny.random_variables(lambda key: vgg.init(key, tiny.EXAMPLE), seed=0)["params"]
    state = {}
    for name, key in torch_layouts.vgg_keys(vgg).items():
        state[f"{key}.weight"] = np.array(layers[name]["kernel"]).transpose(3, 2, 0, 1).copy()
        state[f"{key}.bias"] = np.array(layers[name]["bias"])
    safetensors.numpy.save_file(state, tmp_path / "vgg19.safetensors")
    more = {"encoder": str(tmp_path / "vgg19.safetensors"), "huang.width": "4", "data.size": "32"}
    more |= {
        "steps": "120",
        "log_every": "10",
        "optimizer.learning_rate": "2e-3",
        "precision": "float32",
    }
    stylizer = rads.load_stylizer(
        train(load_config("decoder:paper", settings | more), tmp_path / "w").model
    )

    log = list(read_journal(tmp_path / "w" / "metrics.jsonl"))
    assert log[-1]["loss"] < 0.7 * log[0]["loss"]
    assert log[0]["style_5"] > 0
    assert stylizer.decoder == HuangDecoder(width=4)
    assert (stylizer.encoder.network.architecture, stylizer.encoder.network.levels) == ("vgg19", 4)


def test_bad_input_is_named_before_training(settings, photos, tmp_path):
    with pytest.raises(rads.UsageError, match=r"--config\.data\.photos must be a folder"):
        train(load_config("decoder:smoke"), tmp_path / "w")
    (photos / "cut.png").write_bytes((photos / "0.png").read_bytes()[:200])
    with pytest.raises(rads.RadsError, match=r"cut\.png: .*truncated"):
        train(load_config("decoder:smoke", settings), tmp_path / "w")
    assert not (tmp_path / "w").exists()


@pytest.mark.slow
def test_killed_runs_end_where_an_unbroken_one_does(settings, tmp_path):
    more = {"steps": "300", "log_every": "7", "checkpoint_every": "20"}
    flags = [f"--config.{key}={value}" for key, value in (settings | more).items()]

    def start(name):
        return tiny.start(
            "train", "--config", "decoder:smoke", "--workdir", tmp_path / name, *flags
        )

    tiny.finish(start("unbroken"))
    for step, number, code in [
        (35, signal.SIGKILL, -9),
        (98, signal.SIGTERM, 130),
        (140, signal.SIGKILL, -9),
    ]:
        process, log = start("killed"), tmp_path / "killed" / "metrics.jsonl"
        while process.poll() is None and all(r["step"] < step for r in read_journal(log)):
            time.sleep(0.01)
        process.send_signal(number)
        tiny.finish(process, code)
    tiny.finish(start("killed"))

    unbroken, killed = (tmp_path / name for name in ("unbroken", "killed"))
    assert (killed / "metrics.jsonl").read_text() == (unbroken / "metrics.jsonl").read_text()
    weights = (rads.load_stylizer(w / "model.safetensors").variables for w in (killed, unbroken))
    jax.tree.map(np.testing.assert_array_equal, *weights)
