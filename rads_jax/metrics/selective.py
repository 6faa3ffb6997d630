"""Accuracy against abstention, for any score by which the surest images are answered first."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Real

from rads_jax.errors import UsageError

type Scores = Real[Array | np.ndarray, " images"]
type Hits = Bool[Array | np.ndarray, " images"]

INTERVAL = (0.025, 0.975)
RESAMPLES = 1000

# Resamples that are held in memory at once.
_RESAMPLES_AT_ONCE = 50


@struct.dataclass
class Curve:
    """What follows from answering the surest image, the surest two, and so on up to all.

    Attributes:
        right: The expected number of right answers at each of those points.
    """

    right: Float[Array, "*batch images"]

    @property
    def _answered(self) -> Float[Array, "*batch images"]:
        return jnp.ones_like(self.right).cumsum(-1)

    @property
    def abstained(self) -> Float[Array, "*batch images"]:
        """The share of the images that is not answered."""
        return 1 - self._answered / self.right.shape[-1]

    @property
    def accuracy(self) -> Float[Array, "*batch images"]:
        """On the images that are answered."""
        return self.right / self._answered

    @property
    def abstained_accuracy(self) -> Float[Array, "*batch images"]:
        """On the images that are not. NaN at the last point, where there are none."""
        return (self.right[..., -1:] - self.right) / (self.right.shape[-1] - self._answered)

    @property
    def area(self) -> Float[Array, "*batch"]:
        """Under `accuracy`, as `abstained` goes from 0 to 1. This is 1 - AURC; higher is better."""
        return self.accuracy.mean(-1)

    @property
    def augrc(self) -> Float[Array, "*batch"]:
        """The area under the share of all images that is answered wrongly. Lower is better."""
        count, wrong = self.right.shape[-1], self._answered - self.right
        return (wrong.mean(-1) - wrong[..., -1] / (2 * count)) / count


def abstention_curve(scores: Scores, correct: Hits) -> Curve:
    """The curve of answering in the order of falling `scores`. Pure.

    `scores` and `correct` are `[images]`, as are the points of the curve.

    Tied images are answered in random order, so each counts as their mean accuracy, and the order
    of the rows plays no part. A NaN score comes last.

    >>> scores, correct = np.array([1.0, 0.5, 0.5]), np.array([True, True, False])
    >>> abstention_curve(scores, correct).right.tolist()
    [1.0, 1.5, 2.0]
    """
    _check(scores, correct)
    return _curve(_ranked(scores), correct)


def area_interval(
    scores: Scores, correct: Hits, key: PRNGKeyArray, *, resamples: int = RESAMPLES
) -> Float[Array, "2"]:
    """The 95% percentile bootstrap interval of the curve's `area`, over images. Pure.

    `scores` and `correct` are `[images]`, and the result is `[low, high]`.
    """
    _check(scores, correct)
    if resamples < 1:
        raise UsageError(f"resamples must be at least 1, not {resamples}.")
    return _interval(_ranked(scores), correct, jax.random.split(key, resamples))


def _check(scores: Scores, correct: Hits) -> None:
    if np.ndim(scores) != 1 or np.shape(scores) != np.shape(correct) or not len(scores):
        raise UsageError(
            "scores and correct must have one value for each of at least one image, and have the "
            f"shapes {list(np.shape(scores))} and {list(np.shape(correct))}."
        )
    if getattr(correct, "dtype", None) != np.bool_:
        raise UsageError("correct must be an array of booleans, such as `answers == labels`.")


def _ranked(scores: Scores) -> Scores:
    """NumPy scores as their ranks, because float32 would tie those that differ only finely."""
    if not isinstance(scores, np.ndarray):
        return scores
    ranks = np.unique(scores, return_inverse=True)[1]
    return np.where(np.isnan(scores), np.nan, ranks).astype(np.float32)


def _doubt(scores: Scores) -> Array:
    doubt = -jnp.asarray(scores, jnp.float32)
    return jnp.where(jnp.isnan(doubt), jnp.inf, doubt)


def _counted(scores: Scores, correct: Hits) -> Callable[[Array], Curve]:
    """The curve as a function of how often each image counts, so that it is sorted only once."""
    doubt = _doubt(scores)
    order = doubt.argsort()
    hits = jnp.asarray(correct, jnp.float32)[order]
    # The curve is straight between the ends of groups of ties.
    ends = jnp.pad(jnp.searchsorted(doubt[order], doubt[order], "right"), (1, 0))

    def curve(counts: Array) -> Curve:
        answered, right = (
            jnp.cumulative_sum(x, include_initial=True)[ends]
            for x in (counts[order], counts[order] * hits)
        )
        return Curve(jnp.interp(jnp.ones_like(hits).cumsum(), answered, right))

    return curve


@jax.jit
def _curve(scores: Scores, correct: Hits) -> Curve:
    return _counted(scores, correct)(jnp.ones(len(scores)))


@jax.jit(static_argnames="count")
def resample(
    scores: Scores,
    correct: Hits,
    pictures: Int[Array | np.ndarray, " images"],
    count: int,
    keys: PRNGKeyArray,
    answered: int | Array,
) -> tuple[Float[Array, " resamples"], Float[Array, " resamples"]]:
    """Each bootstrap resample's area, and its accuracy on the `answered` surest images.

    Each image is a copy of one of `count` pictures, whose copies are drawn together. The same keys
    draw the same pictures, so differences between two scores' results are paired.
    """
    curve_of = _counted(scores, correct)

    def once(key: PRNGKeyArray) -> tuple[Array, Array]:
        drawn = jnp.zeros(count).at[jax.random.randint(key, (count,), 0, count)].add(1)[pictures]
        curve = curve_of(drawn / drawn.mean())
        return curve.area, curve.accuracy[answered - 1]

    return jax.lax.map(once, keys, batch_size=_RESAMPLES_AT_ONCE)


@jax.jit
def _interval(scores: Scores, correct: Hits, keys: PRNGKeyArray) -> Float[Array, "2"]:
    doubt, hits = jax.lax.sort((_doubt(scores), jnp.asarray(correct)), num_keys=2)
    areas, _ = resample(-doubt, hits, jnp.arange(len(hits)), len(hits), keys, 1)
    return jnp.quantile(areas, jnp.array(INTERVAL))
