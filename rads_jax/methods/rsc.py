"""Representation self-challenging (Huang, Wang, Xing and Huang, ECCV 2020)."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from rads_jax.errors import UsageError
from rads_jax.methods.base import Batch, Method, Result, accuracy, cross_entropy
from rads_jax.methods.learner import Learner
from rads_jax.models.arrays import Maps


@dataclasses.dataclass(frozen=True)
class RSC(Method):
    """Mutes the features that the true class leans on most, so that others are learnt.

    Attributes:
        muted: The share of the last map's positions, or of its channels, that is zeroed.
        shares: The share of a batch that is challenged, in each half of training. 0 is ERM.
    """

    muted: float = 1 / 3
    shares: tuple[float, float] = (0.3, 0.5)

    def __post_init__(self) -> None:
        if len(self.shares) != 2 or not all(0 <= x <= 1 for x in (self.muted, *self.shares)):
            raise UsageError(f"RSC takes muted and two shares, each from 0 to 1, not {self}.")

    def loss(self, model: Learner, batch: Batch, key: PRNGKeyArray) -> Result:
        """Cross-entropy after muting."""
        maps = model.late(model.early(batch.images))
        fixed = model.using(jax.lax.stop_gradient(model.params))
        keep = self._keep(fixed, jax.lax.stop_gradient(maps), batch, jax.random.bernoulli(key))
        logits = model.classify(jnp.where(keep, maps, 0))
        return cross_entropy(logits, batch.labels), {"accuracy": accuracy(logits, batch.labels)}

    def _keep(self, model: Learner, maps: Maps, batch: Batch, by_position: Array) -> Array:
        def of_label(values: Array) -> Array:
            return jnp.take_along_axis(values, batch.labels[:, None], 1)[:, 0]

        def confidence(maps: Maps) -> Array:
            return of_label(jax.nn.softmax(model.classify(maps)))

        gradient = jax.grad(lambda maps: of_label(model.classify(maps)).sum())(maps)
        channels = gradient.mean((1, 2), keepdims=True)
        positions = (maps * channels).sum(-1).reshape(len(maps), -1)
        muted = jnp.where(
            by_position,
            _largest(positions, self.muted).reshape(*maps.shape[:3], 1),
            _largest(channels, self.muted),
        )
        drop = confidence(maps) - confidence(jnp.where(muted, 0, maps))
        first, second = self.shares
        challenged = _largest(drop, jnp.where(batch.progress < 0.5, float(first), float(second)))
        return ~(muted & challenged[:, None, None, None])


def _largest(scores: Float[Array, "*b n"], share: float | Array) -> Bool[Array, "*b n"]:
    """Marks the top `share` along the last axis, by rank so that ties cannot change the count."""
    ranks = jnp.argsort(jnp.argsort(-scores))
    return ranks < jnp.round(share * scores.shape[-1]).astype(ranks.dtype)
