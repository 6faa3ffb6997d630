"""The launchers, with stand-ins for the programs that they call."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

import rads_jax as rads
from rads_jax.cli.arguments import parse

LAUNCH = Path(__file__).parents[1] / "launch"
OPTIONS = ["--config", "pacs_nss", "--workdir", "my run", "--config.data.root=$HOME/it's; here"]


def launch(script, *arguments, python="python", code=0):
    environment = os.environ | {"PYTHON": str(python)}
    done = subprocess.run(
        [LAUNCH / script, *map(str, arguments)], env=environment, capture_output=True, text=True
    )
    assert done.returncode == code, done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize(
    ("script", "arguments", "shells"),
    [("local.sh", [], 0), ("tpu.sh", ["pod", "zone"], 1), ("slurm.sh", [2, 4], 2)],
)
def test_options_arrive_as_they_were_typed(script, arguments, shells):
    words = shlex.split(launch(script, "--dry-run", *arguments, *OPTIONS)[-1])
    for _ in range(shells):
        words = shlex.split(words[-1])
    options = parse(words[words.index("train") :])
    assert (options["workdir"], options.get("distributed", False)) == ("my run", shells > 0)
    assert options["overrides"] == {"data.root": "$HOME/it's; here"}
    launch(script, code=2)


def test_the_budgeted_run_names_real_configs(tmp_path):
    lines = launch("gpu_budget.sh", "--dry-run", 30, "pacs", tmp_path / "out")
    trainings = [parse(shlex.split(line)[3:]) for line in lines if " rads_jax train " in line]
    assert len({options["workdir"] for options in trainings}) == 10
    for options in trainings:
        assert rads.load_config(options["config"], options["overrides"]).data.size == 224
    assert not (tmp_path / "out").exists()


def test_the_budgeted_run_goes_past_a_failure_and_resumes(tmp_path):
    python = tmp_path / "python"
    python.write_text('#!/bin/sh\ntest "$2" != benchmarks.ttnss\n')
    python.chmod(0o755)
    first, second = (
        launch("gpu_budget.sh", 1, "pacs", tmp_path, python=python, code=1) for _ in range(2)
    )
    assert [line.split(",")[0] for line in first[:3]] == [
        "tests: done",
        "ttnss: FAILED",
        "training: done",
    ]
    assert sum(line.endswith("done before") for line in second) == len(first) - 1
