"""Kundu et al.'s looks inside a model, from labelled target features. They steer nothing."""

import numpy as np

from rads_jax.models.classifier import Classifier
from rads_jax.openset import handover, known_confidence
from rads_jax.report.measures import Measures, rounded

BINS = np.linspace(0, 1, 21)
# The shares of the target, from the highest w down, whose pseudo-labels are scored.
TOP_SHARES = np.arange(1, 21) / 20

_PLOTTED = 200  # Of each group.
_FOLDS = 3


def analyse(
    model: Classifier, source: np.ndarray, target: np.ndarray, labels: np.ndarray
) -> Measures:
    """The histogram of w, pseudo-label precision, proxy A-distances, and an embedding."""
    known, logits = model.head.known, handover.joint_logits(model, target)
    weights = np.asarray(known_confidence(logits, known))
    right = (np.asarray(logits)[:, :known].argmax(-1) == labels)[np.argsort(-weights, stable=True)]
    groups = {"known": labels < known, "unknown": labels == known}
    groups = {name: members for name, members in groups.items() if members.any()}
    own, points = (np.asarray(handover.embeddings(model, x)) for x in (source, target))
    return {
        "weights": {x: np.histogram(weights[its], BINS)[0].tolist() for x, its in groups.items()},
        "precision": rounded([right[: max(1, round(x * len(right)))].mean() for x in TOP_SHARES]),
        "proxy_distance": {
            x: rounded(proxy_distance(own, points[its])) for x, its in groups.items()
        },
        "embedding": _embed({"source": own} | {x: points[its] for x, its in groups.items()}),
    }


def proxy_distance(one: np.ndarray, other: np.ndarray) -> float:
    """`2 (1 - 2e)`, where e is a linear classifier's held-out error in telling the two apart."""
    from sklearn.model_selection import cross_val_score  # Slow to import.
    from sklearn.svm import LinearSVC

    count = min(len(one), len(other))
    if count < _FOLDS:
        return np.nan
    points = np.concatenate([_sample(one, count), _sample(other, count)])
    points /= np.linalg.norm(points, axis=-1).mean()
    sides = np.arange(2 * count) < count
    error = 1 - cross_val_score(LinearSVC(random_state=0), points, sides, cv=_FOLDS).mean()
    return 2 * (1 - 2 * min(error, 0.5))


def _embed(groups: dict[str, np.ndarray]) -> dict[str, list[list[int]]]:
    """By t-SNE, each group's x and y from 0 to 999."""
    from sklearn.manifold import TSNE

    parts = [_sample(points, _PLOTTED) for points in groups.values()]
    points = np.concatenate(parts)
    plane = TSNE(perplexity=min(30, len(points) / 4), random_state=0).fit_transform(points)
    plane = np.rint(999 * (plane - plane.min(0)) / np.ptp(plane, axis=0).clip(1e-9)).astype(int)
    ends = np.cumsum([len(part) for part in parts])[:-1]
    return {name: x.T.tolist() for name, x in zip(groups, np.split(plane, ends), strict=True)}


def _sample(points: np.ndarray, count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(points)[:count]
