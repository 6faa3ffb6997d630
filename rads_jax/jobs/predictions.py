"""The result for one file, in names and plain numbers."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rads_jax.data.images import ImageFile
from rads_jax.smoothing.decisions import Decision, Outcome
from rads_jax.smoothing.scores import SCORES, Answer
from rads_jax.smoothing.votes import Votes

# An image's votes, its decision, and its answer by each score.
Judged = tuple[Votes, Decision, Mapping[str, Answer]]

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
        plain_confidence: The probability of that answer.
        reason: Why the image was not accepted.
        votes: The number of votes for each class that got any, most first.
        styles: The index in the bank of each view's style.
        view_labels: What each of those views voted for.
        score: The score of `label`, which was compared with the threshold.
        answers: For each of `SCORES` that applies, the `label` and `score` that it would give.
        blank: Whether the picture is blank, and so never accepted.
        plain_probabilities: On the image as it is, for the ten likeliest classes.
        mean_probabilities: Averaged over the views, for the same classes.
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


def describe(path: ImageFile, judged: Judged, class_names: Sequence[str], score: str) -> Prediction:
    """One image's arrays as a row. With no `class_names`, classes are numbered."""
    votes, decision, answers = judged
    outcome, counts = Outcome(int(decision.outcome)), np.asarray(votes.counts)
    names = class_names or tuple(map(str, range(len(counts))))
    if len(names) != len(counts):
        return failure(path, f"the model gave {len(counts)} logits for {len(names)} class names")
    if outcome is Outcome.ERROR:
        return failure(path, "the model's or the stylizer's output is not finite")
    agreeing, total = int(counts[decision.label]), len(votes.styles)
    reason = ""
    if votes.blank:
        reason = "the picture is blank"
    elif outcome is Outcome.ABSTAIN and score == "agreement":
        reason = f"only {agreeing} of {total} votes agree"
    elif outcome is Outcome.ABSTAIN:
        reason = f"the {score} score is below the threshold"
        reason += f"; {agreeing} of {total} votes agree" if total else ""
    elif outcome is Outcome.UNKNOWN:
        reason = "it is of no class that the model knows"
    ranked = sorted(
        np.flatnonzero(counts).tolist(), key=lambda c: (-counts[c], c != answers["agreement"].label)
    )
    plain, mean = np.asarray(votes.plain_probabilities), np.asarray(votes.mean_probabilities)
    likeliest = np.argsort(-np.maximum(plain, mean), stable=True)[:_LIKELIEST].tolist()
    return Prediction(
        path=str(path),
        decision=str(outcome),
        label=names[int(decision.label)],
        agreement=agreeing / total if total else None,
        plain_label=names[int(votes.plain_label)],
        plain_confidence=float(votes.plain_confidence),
        reason=reason,
        votes={names[c]: int(counts[c]) for c in ranked},
        styles=tuple(votes.styles.tolist()),
        view_labels=tuple(names[c] for c in votes.view_labels.tolist()),
        score=float(decision.score),
        answers={
            name: {"label": names[int(answers[name].label)], "score": float(answers[name].score)}
            for name in SCORES
            if name in answers
        },
        blank=bool(votes.blank),
        plain_probabilities={names[c]: float(plain[c]) for c in likeliest},
        mean_probabilities={names[c]: float(mean[c]) for c in likeliest},
    )


def failure(path: ImageFile, reason: str) -> Prediction:
    """The row of a file that could not be judged."""
    return Prediction(str(path), str(Outcome.ERROR), reason=reason)
