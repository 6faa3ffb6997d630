"""What a training method is, and what it is given."""

import abc
import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int, PRNGKeyArray

from rads_jax.errors import UsageError
from rads_jax.methods.learner import Learner, Logits
from rads_jax.models.arrays import Maps
from rads_jax.smoothing.selection import choose_styles
from rads_jax.style.bank import StyleBank
from rads_jax.style.stylizer import Stylizer
from rads_jax.style.views import map_views

# The loss, and named scalars to log beside it.
type Result = tuple[Array, dict[str, Array]]
# Where a parameter sits, such as ("stages_2", "block0", "layer1", "conv", "kernel").
type ParamPath = tuple[str, ...]


@dataclasses.dataclass(frozen=True)
class Batch:
    """One step's examples, over all devices.

    Attributes:
        images: Augmented, as floats `[batch, height, width, 3]` in [0, 1].
        labels: Each image's class.
        domains: Each image's source domain, numbered in the order of their names.
        progress: The share of the steps done, from 0 to below 1.
    """

    images: Maps
    labels: Int[Array, " batch"]
    domains: Int[Array, " batch"]
    progress: Float[Array, ""]
    stylizer: Stylizer = dataclasses.field(repr=False)
    bank: StyleBank = dataclasses.field(repr=False)
    mesh: Mesh | None = dataclasses.field(default=None, repr=False)

    def restyle(self, key: PRNGKeyArray, count: int) -> Float[Array, "batch count height width 3"]:
        """Each image in `count` source styles of its own, drawn evenly across domains."""
        self.bank.check_count(count)
        keys = jax.random.split(key, len(self.images))
        chosen = jax.vmap(lambda key: choose_styles(key, self.bank.domains, count))(keys)
        styles = jax.tree.map(lambda x: x[chosen], self.bank.levels)
        return map_views(lambda x: x, self.stylizer, self.images, styles, 1.0, self.mesh)[1]


class Method(abc.ABC):
    """A training objective. Only `loss` is required."""

    @abc.abstractmethod
    def loss(self, model: Learner, batch: Batch, key: PRNGKeyArray) -> Result:
        """A pure function, traced once. `key` is new at every step."""

    def init(self, params: Any, key: PRNGKeyArray) -> Any:
        """Parameters of the method's own, given the network's. `loss` has them as `model.extra`.

        They are trained with the network, and are left out of the model file.
        """
        return {}

    def needs(self, path: ParamPath) -> bool:
        """Whether this parameter must be trained, even in a frozen stage."""
        return False


def cross_entropy(logits: Logits, labels: Int[Array, " batch"]) -> Array:
    """The mean over the batch of `-log softmax(logits)[label]`."""
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


def accuracy(logits: Logits, labels: Int[Array, " batch"]) -> Array:
    """The share of the batch whose largest logit is its label's."""
    return (logits.argmax(-1) == labels).mean(dtype="float32")


def checked(result: Any) -> Result:
    """What a `Method.loss` returned, or a `UsageError` that says what it should have."""
    match result:
        case (loss, dict() as scalars) if all(jnp.ndim(x) == 0 for x in (loss, *scalars.values())):
            return loss, scalars
    raise UsageError(
        "A method's loss() must return a scalar and a dict of scalars to log, such as "
        f"`loss.mean(), {{}}`. It returned the shapes {jax.tree.map(jnp.shape, result)}."
    )
