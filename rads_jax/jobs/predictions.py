"""The result for one file, in names and plain numbers."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rads_jax.data.images import ImageFile
from rads_jax.jobs.rules import Rule
from rads_jax.smoothing.decisions import Outcome
from rads_jax.smoothing.scores import SCORES, Answer
from rads_jax.smoothing.votes import Votes

# An image's votes, and its answer by each score that applies.
type Judged = tuple[Votes, Mapping[str, Answer]]

_LIKELIEST = 10


@dataclasses.dataclass(frozen=True)
class Prediction:
    """The result for one file. With an `error`, only `path`, `decision` and `reason` are set.

    Attributes:
        path: The file.
        decision: `accept`, `abstain`, `error`, or from an open-set model `unknown`.
        label: The class with the highest score. Rely on it only where the decision is `accept`.
        agreement: That class's share of the votes, if there were any.
        plain_label: The model's answer on the image as it is.
        plain_confidence: The probability of that answer, unless the model gives labels only.
        reason: Why the image was not accepted.
        votes: The number of votes for each class that got any, most first.
        styles: The index in the bank of each view's style.
        view_labels: What each of those views voted for.
        score: The score of `label`, which was compared with the threshold.
        answers: For each of `SCORES` that applies, the `label` and `score` that it would give.
        blank: Whether the picture is blank, and so never accepted.
        plain_probabilities: On the image as it is, for the ten likeliest classes.
        mean_probabilities: Averaged over the views, for the same classes.
        previews: For the review page, small copies of the image and its views. `Gate` gives none.
    """

    path: str
    decision: str
    label: str | None = None
    agreement: float | None = None
    plain_label: str | None = None
    plain_confidence: float | None = None
    reason: str = ""
    votes: dict[str, int] = dataclasses.field(default_factory=dict)
    styles: tuple[int, ...] = ()
    view_labels: tuple[str, ...] = ()
    score: float | None = None
    answers: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    blank: bool = False
    plain_probabilities: dict[str, float] = dataclasses.field(default_factory=dict)
    mean_probabilities: dict[str, float] = dataclasses.field(default_factory=dict)
    previews: np.ndarray | None = dataclasses.field(default=None, repr=False, compare=False)


def describe(path: ImageFile, judged: Judged, class_names: Sequence[str], rule: Rule) -> Prediction:
    """One image's arrays as a row. With no `class_names`, classes are numbered."""
    votes, answers = judged
    counts, cast = np.asarray(votes.counts), int((votes.styles >= 0).sum())
    names = class_names or tuple(map(str, range(len(counts))))
    if len(names) != len(counts):
        return failure(path, f"the model gave {len(counts)} logits for {len(names)} class names")
    if not votes.valid:
        return failure(path, "the model's or the stylizer's output is not finite")
    ranked = sorted(
        np.flatnonzero(counts).tolist(), key=lambda c: (-counts[c], c != answers["agreement"].label)
    )
    plain, mean = np.asarray(votes.plain_probabilities), np.asarray(votes.mean_probabilities)
    likeliest = np.argsort(-np.maximum(plain, mean), stable=True)[:_LIKELIEST].tolist()
    facts: dict[str, Any] = {
        "votes": {names[c]: int(counts[c]) for c in ranked},
        "answers": {
            name: {"label": names[int(answers[name].label)], "score": float(answers[name].score)}
            for name in SCORES
            if name in answers
        },
        "blank": bool(votes.blank),
    }
    return Prediction(
        path=str(path),
        **facts,
        **rule.apply(facts, names[-1] if votes.open_set else None),
        plain_label=names[int(votes.plain_label)],
        plain_confidence=float(votes.plain_confidence),
        styles=tuple(votes.styles[:cast].tolist()),
        view_labels=tuple(names[c] for c in votes.view_labels[:cast].tolist()),
        plain_probabilities={names[c]: float(plain[c]) for c in likeliest},
        mean_probabilities={names[c]: float(mean[c]) for c in likeliest},
        previews=None if votes.previews is None else np.asarray(votes.previews[: 1 + cast]),
    )


def failure(path: ImageFile, reason: str) -> Prediction:
    """The row of a file that could not be judged."""
    return Prediction(str(path), str(Outcome.ERROR), reason=reason)
