import json
import shutil

import pytest

import rads_jax as rads
from rads_jax.cli.main import run
from rads_jax.jobs.cells import list_cells
from rads_jax.jobs.workdirs import Trained
from rads_jax.report.paper import published
from rads_jax.runtime.files import claim
from tests import tiny

CONFIG = """
import rads_jax as rads

def get_config():
    config = rads.load_config("table1:smoke")
    with config.unlocked():
        config.data = {"toys": {"root": ""}}
        config.grids = {"mine": {
            "data": "toys", "methods": {"erm": "folder_erm:smoke"}, "sources": ("a", "b", "c"),
            "tests": {"original": {"max_images": 9}},
        }}
    return config
"""
CELLS = ["toys-erm-a-0", "toys-erm-b-0", "toys-erm-c-0"]


@pytest.fixture
def sweep(tmp_path, saved, monkeypatch):
    """A sweep whose training gives the tiny model, and notes the sources in `sweep.trained`."""
    (tmp_path / "mine.py").write_text(CONFIG)
    root = tiny.labelled(tmp_path / "data", "abc", ("cat", "dog", "=fox"), count=3)
    fixed = {"data.toys.root": root, "train.stylizer": saved / "stylizer.safetensors"}

    def train(config, workdir, progress):
        assert config.data.targets == ""
        call.trained.append(config.data.sources)
        if fault := call.faults.get(config.data.sources):
            raise fault
        return Trained(saved / "model.safetensors", {"step": 4, "validation": {}, "notes": []})

    def call(more=None, workdir=tmp_path / "work", **options):
        config = rads.load_config(str(tmp_path / "mine.py"), fixed | (more or {}))
        return rads.sweep(config, workdir, **options)

    call.trained, call.faults = [], {}
    monkeypatch.setattr("rads_jax.jobs.smoothing_cells.train", train)
    monkeypatch.setattr("jax.clear_caches", lambda: None)
    return call


def test_shards_share_the_cells_and_results_alone_carry_a_sweep_on(sweep, tmp_path):
    assert sweep(dry_run=True) == dict.fromkeys(CELLS, "to do")
    assert not (tmp_path / "work").exists()
    assert sweep(shard=(0, 2)) == dict.fromkeys(CELLS[::2], "done")
    shutil.rmtree(tmp_path / "work" / "cells")
    (tmp_path / "work" / "rads-run.json").unlink()
    assert sweep() == sweep({"data.toys.root": ""}) == dict.fromkeys(CELLS, "done")
    assert sweep.trained == ["a", "c", "b"]

    assert sweep({"train.log_every": 1, "evaluate.batch_size": 2}) == dict.fromkeys(CELLS, "done")
    for key in ("train.steps", "train.options.x", "evaluate.per_class", "evaluate.threshold"):
        with pytest.raises(rads.UsageError, match=f"different run: .*{key.split('.')[-1]} is"):
            sweep({key: 1})


def test_without_its_result_file_a_cell_s_votes_are_measured_again(sweep, tmp_path, monkeypatch):
    sweep(only=CELLS[0])
    (path := tmp_path / "work" / "results" / f"{CELLS[0]}.json").unlink()
    monkeypatch.delattr("rads_jax.jobs.evaluate.judge")
    assert sweep({"evaluate.threshold": 0}, only=CELLS[0]) == {CELLS[0]: "done"}
    metrics = json.loads(path.read_text())["tests"]["original"]["metrics"]
    assert metrics["decisions"]["coverage"] == 1


def test_sweeps_share_a_cell_without_hiding_a_failure_or_mixing_models(sweep, tmp_path):
    def other(test):
        (tmp_path / "mine.py").write_text(CONFIG.replace('"original"', f'"{test}"'))
        return sweep(only=CELLS[0])[CELLS[0]]

    sweep.faults = {"a": MemoryError()}
    assert other("first").startswith("failed")
    sweep.faults, path = {}, tmp_path / "work" / "results" / f"{CELLS[0]}.json"
    assert other("second") == "done"
    result = json.loads(path.read_text())
    assert (list(result["missing"]), list(result["tests"])) == (["first"], ["second"])

    result["training"]["sha256"] = "of other weights"
    path.write_text(json.dumps(result))
    assert "a model that is gone" in other("first")
    assert json.loads(path.read_text())["tests"] == result["tests"]


def test_a_resumed_cell_keeps_the_environment_of_every_start(sweep, tmp_path, monkeypatch):
    for device, faults in [("one", {"a": OSError()}), ("two", {"a": OSError()}), ("three", {})]:
        monkeypatch.setattr("rads_jax.jobs.sweep.environment", {"device": device}.copy)
        sweep.faults = faults
        sweep(only=CELLS[0])
    result = json.loads((tmp_path / "work" / "results" / f"{CELLS[0]}.json").read_text())
    assert result["earlier_environments"] == [{"device": "one"}, {"device": "two"}]
    assert result["environment"] == {"device": "three"}


def test_a_failed_or_stopped_cell_stays_visible_and_is_tried_again(sweep, tmp_path):
    sweep.faults = {"a": KeyError("<b>|x"), "c": KeyboardInterrupt()}
    with pytest.raises(KeyboardInterrupt):
        sweep()
    assert list(sweep(dry_run=True).values()) == ["failed: KeyError: '<b>|x'", "done", "unfinished"]
    page = rads.write_report(tmp_path / "work").read_text()
    assert r"- toys from a, ERM, seed 0 (original): failed: KeyError: '\<b>\|x'" in page
    assert "| toys from b | original | ERM |" in page

    sweep.faults = {}
    with claim(tmp_path / "work" / "cells" / CELLS[2], {"job": "cell"}):
        assert list(sweep().values()) == ["done", "done", "running elsewhere"]
    assert not json.loads((tmp_path / "work/results" / f"{CELLS[0]}.json").read_text())["missing"]


@pytest.mark.parametrize(
    ("more", "options", "message"),
    [
        ({"train.stpes": 1}, {}, r"nearest is --config\.train\.steps"),
        ({"train.seed": 1}, {}, "sets seed itself"),
        ({"evaluate.max_image": 1}, {}, "no option max_image"),
        ({"train.steps": -1}, {}, "steps must be"),
        ({"train.method": "nowhere.py:Mine"}, {"dry_run": True}, "for a file that exists"),
        ({"evaluate.score": "fusd"}, {}, "no score"),
        ({"evaluate.max_images": -5}, {}, "max_images must be"),
        ({"evaluate.num_styles": 500}, {}, "too few styles"),
        ({"evaluate.variant": "fog-3"}, {}, "its own variant"),
        ({"data.toys.root": ""}, {}, r"Give --config\.data\.toys\.root"),
        ({"data.toys.root": "typo"}, {"dry_run": True}, "typo is not a folder"),
        ({"grids.mine.sources": ("a,b,c",)}, {}, "trains on every domain"),
        ({"grids.mine.sources": ("d",)}, {}, "the domains are"),
        ({"seeds": (1, 1)}, {}, "twice"),
        ({"seeds": ()}, {}, "needs seeds"),
        ({"grids.mine.sources": ("../a",)}, {}, "cannot name a file"),
        ({}, {"only": "*nss*"}, "No cell's name"),
    ],
)
def test_mistakes_are_found_before_any_training(sweep, tmp_path, more, options, message):
    with pytest.raises(rads.UsageError, match=message):
        sweep(more, **options)
    assert not sweep.trained and not (tmp_path / "work").exists()


def test_the_shipped_sweeps_cover_every_published_figure():
    covered = set()
    for number in range(1, 10):
        for cell in list_cells(rads.load_config(f"table{number}:paper", {"seeds": (0,)})):
            protocol = "single" if len(cell.sources) == 1 else "multi"
            assert cell.train.protocol == protocol
            assert cell.tests["original"]["num_styles"] == {"single": 10, "multi": 15}[protocol]
            covered |= {(cell.data, protocol, cell.method, test) for test in cell.tests}
    assert covered == {(x.data, x.protocol, method, test) for x, method, test, _ in published()}


@pytest.mark.parametrize(
    ("name", "cells", "known"),
    [
        ("office31_openset", 12, "projector"),
        ("office31_swapped", 12, "trash_can"),
        ("office31_analyses", 10, "projector"),
        ("pacs_openset", 16, "guitar"),
        ("office_home_openset", 20, "Fork"),
        ("visda_openset", 4, "truck"),
    ],
)
def test_the_open_set_sweeps_list_their_cells(name, cells, known):
    found = list_cells(rads.load_config(f"{name}:cpu"))
    assert len(found) == cells
    assert {cell.train.data.classes.split(",")[-1] for cell in found} == {known}


def test_a_dry_run_needs_no_data(tmp_path, capsys):
    assert run(["sweep", "--config=study:cpu", f"--workdir={tmp_path}", "--dry-run"]) == 0
    assert "Cells: 9 no data." in capsys.readouterr().out


@pytest.mark.slow
def test_real_cells_and_their_report(data, tmp_path):
    folders = {"data.pacs.root": "pacs", "paintings": "paintings/test", "frost": "frost"}
    flags = [f"--config.{key}={data / folder}" for key, folder in folders.items()]
    command = [
        "sweep",
        "--config=study:smoke",
        "--workdir",
        tmp_path,
        "--only=*nss-cartoon*",
        *flags,
    ]
    assert "Cells: 2 done." in tiny.finish(tiny.start(*command))
    tiny.finish(tiny.start("report", tmp_path))
    rows = tiny.read_rows(tmp_path / "report" / "table1.csv")
    assert [row["paper"] for row in rows if row["mean"]] == ["0.911", "0.888", "0.853", "0.792"]
