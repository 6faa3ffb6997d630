"""From the calibration images' rows to a rule with a guarantee, or to why there is none."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rads_jax.errors import RadsError
from rads_jax.jobs.rules import Rule
from rads_jax.metrics.risk import trials_needed
from rads_jax.smoothing.calibration import Trial, best_rule, budget_threshold, try_rules
from rads_jax.smoothing.decisions import reaches

type Row = Mapping[str, Any]

# A rule nearer to the target than this would need an estimate that these images cannot give.
_PROMISING = 0.8
_SUSPECT = 0.9  # Below this accuracy, the model may be set up wrongly.
_NEVER = -1  # The score of an image that no threshold accepts.


def within_error(
    rows: Sequence[Row],
    scores: Sequence[str],
    unknown: str | None,
    max_error: float,
    significance: float,
) -> tuple[Rule, dict[str, Any]]:
    """The rule that accepts most within `max_error`, and its figures beside each score's best."""
    answers = {
        score: (
            _values(rows, score, unknown),
            np.array([row["answers"][score]["label"] == row["true_label"] for row in rows]),
        )
        for score in scores
    }
    trials = try_rules(answers, len(rows[0]["view_labels"]), significance)
    best = best_rule(trials, max_error)
    if best is None:
        right = np.mean([row["plain_label"] == row["true_label"] for row in rows])
        accuracy = f"The model is right on {right:.1%} of the images."
        if right < _SUSPECT:
            accuracy += " If you expect more, check its class names' order and its normalisation."
        raise RadsError(f"{accuracy}\n{_shortfall(trials, len(rows), max_error, significance)}")
    each = {x: best_rule((t for t in trials if t.score == x), max_error) for x in scores}
    measured = {"accepted": best.accepted, "errors": best.errors, "bound": best.bound}
    measured |= {"rules_tried": len(trials)}
    compared = {score: trial and dataclasses.asdict(trial) for score, trial in each.items()}
    return Rule(best.score, best.threshold), measured | {"scores": compared}


def within_budget(
    rows: Sequence[Row], score: str, budget: float, significance: float
) -> tuple[Rule, dict[str, Any]]:
    """The strictest rule by `score` that leaves at most `budget` for review, and its figures."""
    judged = _values([row for row in rows if row["answers"]], score)
    values, count = np.pad(judged, (0, len(rows) - len(judged)), constant_values=_NEVER), len(rows)
    threshold = budget_threshold(values, budget, significance)
    if threshold is None:
        blank = int((values < 0).sum())
        if blank >= _PROMISING * budget * count:
            cause = f"{blank:,} of them are blank or cannot be judged, and always need review"
        else:
            cause = f"about {trials_needed(blank / count, budget, significance):,} would be enough"
        raise RadsError(
            f"{count:,} images cannot certify a review budget of {100 * budget:g}%: {cause}. Give "
            "more images, or a larger budget."
        )
    abstained = int((~reaches(score, judged, threshold)).sum())
    return Rule(score, threshold), {"abstained": abstained}


def _values(rows: Sequence[Row], score: str, unknown: str | None = None) -> np.ndarray:
    answers = ((row["answers"][score], row["blank"]) for row in rows)
    return np.array(
        [_NEVER if blank or x["label"] == unknown else x["score"] for x, blank in answers],
        np.float32,
    )


def _shortfall(trials: Sequence[Trial], count: int, max_error: float, significance: float) -> str:
    each = significance / len(trials)
    lines = [
        f"{count:,} images cannot certify an error of at most {100 * max_error:g}%, so no policy "
        f"was written. With {len(trials)} rules tried, that takes "
        f"{trials_needed(0, max_error, each):,} accepted images with no error, and more with any."
    ]
    needs = [
        math.ceil(trials_needed(x.errors / x.accepted, max_error, each) * count / x.accepted)
        for x in trials
        if x.errors < _PROMISING * max_error * x.accepted
    ]
    if needs:
        lines.append(f"At the rates seen here, about {min(needs):,} images would be enough.")
    else:
        lines.append("No rule is clearly below the target even here, so more may not help.")
    if (least := math.ceil(1000 * min(x.bound for x in trials)) / 1000) < 1:
        lines.append(f"These images can certify --max-error {least}.")
    return "\n".join(lines)
