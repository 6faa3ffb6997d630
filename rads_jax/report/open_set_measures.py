"""OS, OS*, UNK and HOS, as `metrics.json` and a sweep's results hold them."""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np

from rads_jax.metrics.open_set import open_set_scores
from rads_jax.report.measures import BASELINE, Measures, Row, rounded, share
from rads_jax.smoothing.decisions import reaches


def score_answers(answers: np.ndarray, labels: np.ndarray, known: int) -> Measures:
    """The four scores, and the share of the images that is `called_unknown`."""
    scores = dataclasses.asdict(open_set_scores(answers, labels, known))
    return {name: rounded(x) for name, x in scores.items()} | {
        "called_unknown": share(answers == known)
    }


def measure_open_set(
    rows: Iterable[Row], class_names: Sequence[str], score: str, threshold: float
) -> Measures:
    """The scores of every image's answer by `score`, from an evaluation's saved rows.

    Under `plain` are those without restyling, and under `answered` those of the images that are
    not abstained on.
    """
    numbers = {name: index for index, name in enumerate(class_names)}
    columns = [
        (
            numbers[row["true_label"]],
            *(numbers[row["answers"][name]["label"]] for name in (score, BASELINE)),
            reaches(score, np.float32(row["answers"][score]["score"]), threshold)
            and not row["blank"],
        )
        for row in rows
        if not row["error"]
    ]
    labels, answers, plain, answered = map(np.array, zip(*columns, strict=True))
    known = len(class_names) - 1
    return score_answers(answers, labels, known) | {
        "plain": score_answers(plain, labels, known),
        "answered": score_answers(answers[answered], labels[answered], known),
    }
