"""The health check: whether a gate's votes can mean anything. Broken parts agree unanimously."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rads_jax.report.measures import Measures, rounded, share

type Row = Mapping[str, Any]

_LEAST_VARIETY = 1.0  # Grey levels.
_LEAST_LIKENESS = 0.2  # A correlation.
# Of an agreement beyond chance, which is 1 for the same answers and 0 for unrelated ones.
_UNRELATED, _BY_COLOUR, _WEAK = 0.1, 0.25, 0.5


def view_measures(previews: np.ndarray | None) -> dict[str, float]:
    """From one image and its views: how much they differ, and how much of its layout they keep."""
    if previews is None or len(previews) < 2:
        return {}
    pixels = previews.astype(np.float32)
    grey = pixels.mean(-1).reshape(len(pixels), -1)
    grey -= grey.mean(-1, keepdims=True)
    grey /= np.linalg.norm(grey, axis=-1, keepdims=True) + 1
    return {
        "variety": float(pixels[1:].std(0).mean()),
        "likeness": float((grey[1:] @ grey[0]).mean()),
    }


def check_health(
    rows: Sequence[Row], recoloured: Sequence[tuple[str, str]], uses_views: bool
) -> Measures:
    """Figures, `failures` and `warnings`.

    Args:
        rows: Judged images that are not blank, with their `view_measures`.
        recoloured: For some of them, the plain answer before and after the colours were exchanged.
        uses_views: Whether the policy may rest on the views, so that they must be sound.
    """
    plain = [row["plain_label"] for row in rows]
    votes = [(row, label) for row in rows for label in row["view_labels"]]
    figures: Measures = {"answers": len(set(plain)), "kept_in_other_colours": _kappa(recoloured)}
    if votes:
        figures |= {
            x: rounded(np.median([row[x] for row in rows])) for x in ("variety", "likeness")
        }
        figures["kept_in_views"] = _kappa([(row["plain_label"], label) for row, label in votes])
    if "true_label" in rows[0]:
        figures["plain_accuracy"] = share(
            np.array([x["plain_label"] == x["true_label"] for x in rows])
        )
        figures["restyled_accuracy"] = share(np.array([row["true_label"] == x for row, x in votes]))

    failures, warnings = [], []
    by_colour = _below(figures["kept_in_other_colours"], _BY_COLOUR)
    if figures["answers"] == 1:
        failures.append(
            f"The model answers {plain[0]} for every image. Check its weights and its "
            "normalisation (--normalize), and calibrate on images of several classes."
        )
    elif by_colour:
        warnings.append(
            "Colour seems to define the class: the answers change with it. Restyling changes "
            "colour, so expect needless abstentions from every score but confidence."
        )
    if votes and uses_views:
        if faults := _view_faults(figures, by_colour):
            failures += [f"{x} To do without the views, give --score confidence." for x in faults]
        elif _below(figures["kept_in_views"], _WEAK) and not by_colour:
            warnings.append(
                "Restyling changes most of the model's answers, so its votes are weak. Styles "
                "from its own training images, or a lower --style-strength, may help."
            )
    return figures | {"failures": failures, "warnings": warnings}


def _view_faults(figures: Measures, by_colour: bool) -> list[str]:
    if figures["likeness"] < _LEAST_LIKENESS:
        return ["The views do not show the image, so the stylizer or the styles are broken."]
    if figures["variety"] < _LEAST_VARIETY:
        return [
            "An image's views are all alike, so their votes cannot disagree. Give varied styles, "
            "two or more for each image, at a strength above 0."
        ]
    if _below(figures["kept_in_views"], _UNRELATED) and not by_colour:
        return ["The answers on the views have nothing to do with those on the images."]
    return []


def _below(value: float | None, limit: float) -> bool:
    return value is not None and value < limit


def _kappa(pairs: Sequence[tuple[str, str]]) -> float | None:
    """Cohen's agreement beyond chance. It is undefined unless the first answers vary."""
    from sklearn.metrics import cohen_kappa_score

    if len({first for first, _ in pairs}) < 2:
        return None
    return rounded(cohen_kappa_score(*zip(*pairs, strict=True)))
