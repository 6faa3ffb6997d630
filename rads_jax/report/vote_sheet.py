"""A figure that shows, for each image, its restyled views, their votes and the decision."""

import dataclasses
import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rads_jax.runtime.files import atomic

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
_AGREES, _DISSENTS, _INK = "#0072B2", "#D55E00", "#222222"


@dataclasses.dataclass(frozen=True)
class SheetRow:
    """One image. Pictures are uint8, and `plain` and `verdict` are captions."""

    name: str
    image: np.ndarray
    plain: str
    views: np.ndarray
    view_labels: Sequence[str]
    label: str
    decision: str
    verdict: str


def save_vote_sheet(rows: Sequence[SheetRow], path: Path) -> None:
    """Saves the figure as a PNG."""
    count = len(rows[0].views)
    widths = [1, 0.15, *[1] * count, 1.35]
    figure = Figure(figsize=(1.1 * sum(widths), 1.42 * len(rows) + 0.3), dpi=120)
    margins = {
        "left": 0.025,
        "right": 1,
        "top": 0.955,
        "bottom": 0.04,
        "wspace": 0.04,
        "hspace": 0.3,
    }
    grid = figure.subplots(
        len(rows), len(widths), squeeze=False, width_ratios=widths, gridspec_kw=margins
    )
    for row, (first, gap, *middle, last) in zip(rows, grid, strict=True):
        _show(first, row.image, row.plain, _INK)
        first.set_ylabel(row.name, fontsize=9, parse_math=False)
        for axes, view, vote in zip(middle, row.views, row.view_labels, strict=True):
            _show(axes, view, vote, _AGREES if vote == row.label else _DISSENTS)
        colour = _AGREES if row.decision == "accept" else _DISSENTS
        last.text(0.08, 0.68, row.decision.upper(), color=colour, fontsize=14, weight="bold")
        last.text(0.08, 0.58, row.verdict, color=_INK, fontsize=10, va="top", parse_math=False)
        gap.axis("off")
        last.axis("off")
    grid[0, 0].set_title("Plain answer", fontsize=11, loc="left")
    grid[0, 2].set_title("Restyled views and their votes", fontsize=11, loc="left")
    grid[0, -1].set_title("  Decision", fontsize=11, loc="left")
    with atomic(path) as draft:
        figure.savefig(draft, format="png")


def _show(axes: Axes, pixels: np.ndarray, caption: str, colour: str) -> None:
    axes.imshow(pixels)
    axes.set(xticks=[], yticks=[], frame_on=False)
    wrapped = textwrap.fill(caption, 16, max_lines=2, placeholder="…")
    axes.set_xlabel(wrapped, color=colour, fontsize=8.5, labelpad=2, parse_math=False)
