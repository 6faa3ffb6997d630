"""What every classifying network shares: four stages, pooling, and a head."""

from typing import ClassVar

import flax.linen as nn
import numpy as np
from jaxtyping import Array, Float

from rads_jax.models.arrays import Maps
from rads_jax.models.convolution import Precision
from rads_jax.models.inheritable import InheritableHead

type Features = Float[Array | np.ndarray, "batch features"]

# The top-level names of each stage's variables. The stem counts as part of the first.
STAGE_PARTS = (("stem", "stages_0"), ("stages_1",), ("stages_2",), ("stages_3",))
EARLY_PARTS = (*STAGE_PARTS[0], *STAGE_PARTS[1])


class Network(nn.Module):
    """Maps standardized images to logits, in one call or part by part.

    Attributes:
        architecture: Its name, which tells the subclass's layout.
        num_classes: The logits. With 0 it is a backbone alone, and has no head.
        width: Channels in the first stage.
        precision: Of the products.
        negatives: With any, the head is an `InheritableHead`, and the last logit is `unknown`.
        head_widths: The layers of such a head.
    """

    architecture: str = "resnet50"
    num_classes: int = 1000
    width: int = 64
    precision: Precision = "float32"
    negatives: int = 0
    head_widths: tuple[int, ...] = ()

    # The shortest side of an image that leaves something to pool.
    min_size: ClassVar[int] = 1

    def setup(self) -> None:
        self.head = self.make_head()

    @nn.nowrap
    def make_head(self) -> nn.Module:
        """The module from pooled features to logits."""
        if self.negatives:
            known = self.num_classes - 1
            return InheritableHead(known, self.negatives, self.head_widths, parent=None)
        return nn.Dense(self.num_classes, precision="highest", parent=None)

    def stage(self, index: int, x: Maps, train: bool = False) -> Maps:
        """One of the four stages. The first takes images, through the stem."""
        raise NotImplementedError

    def early(self, x: Maps, train: bool = False) -> tuple[Maps, ...]:
        """From images, the outputs of the first two stages."""
        return tuple(x := self.stage(index, x, train) for index in (0, 1))

    def late(self, x: Maps, train: bool = False) -> tuple[Maps, ...]:
        """From the second stage's output, those of the last two."""
        return tuple(x := self.stage(index, x, train) for index in (2, 3))

    def pool(self, x: Maps) -> Float[Array, "batch features"]:
        """From the last stage's output, one vector for each image."""
        return x.mean((1, 2))

    def classify(self, x: Maps) -> Float[Array, "batch classes"]:
        """From the last stage's output, the logits."""
        return self.head(self.pool(x))

    def __call__(self, x: Maps, train: bool = False) -> Float[Array, "batch classes"]:
        """The logits, or a backbone's pooled features."""
        maps = self.late(self.early(x, train)[-1], train)[-1]
        return self.classify(maps) if self.num_classes else self.pool(maps)
