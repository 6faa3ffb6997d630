"""Labelling a target from the vendor's class means, its own neighbours, and its own clusters.

Every comparison is a cosine about the centre of the class means. A threshold with a floor decides
what is known, so a target with no unknown class, or with nothing else, is not forced into two.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from rads_jax.models.inheritable import unit
from rads_jax.models.network import Features
from rads_jax.openset.clusters import kmeans
from rads_jax.openset.neighbours import Graph, neighbour_graph

# A class is expected to hold at least one in this many of an even share of the target.
_SPARSEST = 5
# The fewest images for each cluster of unknowns, and the clusters for each known class.
_CLUSTER_SIZE, _CLUSTERS = 8, 2
# The weight of the vendor's mean in a class's refreshed one.
_INHERITED = 0.2
# What a unit of the target's log-odds of unknown is worth in cosine, and the least either share is.
_PRIOR, _RAREST = 0.02, 0.03
# The shares of the floor that a cosine needs as it is, with the target's mean left in.
_TO_BECOME_KNOWN, _TO_STAY_KNOWN = 0.875, 0.7
# A target counts as far from the source, from not at all to wholly, as its squared shift over its
# spread crosses the first range, and its median class's best cosines cross the second.
_DISTANT, _RECOGNISED = (0.5, 0.65), (0.25, 0.35)
# The share of the floor that a far target is spared, since all of its cosines are low.
_RELAXED = 0.6
# A logit is this multiple of a cosine.
_SHARPNESS = 20


@struct.dataclass
class Prototypes:
    """All that the labelling needs of the source.

    Attributes:
        means: Each class's mean, of features scaled to length 1.
        length: The mean length of a feature before that.
        typical: The median cosine between a source image and its own class's mean.
    """

    means: Float[Array, "known features"]
    length: Float[Array, ""]
    typical: Float[Array, ""]

    @property
    def features(self) -> Float[Array, "known features"]:
        """The means as a head takes them."""
        return self.means * self.length


@dataclasses.dataclass(frozen=True)
class Labelling:
    """How a target is labelled.

    Attributes:
        neighbours: Of each image, at most. A small target gets fewer.
        threshold: A known image has this share of the cosine of its class's best target images.
        floor: It also has this share of the source's typical cosine.
        rounds: Of moving the means to the target, clustering the unknowns, and labelling again.
    """

    neighbours: int = 12
    threshold: float = 0.62
    floor: float = 0.4
    rounds: int = 2


@jax.jit(static_argnames="known")
def class_prototypes(features: Features, labels: Int[Array, " batch"], known: int) -> Prototypes:
    """Summarises the source. Each of the `known` classes needs an image.

    `features` are `[batch, features]`, and the means are `[known, features]`.
    """
    members = jax.nn.one_hot(labels, known, axis=0)
    means = members @ unit(features) / members.sum(-1, keepdims=True)
    centre, directions = _frame(means)
    cosines = (unit(unit(features) - centre) * directions[labels]).sum(-1)
    return Prototypes(means, jnp.linalg.norm(features, axis=-1).mean(), jnp.median(cosines))


@jax.jit(static_argnames="rule")
def label_target(
    key: PRNGKeyArray, source: Prototypes, features: Features, rule: Labelling = Labelling()
) -> Int[Array, " batch"]:
    """Each target image's class. That of an unknown one is the number of known classes.

    `features` are `[batch, features]`.
    """
    centre, classes = _frame(source.means)
    known, offsets = len(classes), unit(features) - centre
    per_class = max(1, len(offsets) // (_SPARSEST * known))

    def compare(images: Array) -> tuple[Graph, Array, Array]:
        """The graph, the cosines to the classes, and those of each class's best images."""
        graph = neighbour_graph(images, min(per_class, rule.neighbours))
        cosines = graph.smooth(images @ classes.T)
        best = jax.lax.top_k(cosines.T, min(max(3, per_class // 2), len(images)))[0].mean(-1)
        return graph, cosines, best

    # The part of the target's mean that its mix of known classes can explain, and the rest.
    mean = offsets.mean(0, keepdims=True)
    mix = mean @ jnp.linalg.pinv(classes, rtol=1e-3) @ classes
    spread = offsets.var(0).sum() + jnp.square(mix).sum()
    distant = _ramp(jnp.square(mean - mix).sum() / spread.clip(1e-6), _DISTANT)
    # A few unknown objects lie far off too, but only a new look has images of most classes.
    far = distant * jax.lax.cond(
        distant > 0,
        lambda: _ramp(jnp.median(compare(unit(offsets - mean))[2]) / source.typical, _RECOGNISED),
        lambda: distant,
    )
    images = unit(offsets - mean + (1 - far) * mix)
    graph, cosines, best = compare(images)

    floor = rule.floor * source.typical * (1 - _RELAXED * far)
    # A class that the target lacks has a poor best image, so the other classes have a say too.
    needed = jnp.maximum(rule.threshold * (best + jnp.median(best)) / 2, floor)
    nearest = cosines.argmax(-1)
    # A narrow target is mostly its own mean, and removing that inflates whatever cosine is left.
    unshifted = graph.smooth(unit(offsets - far * mean) @ classes.T)
    margins = jnp.minimum(
        cosines.max(-1) - needed[nearest], unshifted.max(-1) - _TO_BECOME_KNOWN * floor
    )
    labels = jnp.where(_known(margins), nearest, known)
    possible = jnp.pad(unshifted > _TO_STAY_KNOWN * floor, ((0, 0), (0, 1)), constant_values=True)

    def refresh(labels: Array, key: PRNGKeyArray) -> tuple[Array, None]:
        members, unknown = jax.nn.one_hot(labels, known, axis=0), labels == known
        moved = members @ images / (members.sum(-1, keepdims=True) + 2) + _INHERITED * classes
        count = (unknown.sum() // _CLUSTER_SIZE).clip(1)
        clusters, _ = kmeans(key, images, _CLUSTERS * known, 10, where=unknown, count=count)
        others = (images @ unit(clusters).T).max(-1, keepdims=True)
        cosines = jnp.concatenate([images @ unit(moved).T, others], -1)
        nearest = graph.smooth(cosines).argmax(-1)
        nearest = jnp.where(possible[jnp.arange(len(images)), nearest], nearest, known)
        return jnp.where(unknown.any(), nearest, labels), None

    return jax.lax.scan(refresh, labels, jax.random.split(key, rule.rounds))[0]


def variety(source: Prototypes, features: Features) -> Float[Array, ""]:
    """The variance among images, over that within a typical class of the source."""
    offsets = unit(unit(features) - _frame(source.means)[0])
    return offsets.var(0).sum() / (1 - source.typical**2).clip(1e-6)


def cosine_head(key: PRNGKeyArray, source: Prototypes, negatives: int) -> dict[str, Any]:
    """Variables of a head with no layers, whose logits are the cosines to the class means.

    They suit an `InheritableHead` with `widths=()`, on `[batch, features]`.
    """
    centre, classes = _frame(source.means)
    # The negative classes start near zero, and apart, so that each can take its own unknowns.
    others = 0.01 * unit(jax.random.normal(key, (negatives, classes.shape[1])))
    kernel = _SHARPNESS * jnp.concatenate([classes, others]).T / classes.shape[1] ** 0.5
    last = {"kernel": kernel, "bias": jnp.zeros(kernel.shape[1])}
    return {"params": {"centre": centre[0], "classes": last, "offset": jnp.zeros(())}}


def _known(margins: Array) -> Array:
    """Which margins pass a bar that rises with the share of the target that fails it."""
    known = margins > 0
    for _ in range(3):
        unknown = jnp.mean(~known, dtype=margins.dtype).clip(_RAREST, 1 - _RAREST)
        known = margins > _PRIOR * jax.scipy.special.logit(unknown)
    return known


def _frame(means: Array) -> tuple[Array, Array]:
    """The centre of the classes, and each one's direction from it."""
    centre = means.mean(0, keepdims=True)
    return centre, unit(means - centre)


def _ramp(x: Array, ends: tuple[float, float]) -> Array:
    return ((x - ends[0]) / (ends[1] - ends[0])).clip(0, 1)
