"""The equivalents of the paper's Figures 2 to 10, drawn from a sweep's results."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rads_jax.report.results import VARIANTS, Runs, Task, method_title
from rads_jax.runtime import shipped
from rads_jax.runtime.files import atomic

# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_ACROSS = 4
_ABSTAINED = "Share of the images abstained on"


@dataclasses.dataclass(frozen=True)
class Line:
    """A curve that is the mean over seeds. Lines of one `group` share a colour."""

    group: str
    detail: str
    x: Sequence[float]
    y: Sequence[float]
    style: str = "-"


@dataclasses.dataclass(frozen=True)
class Chart:
    """Panels by their titles, four to a row."""

    name: str
    caption: str
    panels: Mapping[str, Sequence[Line]]
    x_label: str = _ABSTAINED
    y_label: str = "Accuracy on the answered"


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
        charts[number] = Chart(f"figure{number}", f"Figure {number}: {caption}", panels)
    caption = f"The default score, {shipped.DEFAULT_SCORE} (solid), against confidence (dashed)"
    pairs = {key: results for key, results in runs.items() if key[1] in ("erm", "nss")} or runs
    ours = Chart(
        "scores", caption, _curves(pairs, {shipped.DEFAULT_SCORE: "-", "confidence": "--"})
    )
    return [x for x in (ours, *(charts[n] for n in sorted(charts))) if any(x.panels.values())]


def save_chart(chart: Chart, path: Path) -> None:
    """Saves the chart as a PNG."""
    across = min(_ACROSS, len(chart.panels))
    down = -(-len(chart.panels) // across)
    figure = Figure(figsize=(max(7, 3.1 * across), 2.5 * down + 1.2), dpi=110, layout="constrained")
    groups = dict.fromkeys(line.group for lines in chart.panels.values() for line in lines)
    colours, legend = dict(zip(groups, itertools.cycle(_COLOURS))), {}
    for index, (heading, lines) in enumerate(chart.panels.items()):
        axes = figure.add_subplot(down, across, index + 1)
        axes.set_title(heading, fontsize=9, parse_math=False)
        axes.tick_params(labelsize=8)
        axes.grid(alpha=0.3)
        for line in lines:
            (drawn,) = axes.plot(line.x, line.y, line.style, color=colours[line.group])
            legend[", ".join(filter(None, (line.group, line.detail)))] = drawn
        if index + across >= len(chart.panels):
            axes.set_xlabel(chart.x_label, fontsize=9)
        if not index % across:
            axes.set_ylabel(chart.y_label, fontsize=9)
    figure.suptitle(chart.caption, fontsize=11)
    box = figure.legend(legend.values(), legend, loc="outside lower center", ncols=_ACROSS)
    for text in box.get_texts():
        text.set(parse_math=False, fontsize=9)
    with atomic(path) as draft:
        figure.savefig(draft, format="png")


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
            Line(domain, "", *_mean_curve(parts, "abstained_accuracy", "agreement"))
            for domain in sorted({name for x in seeds for name in x["domains"]})
            for parts in [[x["domains"][domain] for x in seeds if domain in x["domains"]]]
        ]
        for task, method, seeds in _metrics(runs, "original")
        if method in ("erm", "nss")
    }
    caption = "Figure 4: the top vote's accuracy where Algorithm 1 abstains, in each test domain"
    return Chart("figure4", caption, panels, y_label="Accuracy on the abstained")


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
