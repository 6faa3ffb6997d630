"""A classifier as a training loss sees it: stage by stage, with some of it frozen."""

import dataclasses
import functools
from typing import Any

import jax
from jaxtyping import Array, Float

from rads_jax.models.arrays import Maps
from rads_jax.models.chunks import cached_rows, map_chunks
from rads_jax.models.classifier import Classifier
from rads_jax.models.layers import standardize

type Logits = Float[Array, "batch classes"]


@dataclasses.dataclass
class Learner:
    """Made anew for each evaluation of a loss. Calling it on images in [0, 1] gives logits.

    Images and maps are `[batch, height, width, channels]`, and logits `[batch, classes]`.

    Attributes:
        classifier: The network and its preprocessing. Its own variables are not used.
        params: The network's Flax parameters.
        stats: Its batch-norm statistics, which each pass in training mode moves.
        extra: The method's own parameters, from `Method.init`.
        frozen_stages: How many of the first stages keep their statistics.
        frozen_norm: Whether the other stages do too.
        fixed_early: Whether no gradient reaches the first two stages.
    """

    classifier: Classifier
    params: Any
    stats: Any
    extra: Any = None
    frozen_stages: int = 0
    frozen_norm: bool = False
    fixed_early: bool = False

    def __call__(self, images: Maps) -> Logits:
        """The whole network."""
        return self.classify(self.late(self.early(images)))

    def early(self, images: Maps) -> Maps:
        """From images, the maps that enter the third stage."""
        preprocessing = self.classifier.preprocessing
        x = standardize(images, preprocessing.mean, preprocessing.std)
        stages = functools.partial(self._stages, (0, 1))
        # With nothing to keep for a gradient, a CPU can hold each image's maps in its cache.
        chunked = self.fixed_early and jax.device_count() == 1
        return map_chunks(stages, x, cached_rows(x)) if chunked else stages(x)

    def late(self, maps: Maps) -> Maps:
        """From `early`'s maps, the last stage's."""
        return self._stages((2, 3), maps)

    def classify(self, maps: Maps) -> Logits:
        """From `late`'s maps, the logits."""
        return self.classifier.network.bind({"params": self.params}).classify(maps)

    def using(self, params: Any) -> Learner:
        """A copy with other parameters, whose passes leave this one's statistics alone."""
        return dataclasses.replace(self, params=params)

    def _stages(self, indices: tuple[int, ...], x: Maps) -> Maps:
        for index in indices:
            train = index >= self.frozen_stages and not self.frozen_norm
            variables = {"params": self.params, "batch_stats": self.stats}
            x, moved = self.classifier.network.apply(
                variables, index, x, train, method="stage", mutable=["batch_stats"]
            )
            if train:
                self.stats = moved.get("batch_stats", {})
        return x
