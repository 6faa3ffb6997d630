import json
from pathlib import Path

import pytest
from PIL import Image

import rads_jax as rads
from rads_jax.report.paper import published
from rads_jax.report.runs import Task, read_runs
from rads_jax.report.study_figures import study_charts
from tests import tiny


def write(workdir, method, sources, seed, area=None, data="pacs", stylizer="ours"):
    """A cell's result, which has failed if there is no `area`."""
    scores = dict.fromkeys(rads.SCORES, area) | {"confidence": 0.5}
    lines = {name: [value, 1.0] for name, value in scores.items()}
    curves = {"abstained": [0, 0.5], "accuracy": lines, "abstained_accuracy": lines}
    domain = {"curves": curves, "unanimous": {"share": 0.7 if method == "nss" else 0.5}}
    metrics = {"auc": scores, "accuracy": {"confidence": 0.25}, "curves": curves}
    metrics["decisions"] = dict.fromkeys(
        ("coverage", "accuracy", "confidence_accuracy", "abstained_accuracy")
    )
    metrics |= {"auc_by_num_styles": {"1": 0.1, "10": area}, "domains": {"x": domain}}
    intervals = dict.fromkeys(rads.SCORES, (0.1, 0.2))
    metrics |= {"auc_interval": intervals, "auc_gain_interval": intervals, "augrc": scores}
    metrics |= {"images": 9, "errors": 0, "notes": ["Mind this."], "unanimous": {"error": None}}
    settings = {"score": "fused", "threshold": 0.6, "num_styles": 10, "variant": {}}
    metrics |= {"settings": settings | {"stylizer": stylizer}, "corruption_mean": None}
    corrupted = metrics | {
        "corruption_mean": metrics | {"auc": {"agreement": 0.125, "fused": area}}
    }
    tests = {"original": metrics, "severity-5": corrupted} if area else {}
    result = {"format_version": 1, "data": data, "method": method, "sources": sources.split()}
    result |= {"seed": seed, "training": {}, "missing": {} if area else {"original": "no memory"}}
    result |= {"recipe": {"steps": 4, "seed": seed, "nss": {"enabled": method == "nss"}}}
    result |= {"tests": {name: {"options": {}, "metrics": x} for name, x in tests.items()}}
    (workdir / "results").mkdir(exist_ok=True)
    path = workdir / "results" / f"{len(list(workdir.glob('results/*')))}.json"
    path.write_text(json.dumps(result))
    return path


def test_entries_have_the_mean_spread_count_failures_and_the_paper_s_value(tmp_path):
    for seed, area in enumerate([0.90, 0.94, None]):
        write(tmp_path, "nss", "Cartoon", seed, area)
    write(tmp_path, "=a_b%", "cartoon", 0, 0.7)
    page, out = rads.write_report(tmp_path).read_text(), tmp_path / "report"

    entry = "0.920 ± 0.028 [2] 1 failed or unfinished (0.911)"
    assert f"| original | NSS | agreement | - (0.884) | {entry} |" in page
    assert "NSS, seed 2 (original): no memory" in page and "Mind this. (original, " in page
    assert "| severity-5 | NSS | agreement | - (0.871) | 0.125 ± 0.000 [2] (0.792) |" in page
    assert "| NSS | 1 | 4 | 9 | x | 10 | fused at 0.6 | 0.94 | 0.1 | 0.2 |" in page
    assert "not run alike" not in page
    assert entry.replace("±", r"$\pm$") in (out / "table1.tex").read_text()
    assert r"=a\_b\%" in (out / "areas.tex").read_text()
    assert tiny.read_rows(out / "areas.csv")[0]["method"] == "'=a_b%"
    (row,) = (row for row in tiny.read_rows(out / "table8.csv") if row["mean"])
    assert ",".join(row.values()).endswith("original,NSS,confidence,cartoon,0.5,0.0,2,1,0.923")
    assert not (out / "table3.csv").exists()
    assert "![Figure 3, PACS: NSS (solid)" in page
    assert Image.open(out / "figure3.png").width > 1000

    for path in sorted(tmp_path.glob("results/*"))[:3]:
        path.unlink()
    rads.write_report(tmp_path)
    assert not list(out.glob("table*"))


def test_each_figure_draws_what_its_caption_says(tmp_path):
    for method, seed, area in [("erm", 0, 0.6), ("erm", 1, 0.8), ("nss", 0, 0.9)]:
        write(tmp_path, method, "cartoon", seed, area)
        write(tmp_path, method, "art_painting cartoon photo", seed, area)
        write(tmp_path, method, "LabelMe", seed, area, data="vlcs")
        write(tmp_path, method, "Art Clipart Product", seed, area, data="office_home")
    charts = {chart.name: chart.panels for chart in study_charts(read_runs(tmp_path))}
    assert list(charts) == ["scores", *(f"figure{number}" for number in range(2, 11))]

    def lines(name, panel):
        return [(x.group, x.style, round(x.y[0], 6)) for x in charts[name][panel]]

    assert lines("figure2", "PACS from cartoon: original") == [
        ("ERM", "-", 0.7),
        ("ERM", "--", 0.5),
    ]
    assert lines("figure8", "PACS to sketch: original") == [("ERM", "--", 0.7), ("NSS", "-", 0.9)]
    assert charts["figure5"]["VLCS from LabelMe: original"][0].y == [0.1, 0.7]
    reached = [charts["figure4"][f"PACS from cartoon: {x}"][0].x for x in ("ERM", "NSS")]
    assert reached == [[0, 0.5], [0]]


def test_methods_that_were_not_run_alike_get_a_note(tmp_path):
    write(tmp_path, "erm", "cartoon", 0, 0.5)
    path = write(tmp_path, "nss", "cartoon", 0, 0.5)
    path.write_text(path.read_text().replace('"steps": 4', '"steps": 400'))
    page = rads.write_report(tmp_path).read_text()
    assert "ERM and NSS were not run alike: steps is 4 in one and 400 in the other." in page


def test_published_values_sit_in_the_right_columns():
    values = published()
    assert values[Task("vlcs", "multi", "LabelMe"), "erm", "original", "agreement"] == 0.772
    assert values[Task("pacs", "single", "photo"), "nss", "severity-3", "confidence"] == 0.754
    assert (
        values[Task("office_home", "multi", "Real_World"), "nss", "severity-5", "confidence"]
        == 0.688
    )
    assert values[Task("pacs", "multi", "sketch"), "rsc", "original", "accuracy"] == 0.8152


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"seed": 0}, "the same cell"),
        ({"recipe": {"steps": 9, "nss": {"enabled": False}}}, "cannot be averaged: steps is 4"),
        ({"format_version": 2}, "newer format"),
        ({"tests": None}, "has no tests"),
        ({"format_version": None}, "damaged"),
    ],
)
def test_results_that_cannot_be_trusted_are_refused(tmp_path, changes, message):
    write(tmp_path, "erm", "cartoon", 0, 0.5)
    path = write(tmp_path, "erm", "cartoon", 1, 0.5)
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    with pytest.raises(rads.RadsError, match=message):
        rads.write_report(tmp_path)


def test_seeds_with_different_stylizers_are_not_averaged(tmp_path):
    for seed, stylizer in enumerate(["ours", "theirs"]):
        write(tmp_path, "erm", "cartoon", seed, 0.5, stylizer=stylizer)
    with pytest.raises(rads.UsageError, match="stylizer is 'ours'"):
        rads.write_report(tmp_path)


def test_the_committed_results_still_give_the_manual_s_figures(tmp_path):
    root = Path(__file__).parents[2]
    page = rads.write_report(root / "benchmarks/results/study", tmp_path / "out").read_text()
    assert "| severity-5 | NSS | 0.693 [1] | 0.760 [1] (0.792) | 0.872 [1] (0.746) |" in page
    assert "| NSS | 0.760 (0.792) | 0.872 (0.746) |" in (root / "docs/results.md").read_text()
