"""VGG (Simonyan and Zisserman 2015), as a style encoder and as a backbone."""

import flax.linen as nn
import jax

from rads_jax.models.arrays import Maps
from rads_jax.models.convolution import Precision
from rads_jax.models.layers import IMAGENET_MEAN, IMAGENET_STD, Conv, halve, relu, standardize
from rads_jax.models.network import Network

BLOCK_DEPTHS = {"vgg16": (2, 2, 3, 3, 3), "vgg19": (2, 2, 4, 4, 4)}
_BLOCK_WIDTHS = (1, 2, 4, 8, 8)


class VGG(nn.Module):
    """Maps RGB images in [0, 1] to `(relu1_1, ..., relu<levels>_1)`.

    Attributes:
        architecture: `vgg16` or `vgg19`.
        levels: How many blocks to enter, from 1 to 5.
        normalised: Follow `pytorch-AdaIN`'s `vgg_normalised.pth`, not torchvision: a 1x1 input
            convolution in place of standardization, reflection padding, ceil-mode pooling.
        width: Channels in the first block.
    """

    architecture: str = "vgg16"
    levels: int = 4
    normalised: bool = False
    width: int = 64
    precision: Precision = "float32"

    @nn.nowrap
    def layer_names(self) -> list[list[str]]:
        """The 3x3 convolutions in use, block by block."""
        depths = (*BLOCK_DEPTHS[self.architecture][: self.levels - 1], 1)
        return [[f"conv{b + 1}_{i + 1}" for i in range(depth)] for b, depth in enumerate(depths)]

    @nn.compact
    def __call__(self, images: Maps) -> tuple[Maps, ...]:
        if self.normalised:
            x = Conv(3, size=1, name="input")(images)
        else:
            x = standardize(images, IMAGENET_MEAN, IMAGENET_STD)
        outputs = []
        for block, names in enumerate(self.layer_names()):
            if block:
                x = halve(x, ceil=self.normalised)
            features = self.width * _BLOCK_WIDTHS[block]
            for name in names:
                conv = Conv(features, reflect=self.normalised, precision=self.precision, name=name)
                x = relu(conv(x))
                if name == names[0]:
                    # Or a CPU computes the layer again for each statistic that is taken of it.
                    x = jax.lax.optimization_barrier(x)
                    outputs.append(x)
        return tuple(outputs)


class Block(nn.Module):
    """The convolutions at one resolution, and the pooling after them."""

    depth: int
    features: int
    precision: Precision

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        for i in range(self.depth):
            x = relu(Conv(self.features, precision=self.precision, name=f"conv{i}")(x))
        return halve(x)


class VGGBackbone(Network):
    """All five blocks, without the fully connected layers that make up nine tenths of a VGG."""

    architecture: str = "vgg16"

    min_size = 32

    def setup(self) -> None:
        super().setup()
        sizes = zip(BLOCK_DEPTHS[self.architecture], _BLOCK_WIDTHS, strict=True)
        self.stem, *stages = (Block(d, self.width * w, self.precision) for d, w in sizes)
        self.stages = stages

    def stage(self, index: int, x: Maps, train: bool = False) -> Maps:
        return self.stages[index](x if index else self.stem(x))
