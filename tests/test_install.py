"""The package as users get it: in a clean environment, far from this checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import tiny

ROOT, UV = Path(__file__).parents[1], Path(sys.executable).with_name("uv")


def call(*command, cwd):
    environment = {key: x for key, x in os.environ.items() if key != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_clean_install_runs_the_demo_predict_and_a_shipped_config(source, tmp_path):
    wanted = f"git+{ROOT.as_uri()}"
    if source == "wheel":  # From a copy, since building litters.
        shutil.copytree(ROOT, tmp_path / "copy", ignore=shutil.ignore_patterns(".*", "*.egg-info"))
        call(UV, "build", "copy", "--out-dir", "dist", cwd=tmp_path)
        (wanted,) = (tmp_path / "dist").glob("*.whl")
    call(UV, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    call(UV, "pip", "install", "--python", "env", wanted, cwd=tmp_path)
    installed = call(UV, "pip", "freeze", "--python", "env", cwd=tmp_path).splitlines()
    assert not {"torch", "tensorflow"} & {line.partition("==")[0] for line in installed}

    def rads(*arguments):
        return call(tmp_path / "env" / "bin" / "rads", *arguments, cwd=tmp_path)

    assert "espresso" in rads("demo")
    tiny.labelled(tmp_path / "train")
    rads("data", "prepare", "train", "--out", "packed")
    rads("train", "--config", "folder_erm:smoke", "--workdir", "run", "--config.data.root=packed")
    assert " 0 error" in rads(
        "predict", "train", "--model", "run/model.safetensors", "--out", "out"
    )
    assert len(tiny.read_rows(tmp_path / "out" / "decisions.csv")) == 30
    assert (tmp_path / "out" / "review.html").stat().st_size
