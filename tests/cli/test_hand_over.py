import json
import shutil

import pytest

from tests import tiny


@pytest.mark.slow
def test_a_client_needs_neither_the_source_nor_any_download(data, tmp_path, monkeypatch):
    source = tmp_path / "source"
    for name in ("bike", "keyboard", "mug"):
        shutil.copytree(data / "office31" / "amazon" / name, source / name)
    for name in ("bike", "keyboard", "mug", "scissors", "stapler"):
        shutil.copytree(data / "office31" / "webcam" / name, tmp_path / "photos" / name)
    parts, site = tmp_path / "parts.safetensors", tmp_path / "site.safetensors"
    tiny.finish(tiny.start("vendor", source, "--with-styles", "--out", parts))
    shutil.rmtree(source)
    for name in ("HF_HOME", "HF_HUB_CACHE", "RADS_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / "empty"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")

    tiny.finish(tiny.start("adapt", parts, tmp_path / "photos", "--out", site))
    plainly = "--model", site, "--num-styles", 0, "--out", tmp_path / "check"
    tiny.finish(tiny.start("evaluate", tmp_path / "photos", *plainly))
    assert json.loads((tmp_path / "check" / "metrics.json").read_text())["hos"] > 0.9
    image = next((tmp_path / "photos" / "bike").iterdir())
    tiny.finish(tiny.start("predict", image, "--model", site, "--out", tmp_path / "voted"))
    assert tiny.read_rows(tmp_path / "voted" / "decisions.csv")[0]["votes"] == '{"bike": 10}'
    assert not list((tmp_path / "empty").rglob("*.safetensors"))
