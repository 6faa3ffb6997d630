import json
import os

import pytest

import rads_jax as rads
from rads_jax.jobs.predict import predict
from rads_jax.runtime.journals import read_journal
from tests import tiny


@pytest.fixture
def run(saved, photos):
    files = {"model": saved / "model.safetensors", "stylizer": saved / "stylizer.safetensors"}
    return lambda out, images=photos, **options: predict(
        images, out, precision="float32", **files | options
    )


def interrupt(task, done, total):
    if done == 3:
        raise KeyboardInterrupt


def test_an_interrupted_run_is_not_finished_and_resumes_to_the_same_bytes(run, tmp_path):
    out = tmp_path / "out"
    with pytest.raises(KeyboardInterrupt):
        run(out, progress=interrupt)
    assert not (out / "decisions.csv").exists()
    with (out / "unfinished.jsonl").open("a") as journal:
        journal.write('{"path": "cut sh')

    resumed = run(out)
    assert resumed.reused == 3
    assert resumed.table.read_bytes() == run(tmp_path / "unbroken").table.read_bytes()
    assert not (out / "unfinished.jsonl").exists()
    assert run(out).reused == 6


def test_a_run_that_version_0_1_left_unfinished_is_finished(run, tmp_path):
    out = tmp_path / "out"
    with pytest.raises(KeyboardInterrupt):
        run(out, min_agreement=0.6, progress=interrupt)
    assert sorted(json.loads((out / "rads-run.json").read_text())) == [
        *("format_version", "images", "job", "min_agreement", "model", "num_styles"),
        *("precision", "seed", "style_strength", "styles", "stylizer"),
    ]
    rows = read_journal(out / "unfinished.jsonl")
    old = [{k: v for k, v in row.items() if k not in ("score", "answers")} for row in rows]
    (out / "unfinished.jsonl").write_text("".join(json.dumps(row) + "\n" for row in old))
    finished, unbroken = (run(x, min_agreement=0.6).table for x in (out, tmp_path / "new"))
    assert finished.read_bytes() == unbroken.read_bytes()


def test_other_results_are_never_overwritten(run, photos, tmp_path, saved, bank):
    out = photos / "inside"
    before = run(out).table.read_bytes()
    rads.save_bank(bank[1:], tmp_path / "other")
    for options, difference in [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"threshold": 0.95}, "threshold was 0."),
        ({"min_agreement": 0.9}, "min_agreement was None"),
        ({"styles": tmp_path / "other"}, "styles.count was 12"),
    ]:
        with pytest.raises(rads.UsageError, match=difference):
            run(out, **options)
    (photos / "0.png").write_bytes((photos / "1.png").read_bytes())
    with pytest.raises(rads.UsageError, match=r"images\.fingerprint"):
        run(out)
    with pytest.raises(rads.UsageError, match="holds other files"):
        run(photos)
    assert (out / "decisions.csv").read_bytes() == before


def test_a_second_writer_is_refused(run, tmp_path):
    def intrude(task, done, total):
        if done == 1:
            with pytest.raises(rads.RadsError, match="Another process"):
                run(tmp_path / "out")

    assert sum(run(tmp_path / "out", progress=intrude).counts.values()) == 6


def test_awkward_names_stay_text(run, photos, tmp_path, monkeypatch):
    names = [
        "=1+1.png",
        'a,"b".png',
        "café <b>.png",
        "line\nbreak.png",
        "-x.png",
        os.fsdecode(b"\xff.png"),
    ]
    for path, name in zip(sorted(photos.iterdir()), names, strict=True):
        path.rename(photos / name)
    (tmp_path / "names.txt").write_text("=cmd()\n@sum\n+1\n")
    monkeypatch.chdir(photos)
    rows = tiny.read_rows(run(tmp_path / "out", ".", class_names=tmp_path / "names.txt").table)
    assert [row["path"] for row in rows] == ["./-x.png", "./=1+1.png", *names[1:4], "\\udcff.png"]
    assert {row["label"] for row in rows} <= {"'=cmd()", "'@sum", "'+1"}
