"""The figures in `metrics.json`, from an evaluation's saved rows and with no inference."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import jax
import numpy as np

from rads_jax.metrics.selective import INTERVAL, RESAMPLES, Curve, abstention_curve, resample

Measures = dict[str, Any]

BASELINE = "confidence"
# The shares of the images abstained on at which curves are kept.
ABSTAINED = np.arange(20) / 20

_FEWER_STYLES = (1, 2, 3, 5, 10, 15, 20, 50, 100)


@dataclasses.dataclass(frozen=True)
class _Ranking:
    """Each image's score by one rule, and whether that rule's answer is right."""

    scores: np.ndarray
    correct: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "_Ranking":
        return _Ranking(self.scores[rows], self.correct[rows])

    def curve(self) -> Curve:
        return jax.device_get(abstention_curve(self.scores, self.correct))


def measure_rows(rows: Iterable[Mapping[str, Any]]) -> Measures:
    """Everything for the rows pooled and for each domain, and the areas for each corruption.

    Rows with an `error` are only counted. Without any other, there are no figures.
    """
    columns, errors = collections.defaultdict(list), 0
    for row in rows:
        if row["decision"] == "error":
            errors += 1
            continue
        for name in ("domain", "corruption"):
            columns["group", name].append(row[name])
        for key, (score, label) in _answers(row).items():
            columns[key].append((score, label == row["true_label"]))
    if not columns:
        return {"images": 0, "errors": errors}
    domains, corruptions = (np.array(columns.pop(("group", x))) for x in ("domain", "corruption"))
    rankings = {
        name: _Ranking(np.array(pairs, np.float32)[:, 0], np.array(pairs, bool)[:, 1])
        for name, pairs in columns.items()
    }
    gate, scores, votes = rankings["gate", ""], _of("score", rankings), _of("styles", rankings)

    def within(rows: np.ndarray) -> Measures:
        return _measures({name: x[rows] for name, x in scores.items()}, gate[rows])

    pooled, names = _measures(scores, gate), np.unique(domains).tolist()
    return pooled | {
        "errors": errors,
        "auc_by_num_styles": {name: _plain(x.curve().area) for name, x in votes.items()},
        "domains": {x: pooled if len(names) == 1 else within(domains == x) for x in names},
        "corruptions": {
            name: _areas({score: x[corruptions == name].curve() for score, x in scores.items()})
            for name in dict.fromkeys(filter(None, corruptions.tolist()))
        },
    }


def _answers(row: Mapping[str, Any]) -> dict[tuple[str, str], tuple[float, str]]:
    """Every (score, label) that is ranked: by each score, by fewer votes, and by the gate."""
    answers = {("score", name): (x["score"], x["label"]) for name, x in row["answers"].items()}
    votes = row["view_labels"]
    for count in (n for n in _FEWER_STYLES if n < len(votes)):
        # A smaller draw of styles is a prefix of a larger one. A tie goes to the earlier vote.
        ((label, top),) = collections.Counter(votes[:count]).most_common(1)
        answers["styles", str(count)] = top / count, label
    answers["styles", str(len(votes))] = answers["score", "agreement"]
    # What the gate abstained on ranks below zero, and so after all that it accepted.
    answers["gate", ""] = row["score"] - 2 * (row["decision"] != "accept"), row["label"]
    return answers


def _of(kind: str, rankings: Mapping[tuple[str, str], _Ranking]) -> dict[str, _Ranking]:
    return {name: x for (its_kind, name), x in rankings.items() if its_kind == kind}


def _areas(curves: Mapping[str, Curve]) -> Measures:
    return {
        "images": len(curves[BASELINE].right),
        "accuracy": {name: _plain(curve.accuracy[-1]) for name, curve in curves.items()},
        "auc": {name: _plain(curve.area) for name, curve in curves.items()},
    }


def _measures(scores: Mapping[str, _Ranking], gate: _Ranking) -> Measures:
    curves = {name: ranking.curve() for name, ranking in scores.items()}
    accepted, unanimous = gate.scores >= 0, scores["agreement"].scores == 1
    count, keys = int(accepted.sum()), jax.random.split(jax.random.key(0), RESAMPLES)
    areas, at_coverage = {}, {}
    for name, x in {**scores, "": gate}.items():
        areas[name], at_coverage[name] = jax.device_get(resample(x.scores, x.correct, keys, count))
    last = np.ceil((len(accepted) * (1 - ABSTAINED)).round(6)).astype(int) - 1
    gain = at_coverage[""] - at_coverage[BASELINE]
    return _areas(curves) | {
        "auc_interval": {name: _interval(areas[name]) for name in scores},
        "auc_gain_interval": {name: _interval(areas[name] - areas[BASELINE]) for name in scores},
        "augrc": {name: _plain(curve.augrc) for name, curve in curves.items()},
        "unanimous": {
            "share": _mean(unanimous),
            "error": _mean(~scores["agreement"].correct[unanimous]),
        },
        "decisions": {
            "coverage": _mean(accepted),
            "accuracy": _mean(gate.correct[accepted]),
            "abstained_accuracy": _mean(gate.correct[~accepted]),
            "confidence_accuracy": _plain(curves[BASELINE].accuracy[count - 1]) if count else None,
            "gain_interval": _interval(gain) if count else None,
        },
        "curves": {
            "abstained": _plain(1 - (last + 1) / len(accepted)),
            "accuracy": {name: _plain(x.accuracy[last]) for name, x in curves.items()},
            "abstained_accuracy": {
                name: _plain(x.abstained_accuracy[last]) for name, x in curves.items()
            },
        },
    }


def _interval(values: np.ndarray) -> list[float]:
    return _plain(np.quantile(values, INTERVAL))


def _mean(flags: np.ndarray) -> float | None:
    return _plain(flags.mean()) if len(flags) else None


def _plain(values: Any) -> Any:
    """As JSON, to four places, with `None` for what is undefined."""
    if np.ndim(values):
        return [_plain(value) for value in np.asarray(values)]
    return round(float(values), 4) + 0.0 if np.isfinite(values) else None
