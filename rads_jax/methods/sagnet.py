"""Style-agnostic networks (Nam, Lee, Park, Yoon and Yoo, CVPR 2021)."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, PRNGKeyArray

from rads_jax.errors import UsageError
from rads_jax.methods.base import Batch, Method, ParamPath, Result, accuracy, cross_entropy
from rads_jax.methods.learner import Learner
from rads_jax.models.arrays import Maps
from rads_jax.models.network import EARLY_PARTS
from rads_jax.style.adain import Moments, colour, moments, whiten

_stop = jax.lax.stop_gradient


@dataclasses.dataclass(frozen=True)
class SagNet(Method):
    """Learns the label from content, and hides it from a second branch that sees only style.

    Attributes:
        adversarial_weight: Of the style branch's cross-entropy to the uniform distribution.
        adversarial_clip: The greatest norm of that term's gradient.
    """

    adversarial_weight: float = 0.1
    adversarial_clip: float = 0.1

    def __post_init__(self) -> None:
        if not (self.adversarial_weight >= 0 and self.adversarial_clip > 0):
            raise UsageError(f"SagNet takes a weight from 0 up and a clip above 0, not {self}.")

    def init(self, params: Any, key: PRNGKeyArray) -> Any:
        """The style branch: a copy of the later stages and the head."""
        return {part: values for part, values in params.items() if part not in EARLY_PARTS}

    def needs(self, path: ParamPath) -> bool:
        """The early batch norms' scales and biases, which alone the adversarial term moves."""
        return path[0] in EARLY_PARTS and path[-2] == "norm"

    def loss(self, model: Learner, batch: Batch, key: PRNGKeyArray) -> Result:
        """The three terms, each reaching only its own parameters."""
        style_key, mix_key, content_key = jax.random.split(key, 3)
        size = len(batch.labels)
        style_partners, content_partners = (
            jax.random.permutation(k, size) for k in (style_key, content_key)
        )

        def style_logits(branch: Any, maps: Maps) -> Array:
            other = model.using(branch)
            return other.classify(other.late(_other_content(maps, content_partners)))

        # The second passes repeat the first ones' values, and differ only in their gradients.
        flat = flatten_dict(model.params)
        norms = {path: x for path, x in flat.items() if self.needs(path)}
        only_norms = _stop(flat) | _clip_gradient(norms, self.adversarial_clip)
        guarded = model.using(unflatten_dict(only_norms)).early(batch.images)
        maps = model.early(batch.images)

        mixed = _mixed_style(maps, style_partners, jax.random.uniform(mix_key, (size, 1)))
        logits = model.classify(model.late(mixed))
        content = cross_entropy(logits, batch.labels)
        style = cross_entropy(style_logits(model.extra, _stop(maps)), batch.labels)
        adversarial = -jax.nn.log_softmax(style_logits(_stop(model.extra), guarded)).mean()
        terms = {"content": content, "style": style, "adversarial": adversarial}
        total = content + style + self.adversarial_weight * adversarial
        return total, terms | {"accuracy": accuracy(logits, batch.labels)}


def _mixed_style(maps: Maps, partners: Array, own_share: Array) -> Maps:
    own = moments(maps)
    mean, variance = (
        own_share * x + (1 - own_share) * x[partners] for x in (own.mean, jnp.square(own.std))
    )
    return colour(whiten(maps, own), Moments(mean, jnp.sqrt(variance)))


def _other_content(maps: Maps, partners: Array) -> Maps:
    own = moments(maps)
    return colour(_stop(whiten(maps, own))[partners], own)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _clip_gradient(tree: Any, limit: float) -> Any:
    return tree


_clip_gradient.defvjp(
    lambda tree, limit: (tree, None),
    lambda limit, _, g: (optax.projections.projection_l2_ball(g, limit),),
)
