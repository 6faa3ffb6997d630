"""The equivalents of the paper's Figures 2 to 10, drawn from a sweep's results."""

import bisect
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rads_jax.report.charts import Chart, Line
from rads_jax.report.paper import VARIANTS
from rads_jax.report.runs import Runs, Task, method_title, title
from rads_jax.runtime import shipped

# A caption, and the style of each score's line. With `None`, it shows whether a method has NSS.
_AGAINST_CONFIDENCE = (
    "Algorithm 1 (solid) against confidence (dashed)",
    {"agreement": "-", "confidence": "--"},
)
_AGAINST_OTHERS = "NSS (solid) against other methods (dashed), by Algorithm 1", {"agreement": None}
# What each figure compares, and its data sets, protocols and methods; no methods means all.
_PAPER: dict[int, tuple[Any, ...]] = {
    2: (_AGAINST_CONFIDENCE, ("pacs",), ("single",), ("erm", "rsc", "sagnet")),
    3: (_AGAINST_OTHERS, ("pacs",), ("single",), ()),
    6: (_AGAINST_CONFIDENCE, ("pacs",), ("single", "multi"), ("erm",)),
    7: (_AGAINST_CONFIDENCE, ("vlcs",), ("single", "multi"), ("erm",)),
    8: (_AGAINST_OTHERS, ("pacs",), ("multi",), ()),
    9: (_AGAINST_OTHERS, ("vlcs", "office_home"), ("single",), ()),
    10: (_AGAINST_OTHERS, ("vlcs", "office_home"), ("multi",), ()),
}


def study_charts(runs: Runs) -> list[Chart]:
    """Ours, then the paper's in order, without those that would be empty."""
    charts = {4: _abstained(runs), 5: _num_styles(runs)}
    for number, ((caption, styles), names, protocols, methods) in _PAPER.items():
        chosen = {
            (task, method): results
            for (task, method), results in runs.items()
            if task.data in names and task.protocol in protocols and method in (methods or [method])
        }
        panels = _curves(chosen, styles)
        shown = " and ".join(dict.fromkeys(title(task.data) for task, _ in chosen))
        charts[number] = Chart(f"figure{number}", f"Figure {number}, {shown}: {caption}", panels)
    caption = f"The default score, {shipped.DEFAULT_SCORE} (solid), against confidence (dashed)"
    pairs = {key: results for key, results in runs.items() if key[1] in ("erm", "nss")} or runs
    ours = Chart(
        "scores", caption, _curves(pairs, {shipped.DEFAULT_SCORE: "-", "confidence": "--"})
    )
    return [x for x in (ours, *(charts[n] for n in sorted(charts))) if any(x.panels.values())]


def _metrics(runs: Runs, test: str) -> Iterator[tuple[Task, str, list[Any]]]:
    for (task, method), results in runs.items():
        if seeds := [x["tests"][test]["metrics"] for x in results if test in x["tests"]]:
            yield task, method, seeds


def _mean_curve(seeds: Sequence[Any], kind: str, score: str) -> tuple[list[float], list[float]]:
    curves = [(x["curves"]["abstained"], x["curves"][kind][score]) for x in seeds]
    x, y = np.array(curves, float).mean(0).tolist()
    return x, y


def _curves(runs: Runs, styles: Mapping[str, str | None]) -> dict[str, list[Line]]:
    panels: dict[str, list[Line]] = {f"{task}: {x}": [] for task, _ in runs for x in VARIANTS}
    for variant, (score, style) in itertools.product(VARIANTS, styles.items()):
        for task, method, seeds in _metrics(runs, variant):
            own = "-" if runs[task, method][0]["recipe"]["nss"]["enabled"] else "--"
            curve = _mean_curve(seeds, "accuracy", score)
            line = Line(method_title(method), score if style else "", *curve, style or own)
            panels[f"{task}: {variant}"].append(line)
    return panels


def _abstained(runs: Runs) -> Chart:
    panels = {
        f"{task}: {method_title(method)}": [
            _abstained_line(domain, parts)
            for domain in sorted({name for x in seeds for name in x["domains"]})
            for parts in [[x["domains"][domain] for x in seeds if domain in x["domains"]]]
        ]
        for task, method, seeds in _metrics(runs, "original")
        if method in ("erm", "nss")
    }
    caption = "Figure 4: the top vote's accuracy where Algorithm 1 abstains, in each test domain"
    return Chart("figure4", caption, panels, y_label="Accuracy on the abstained")


def _abstained_line(domain: str, seeds: Sequence[Any]) -> Line:
    """It ends at the unanimous votes, on which no threshold abstains."""
    x, y = _mean_curve(seeds, "abstained_accuracy", "agreement")
    count = bisect.bisect(x, 1 - np.mean([its["unanimous"]["share"] for its in seeds]))
    return Line(domain, "", x[:count], y[:count], ".-")


def _num_styles(runs: Runs) -> Chart:
    panels: dict[str, list[Line]] = {}
    for test in ("styles", "original"):
        for task, method, seeds in _metrics(runs, test):
            counts = list(seeds[0]["auc_by_num_styles"])
            areas = np.mean([[x["auc_by_num_styles"][n] for n in counts] for x in seeds], 0)
            line = Line(method_title(method), "", list(map(int, counts)), areas.tolist(), ".-")
            panels.setdefault(f"{task}: {test}", []).append(line)
    caption = "Figure 5: the area by Algorithm 1, against the number of styles"
    return Chart("figure5", caption, panels, "Styles", "Area")
