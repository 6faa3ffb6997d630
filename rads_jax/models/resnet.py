"""ResNet-18 and ResNet-50 (He et al. 2016), laid out as torchvision lays them out."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from rads_jax.models.arrays import Maps
from rads_jax.models.convolution import Precision, stored
from rads_jax.models.layers import Conv, relu
from rads_jax.models.network import Network

# Blocks in each stage, and whether they are bottlenecks.
LAYOUTS = {"resnet18": ((2, 2, 2, 2), False), "resnet50": ((3, 4, 6, 3), True)}


class ConvNorm(nn.Module):
    """A convolution and its batch norm."""

    features: int
    size: int
    stride: int
    precision: Precision

    @nn.compact
    def __call__(self, x: Maps, train: bool) -> Maps:
        x = Conv(
            self.features, self.size, self.stride, use_bias=False, precision=self.precision,
            name="conv",
        )(x)  # fmt: skip
        return nn.BatchNorm(use_running_average=not train, momentum=0.9, name="norm")(x)


class Block(nn.Module):
    """A residual block. A bottleneck strides in its 3x3 convolution."""

    width: int
    stride: int
    bottleneck: bool
    precision: Precision

    @nn.compact
    def __call__(self, x: Maps, train: bool) -> Maps:
        if self.bottleneck:
            layers = [(self.width, 1, 1), (self.width, 3, self.stride), (4 * self.width, 1, 1)]
        else:
            layers = [(self.width, 3, self.stride), (self.width, 3, 1)]
        y = x
        for i, layer in enumerate(layers):
            y = ConvNorm(*layer, self.precision, name=f"layer{i + 1}")(relu(y) if i else y, train)
        if self.stride > 1 or x.shape[-1] != y.shape[-1]:
            x = ConvNorm(y.shape[-1], 1, self.stride, self.precision, name="shortcut")(x, train)
        return stored(relu(x + y), self.precision)


class Stage(nn.Module):
    """The residual blocks at one resolution."""

    depth: int
    width: int
    stride: int
    bottleneck: bool
    precision: Precision

    @nn.compact
    def __call__(self, x: Maps, train: bool) -> Maps:
        for i in range(self.depth):
            stride = 1 if i else self.stride
            x = Block(self.width, stride, self.bottleneck, self.precision, name=f"block{i}")(
                x, train
            )
        return x


class ResNet(Network):
    """A stem, and four stages of residual blocks."""

    def setup(self) -> None:
        super().setup()
        depths, bottleneck = LAYOUTS[self.architecture]
        self.stem = ConvNorm(self.width, 7, 2, self.precision)
        self.stages = [
            Stage(depth, self.width * 2**i, 2 if i else 1, bottleneck, self.precision)
            for i, depth in enumerate(depths)
        ]

    def stage(self, index: int, x: Maps, train: bool = False) -> Maps:
        if index == 0:
            x = stored(relu(self.stem(x, train)), self.precision)
            x = jax.lax.platform_dependent(x, cpu=_pool_by_pairs, default=_pool)
        return self.stages[index](x, train)


def _pool(x: Maps) -> Maps:
    return nn.max_pool(x, (3, 3), strides=(2, 2), padding=((1, 1), (1, 1)))


def _pool_by_pairs(x: Maps) -> Maps:
    """`_pool` of non-negative maps, in a form that is faster on a CPU."""
    batch, height, width, channels = x.shape
    x = jnp.pad(x, ((0, 0), (1, 1 + height % 2), (1, 1 + width % 2), (0, 0)))
    x = x.reshape(batch, x.shape[1] // 2, 2, x.shape[2] // 2, 2, channels)
    x = jnp.maximum(jnp.maximum(x[:, :-1, 0], x[:, :-1, 1]), x[:, 1:, 0])
    return jnp.maximum(jnp.maximum(x[:, :, :-1, 0], x[:, :, :-1, 1]), x[:, :, 1:, 0])
