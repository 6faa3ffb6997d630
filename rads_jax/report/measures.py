"""The figures in `metrics.json`, from an evaluation's saved rows and with no inference."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from rads_jax.metrics.selective import INTERVAL, RESAMPLES, Curve, abstention_curve, resample
from rads_jax.smoothing.decisions import reaches

type Measures = dict[str, Any]
type Row = Mapping[str, Any]

BASELINE = "confidence"

# The shares of the images abstained on at which curves are kept.
_ABSTAINED = np.arange(20) / 20
_FEWER_STYLES = (1, 2, 3, 5, 10, 15, 20, 50, 100)
_USED = ("path", "domain", "corruption", "true_label", "blank", "answers", "view_labels")


@dataclasses.dataclass(frozen=True)
class _Ranking:
    """Each row's score by one rule, whether that rule's answer is right, and its picture."""

    scores: np.ndarray
    correct: np.ndarray
    pictures: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[Row], answers: Sequence[Row]) -> _Ranking:
        return cls(
            np.array([answer["score"] for answer in answers], np.float32),
            np.array(
                [x["label"] == row["true_label"] for x, row in zip(answers, rows, strict=True)]
            ),
            np.unique([row["path"] for row in rows], return_inverse=True)[1].astype(np.int32),
        )

    def curve(self) -> Curve:
        return abstention_curve(self.scores, self.correct)

    def resample(self, answered: int = 1, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
        keys = jax.random.split(jax.random.key(seed), RESAMPLES)
        count = int(self.pictures.max()) + 1
        return jax.device_get(
            resample(self.scores, self.correct, self.pictures, count, keys, answered)
        )


def measure_rows(rows: Iterable[Row], score: str, threshold: float) -> Measures:
    """Everything for the rows pooled and for each domain, and the areas for each corruption.

    Rows with an `error` are only counted. Without any other, there are no figures.
    """
    kept = [None if row["error"] else {key: row[key] for key in _USED} for row in rows]
    judged = [row for row in kept if row]
    counts = {"images": len(judged), "errors": len(kept) - len(judged)}
    if not judged:
        return counts
    pooled, domains = _measures(judged, score, threshold), _grouped(judged, "domain")
    corruptions = {
        name: _rankings(its) for name, its in _grouped(judged, "corruption").items() if name
    }
    return counts | pooled | {
        "auc_by_num_styles": _by_num_styles(judged),
        "domains": {
            name: pooled if len(domains) == 1 else _measures(domains[name], score, threshold)
            for name in sorted(domains)
        },
        "corruptions": {name: _areas([rankings]) for name, rankings in corruptions.items()},
        "corruption_mean": _mean(list(corruptions.values()), judged) if corruptions else None,
    }  # fmt: skip


def _grouped(rows: Sequence[Row], key: str) -> dict[str, list[Row]]:
    groups = collections.defaultdict(list)
    for row in rows:
        groups[row[key]].append(row)
    return groups


def _rankings(rows: Sequence[Row]) -> dict[str, _Ranking]:
    return {x: _Ranking.of(rows, [row["answers"][x] for row in rows]) for x in rows[0]["answers"]}


def _areas(parts: Sequence[Mapping[str, _Ranking]]) -> Measures:
    """Each score's accuracy and area, as the mean over `parts`."""
    return {
        "images": sum(len(part[BASELINE].scores) for part in parts),
        "accuracy": {x: rounded(np.mean([p[x].correct.mean() for p in parts])) for x in parts[0]},
        "auc": {x: rounded(np.mean([p[x].curve().area for p in parts])) for x in parts[0]},
    }


def _mean(parts: Sequence[Mapping[str, _Ranking]], rows: Sequence[Row]) -> Measures:
    """Over corruptions. They are resampled alike if they share pictures, and otherwise apart."""
    if any(len(part[BASELINE].scores) == 1 for part in parts):  # Its resamples would never vary.
        return _areas(parts) | dict.fromkeys(("auc_interval", "auc_gain_interval"))
    shared = len({row["path"] for row in rows}) < len(rows)
    return _with_intervals(parts, [0] * len(parts) if shared else range(len(parts)))


def _with_intervals(parts: Sequence[Mapping[str, _Ranking]], seeds: Sequence[int]) -> Measures:
    areas = {
        name: np.mean([p[name].resample(seed=i)[0] for p, i in zip(parts, seeds, strict=True)], 0)
        for name in parts[0]
    }
    return _areas(parts) | {
        "auc_interval": {name: _interval(x) for name, x in areas.items()},
        "auc_gain_interval": {name: _interval(x - areas[BASELINE]) for name, x in areas.items()},
    }


def _measures(rows: Sequence[Row], score: str, threshold: float) -> Measures:
    rankings = _rankings(rows)
    curves = {name: ranking.curve() for name, ranking in rankings.items()}
    blank = np.array([row["blank"] for row in rows])
    accepted = reaches(score, rankings[score].scores, threshold) & ~blank
    last = np.ceil((len(rows) * (1 - _ABSTAINED)).round(6)).astype(int) - 1

    def points(name: str) -> Measures:
        return {x: rounded(np.asarray(getattr(curve, name))[last]) for x, curve in curves.items()}

    return _with_intervals([rankings], [0]) | {
        "augrc": {name: rounded(curve.augrc) for name, curve in curves.items()},
        "unanimous": _unanimous(rankings.get("agreement")),
        "decisions": _decisions(rankings[score], accepted, rankings[BASELINE]),
        "curves": {
            "abstained": rounded(1 - (last + 1) / len(rows)),
            **{name: points(name) for name in ("accuracy", "abstained_accuracy")},
        },
    }


def _unanimous(votes: _Ranking | None) -> Measures:
    if votes is None:
        return {"share": None, "error": None}
    unanimous = reaches("agreement", votes.scores, 1)
    return {"share": share(unanimous), "error": share(~votes.correct[unanimous])}


def _decisions(gate: _Ranking, accepted: np.ndarray, baseline: _Ranking) -> Measures:
    count = int(accepted.sum())
    # Scores run from 0 to 1, so this ranks a blank picture after all that is accepted.
    in_order = dataclasses.replace(gate, scores=np.where(accepted, gate.scores, gate.scores - 2))
    gains = in_order.resample(count)[1] - baseline.resample(count)[1]
    by_confidence = np.asarray(baseline.curve().accuracy)[count - 1]
    return {
        "coverage": share(accepted),
        "accuracy": share(gate.correct[accepted]),
        "abstained_accuracy": share(gate.correct[~accepted]),
        "confidence_accuracy": rounded(by_confidence) if count else None,
        "gain_interval": _interval(gains) if count else None,
    }


def _by_num_styles(rows: Sequence[Row]) -> Measures:
    """A smaller draw of styles is a prefix of a larger one. A tie goes to the earlier vote."""
    areas, total = {}, len(rows[0]["view_labels"])
    for count in sorted({n for n in (*_FEWER_STYLES, total) if 0 < n <= total}):
        tops = (collections.Counter(row["view_labels"][:count]).most_common(1)[0] for row in rows)
        answers = [{"label": label, "score": votes} for label, votes in tops]
        areas[str(count)] = rounded(_Ranking.of(rows, answers).curve().area)
    return areas


def _interval(values: np.ndarray) -> list[float]:
    return rounded(np.quantile(values, INTERVAL))


def share(flags: np.ndarray) -> float | None:
    """How many of `flags` are set, as JSON. Of none, it is undefined."""
    return rounded(flags.mean()) if len(flags) else None


def rounded(values: Any) -> Any:
    """As JSON, to four places, with `None` for what is undefined."""
    if np.ndim(values):
        return [rounded(value) for value in np.asarray(values)]
    return round(float(values), 4) + 0.0 if np.isfinite(values) else None
