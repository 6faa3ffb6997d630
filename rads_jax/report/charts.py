"""Charts as data, and drawing them."""

import dataclasses
import itertools
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from rads_jax.runtime.files import atomic

# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_ACROSS, _HEADING_WIDTH = 4, 34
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


def save_chart(chart: Chart, path: Path) -> None:
    """Saves the chart as a PNG."""
    across = min(_ACROSS, len(chart.panels))
    down = -(-len(chart.panels) // across)
    figure = Figure(figsize=(max(7, 3.1 * across), 2.5 * down + 1.2), dpi=110, layout="constrained")
    groups = dict.fromkeys(line.group for lines in chart.panels.values() for line in lines)
    colours, legend = dict(zip(groups, itertools.cycle(_COLOURS))), {}
    for index, (heading, lines) in enumerate(chart.panels.items()):
        axes = figure.add_subplot(down, across, index + 1)
        axes.set_title(textwrap.fill(heading, _HEADING_WIDTH), fontsize=9, parse_math=False)
        axes.tick_params(labelsize=8)
        axes.grid(alpha=0.3)
        for line in lines:
            (drawn,) = axes.plot(line.x, line.y, line.style, color=colours[line.group], ms=4)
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
