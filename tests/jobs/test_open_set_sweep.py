import json

import pytest

import rads_jax as rads
from tests.patterns import BACKBONE, SIZE, paint_world

pytestmark = pytest.mark.usefixtures("standard_promotion")


def test_a_sweep_reports_every_task_before_and_after(tmp_path_factory, tmp_path):
    world = paint_world(tmp_path_factory.mktemp("world"))
    changes = {"model": BACKBONE, "precision": "float32"}
    changes |= {"data": {"size": SIZE}, "client": {"steps": 60}}
    tests = {
        "standard": {"analyse": True},
        "only unknown": {"known": False},
        "more": {"client": {"steps": 60}, "axis": "steps", "at": 60},
    }
    config = rads.load_config("office31_openset:cpu")
    with config.unlocked():
        config.data = {"toys": {"root": str(world)}}
        grid = {"data": "toys", "methods": {"ours": "openset"}, "sources": ("factory",)}
        config.grids = {"mine": grid | {"tests": tests, "train": changes}}
    assert rads.sweep(config, tmp_path) == {"toys-ours-factory-0": "done"}

    result = json.loads((tmp_path / "results" / "toys-ours-factory-0.json").read_text())
    figures = result["tests"]["standard"]["metrics"]["targets"]["site"]
    assert (figures["openness"], figures["after"]["hos"]) == (0.25, 1)
    analysis = figures["after"]["analysis"]
    assert analysis["precision"][2] == 1 and analysis["precision"][-1] == 0.75
    assert analysis["proxy_distance"]["unknown"] > 1.5 > analysis["proxy_distance"]["known"]
    assert sum(analysis["weights"]["unknown"]) == len(analysis["embedding"]["unknown"][0]) == 12

    page = rads.write_report(tmp_path).read_text()
    assert "| ours | after | HOS | 1.000 [1] | 1.000 [1] |" in page
    assert "model was kept: adapting needs 30" in page
    assert len(list((tmp_path / "report").glob("open_set_*.png"))) == 5
