"""Real processes that are killed, run out of disk, meet a rival, or get a very long job."""

import os
import random
import resource
import shutil
import signal
import time
from pathlib import Path
from typing import NamedTuple

import pytest
from PIL import Image

from rads_jax.runtime.files import claim
from tests import tiny
from tests.patterns import BACKBONE, SIZE, paint_world

pytestmark = pytest.mark.slow

KILLS = 20
JOBS = ["predict", "train", "adapt", "vendor", "evaluate", "styles", "stylize", "prepare"]


class Job(NamedTuple):
    """A command without its output's path, that output's finished files, and its growing one."""

    command: list
    finished: tuple[str, ...] = ("",)
    journal: str | None = None
    lines: int = 0


@pytest.fixture(scope="module")
def jobs(saved, tmp_path_factory):
    root, stylizer = tmp_path_factory.mktemp("inputs"), saved / "stylizer.safetensors"
    model, bank = saved / "model.safetensors", saved / "bank.safetensors"
    labelled = tiny.labelled(root / "labelled", classes=("cat", "dog", "=fox"), count=300)
    few, world = labelled / "cat", paint_world(root / "world")
    own = ["--stylizer", stylizer, "--precision", "float32"]
    training = {"data.root": labelled, "model": model, "stylizer": stylizer, "steps": 600}
    training |= {"checkpoint_every": 10, "log_every": 3, "frozen_norm": False}
    recipe = ["--config", "smoke", f"--config.model={BACKBONE}", f"--config.data.size={SIZE}"]
    vendor = ["vendor", world / "factory", *recipe, "--out"]
    tiny.finish(tiny.start(*vendor, root / "parts"))
    jobs = {
        "predict": Job(
            ["predict", labelled, "--model", model, *own, "--out"],
            ("decisions.csv", "votes.jsonl"), "unfinished.jsonl", 900,
        ),
        "train": Job(
            [*("train", "--config", "folder_erm:smoke"),
             *(f"--config.{key}={value}" for key, value in training.items()), "--workdir"],
            ("model.safetensors", "metrics.jsonl", "results.json"), "metrics.jsonl", 260,
        ),
        "adapt": Job(["adapt", root / "parts", world / "site", "--config", "smoke", "--out"]),
        "vendor": Job(vendor),
        "evaluate": Job(["evaluate", labelled, "--model", model, *own, "--out"], ("metrics.json",)),
        "styles": Job(["styles", few, "--size", SIZE, *own, "--out"]),
        "stylize": Job(
            ["stylize", few, "--styles", bank, "--size", SIZE, *own, "--out"], ("views.csv",)
        ),
        "prepare": Job(["data", "prepare", labelled, "--out"], ()),
    }  # fmt: skip
    return jobs


def contents(job, out):
    return [(out / name).read_bytes().replace(bytes(out), b"") for name in job.finished]


def lines(path):
    try:
        return path.read_bytes().count(b"\n")
    except FileNotFoundError:
        return 0


@pytest.mark.parametrize("name", ["train", "adapt", "predict"])
def test_twenty_kills_lose_and_repeat_nothing(jobs, name, tmp_path):
    job, rng, out = jobs[name], random.Random(0), tmp_path / "killed"
    tiny.finish(tiny.start(*job.command, tmp_path / "unbroken"))
    began = time.monotonic()
    if not job.journal:  # Its length once compiled, within which the moments must fall.
        tiny.finish(tiny.start(*job.command, tmp_path / "again"))
    length, kills = time.monotonic() - began, 0
    places = iter(sorted(rng.uniform(0, 0.9) for _ in range(KILLS - 1)))
    while kills < KILLS:
        process, place = tiny.start(*job.command, out), next(places, 1)
        if not job.journal:
            time.sleep(rng.uniform(0.2, 1) * length)
        elif kills % 5 == 2:  # While it starts, and reads what the last one left.
            time.sleep(rng.uniform(0.5, 4))
        else:
            while process.poll() is None and lines(out / job.journal) < place * job.lines:
                time.sleep(0.005)
            time.sleep(rng.uniform(0, 0.03))
        process.kill()
        output, _ = process.communicate()
        assert process.returncode in (0, -signal.SIGKILL), output
        kills += process.returncode != 0
        if out.is_file() or process.returncode == 0:  # It got to its end, so it starts afresh.
            assert contents(job, out) == contents(job, tmp_path / "unbroken")
            out.unlink() if out.is_file() else shutil.rmtree(out)
    tiny.finish(tiny.start(*job.command, out))
    assert contents(job, out) == contents(job, tmp_path / "unbroken")


@pytest.mark.parametrize("name", JOBS)
def test_a_full_disk_is_named_and_the_same_command_then_finishes(jobs, name, tmp_path):
    job, out = jobs[name], tmp_path / "full"
    tiny.finish(tiny.start(*job.command, tmp_path / "unbroken"))
    process = tiny.start(*job.command, out)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (8000, 8000))
    last = tiny.finish(process, 1).strip().splitlines()[-1]
    assert last.startswith("rads: ")
    assert "File too large" in last
    assert not job.finished or not (out / job.finished[0]).exists()
    tiny.finish(tiny.start(*job.command, out))
    assert contents(job, out) == contents(job, tmp_path / "unbroken")


@pytest.mark.parametrize("name", JOBS)
def test_a_second_writer_is_refused(jobs, name, tmp_path):
    job, out = jobs[name], tmp_path / "out"
    with claim(Path(f"{out}.unfinished") if job.finished == ("",) else out, {"job": name}):
        assert "Another process is writing" in tiny.finish(tiny.start(*job.command, out), 1)


def test_offline_with_nothing_downloaded_says_how_to_supply_it(photos, tmp_path, monkeypatch):
    for name in ("RADS_CACHE", "HF_HOME", "HF_HUB_CACHE"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    output = tiny.finish(tiny.start("predict", photos, "--out", tmp_path / "out"), 1)
    assert f"as {tmp_path}/RADS_CACHE/weights/timm/resnet50.tv_in1k.safetensors" in output
    assert not (tmp_path / "out").exists()


def test_100_000_images_fit_under_a_memory_cap(saved, tmp_path):
    for i, pixels in enumerate(tiny.images(1000)):
        Image.fromarray(pixels).save(tmp_path / f".{i}.png")
    for i in range(100_000):
        (folder := tmp_path / "many" / str(i // 1000)).mkdir(parents=True, exist_ok=True)
        os.link(tmp_path / f".{i % 1000}.png", folder / f"{i}.png")
    own = ["--model", saved / "model.safetensors", "--stylizer", saved / "stylizer.safetensors"]
    own += ["--num-styles", 2, "--batch-size", 50]
    process = tiny.start("predict", tmp_path / "many", *own, "--out", tmp_path / "out")
    resource.prlimit(process.pid, resource.RLIMIT_DATA, (1500 * 2**20,) * 2)
    tiny.finish(process)
    rows = tiny.read_rows(tmp_path / "out" / "decisions.csv")
    assert len({row["path"] for row in rows}) == len(rows) == 100_000
    answers = {(int(Path(row["path"]).stem) % 1000, row["votes"], row["styles"]) for row in rows}
    assert len(answers) == 1000
