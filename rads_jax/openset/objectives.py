"""What the vendor and the client minimise.

An objective names the images of a step, and scores their features. So it does not matter to it
whether those were computed once, or come from a backbone that is learning too.
"""

import abc
from collections.abc import Callable
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from rads_jax.models.inheritable import merge_negatives, unit
from rads_jax.models.network import Features
from rads_jax.openset.losses import Joint, entropy_loss, known_confidence, separation_loss

type Rows = Int[Array, " batch"]
# From features to the joint head's logits. Call it once, so that batch norm sees the whole batch.
type Head = Callable[[Features], Joint]

# The share of its class's direction that a stand-in for an unknown image loses.
_REMOVED = 0.75


class Objective(struct.PyTreeNode, abc.ABC):
    """A loss over numbered images.

    Attributes:
        labels: Each image's label or pseudo-label.
        known: The number of known classes.
    """

    labels: Int[Array | np.ndarray, " images"]
    known: int = struct.field(pytree_node=False)

    # The parts of the head that stay as they are, and whether its batch-norm statistics do.
    frozen: ClassVar[tuple[str, ...]] = ()
    frozen_norm: ClassVar[bool] = False

    def draw(self, key: PRNGKeyArray, size: int) -> Rows:
        """The images of one step. By default every label is equally likely."""
        sizes = jnp.bincount(self.labels, length=self.known + 1).astype(jnp.float32)
        return jax.random.choice(key, len(self.labels), (size,), p=1 / sizes[self.labels])

    @abc.abstractmethod
    def loss(self, head: Head, features: Features, rows: Rows, key: PRNGKeyArray) -> Array:
        """The loss on the `features` of `rows`."""


class Pretraining(Objective):
    """The vendor's first step: cross-entropy over the known classes alone."""

    def loss(self, head: Head, features: Features, rows: Rows, key: PRNGKeyArray) -> Array:
        """L_b."""
        return _cross_entropy(head(features)[:, : self.known], self.labels[rows])


class WithNegatives(Objective):
    """The vendor's second step: source images and as many negatives, under one softmax.

    Attributes:
        negatives: From `make_negatives`.
        clusters: Each one's negative class, from `kmeans`.
        weight: Of their cross-entropy.
    """

    negatives: Float[Array, "negatives features"]
    clusters: Int[Array, " negatives"]
    weight: float = 1.0

    def loss(self, head: Head, features: Features, rows: Rows, key: PRNGKeyArray) -> Array:
        """L_s."""
        drawn = jax.random.randint(key, rows.shape, 0, len(self.clusters))
        source, negative = jnp.split(head(jnp.concatenate([features, self.negatives[drawn]])), 2)
        spliced = _cross_entropy(negative, self.known + self.clusters[drawn])
        return _cross_entropy(source, self.labels[rows]) + self.weight * spliced


class InheritAndTune(Objective):
    """The paper's client. G is frozen. Half of each batch is for L_inh, and half for L_tune.

    Attributes:
        weights: Each image's w under the vendor's model.
        trusted: The images whose pseudo-labels count.
        entropy_weight: Of L_t2.
    """

    weights: Float[Array, " images"]
    trusted: Int[Array, " trusted"]
    entropy_weight: float = 1.0

    frozen = ("classes",)

    @classmethod
    def of(
        cls, logits: Joint, known: int, share: float = 0.15, entropy_weight: float = 1.0
    ) -> InheritAndTune:
        """From the vendor's `logits` on the target, trusting the top `share` by w."""
        weights = known_confidence(logits, known)
        _, trusted = jax.lax.top_k(weights, round(share * len(weights)))
        return cls(logits[:, :known].argmax(-1), known, weights, trusted, entropy_weight)

    def draw(self, key: PRNGKeyArray, size: int) -> Rows:
        """Trusted images, and then any."""
        trusted_key, any_key = jax.random.split(key)
        rows = jax.random.randint(any_key, (size,), 0, len(self.labels))
        if count := self._inherited(size):
            return rows.at[:count].set(jax.random.choice(trusted_key, self.trusted, (count,)))
        return rows

    def loss(self, head: Head, features: Features, rows: Rows, key: PRNGKeyArray) -> Array:
        """L_inh + L_t1 + L_t2."""
        logits, count = head(features), self._inherited(len(rows))
        weights = self.weights[rows[count:]]
        parts = logits[count:], self.known, weights / weights.max().clip(1e-30)
        tune = (separation_loss(*parts) + self.entropy_weight * entropy_loss(*parts)).mean()
        return tune + (_cross_entropy(logits[:count], self.labels[rows[:count]]) if count else 0)

    def _inherited(self, size: int) -> int:
        return size // 2 if len(self.trusted) else 0


class FollowLabels(Objective):
    """Our client: learns the labels of `label_target`, and rehearses what the target may lack.

    Blends of an image with a class's mean stand in for that class. An image without most of its
    nearest class's direction stands in for an unknown one.

    Attributes:
        anchors: The vendor's mean feature of each class.
    """

    anchors: Float[Array, "known features"]

    frozen_norm = True

    def draw(self, key: PRNGKeyArray, size: int) -> Rows:
        """Any images, since `unknown` may stand for many classes."""
        return jax.random.randint(key, (size,), 0, len(self.labels))

    def loss(self, head: Head, features: Features, rows: Rows, key: PRNGKeyArray) -> Array:
        """Cross-entropy, with the negative classes as one."""
        class_key, share_key = jax.random.split(key)
        count = -(-len(rows) // 4)
        classes = jax.random.randint(class_key, (count,), 0, self.known)
        share = jax.random.uniform(share_key, (count, 1), minval=0.5)
        blends = share * self.anchors[classes] + (1 - share) * features[:count]
        batch = jnp.concatenate([features, blends, self._without_class(features[-count:])])
        labels = jnp.concatenate([self.labels[rows], classes, jnp.full_like(classes, self.known)])
        return _cross_entropy(merge_negatives(head(batch), self.known), labels)

    def _without_class(self, features: Features) -> Features:
        centre = self.anchors.mean(0, keepdims=True)
        directions = unit(self.anchors - centre)
        along = (features - centre) @ directions.T
        return features - _REMOVED * along.max(-1, keepdims=True) * directions[along.argmax(-1)]


def _cross_entropy(logits: Array, labels: Array) -> Array:
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()
