"""The layers that every network shares, with PyTorch's padding so that its weights carry over."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array

from rads_jax.models.arrays import Maps
from rads_jax.models.convolution import Precision, convolve, matmul

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Conv(nn.Module):
    """A square convolution, padded equally on all sides with zeros or by reflection."""

    features: int
    size: int = 3
    stride: int = 1
    reflect: bool = False
    use_bias: bool = True
    precision: Precision = "float32"
    kernel_init: nn.initializers.Initializer = nn.initializers.he_normal()

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", self.kernel_init, shape, jnp.float32)
        padding = self.size // 2
        if self.reflect:
            x = jnp.pad(x, ((0, 0), (padding, padding), (padding, padding), (0, 0)), "reflect")
            padding = 0
        x = convolve(x, kernel, self.stride, padding, self.precision)
        if self.use_bias:
            bias = self.param("bias", nn.initializers.zeros, (self.features,), jnp.float32)
            x += bias[None, None, None]
        return x


class Dense(nn.Module):
    """`nn.Dense`, with its product in our precision."""

    features: int
    precision: Precision = "float32"

    @nn.compact
    def __call__(self, x: Array) -> Array:
        shape = (x.shape[-1], self.features)
        kernel = self.param("kernel", nn.initializers.lecun_normal(), shape, jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, (self.features,), jnp.float32)
        return matmul(x, kernel, self.precision) + jnp.expand_dims(bias, range(x.ndim - 1))


def relu(x: Maps) -> Maps:
    """`max(x, 0)` that keeps NaN. XLA's fused maximum on a CPU drops it, which hides a fault."""
    return (x + jnp.abs(x)) / 2


def standardize(images: Maps, mean: tuple[float, ...], std: tuple[float, ...]) -> Maps:
    """`(images - mean) / std`, channel by channel."""
    offset, scale = (jnp.array(v, jnp.float32).reshape(1, 1, 1, -1) for v in (mean, std))
    return (images - offset) / scale


def halve(x: Maps, *, ceil: bool = False) -> Maps:
    """2x2 max pooling. An odd last row or column is dropped, or with `ceil` pooled alone."""
    batch, height, width, channels = x.shape
    if ceil:
        x = jnp.pad(x, ((0, 0), (0, height % 2), (0, width % 2), (0, 0)), constant_values=-jnp.inf)
    rows, columns = x.shape[1] // 2, x.shape[2] // 2
    x = x[:, : 2 * rows, : 2 * columns].reshape(batch, rows, 2, columns, 2, channels)
    # As a reduction, a CPU would make a copy for each step of the layer before.
    x = jnp.maximum(x[:, :, 0], x[:, :, 1])
    return jnp.maximum(x[:, :, :, 0], x[:, :, :, 1])


def double(x: Maps) -> Maps:
    """Nearest-neighbour upsampling by two."""
    return x.repeat(2, axis=1).repeat(2, axis=2)


def fit(x: Maps, height: int, width: int) -> Maps:
    """Trims or extends the far edges, where pooling an odd size gained or lost a position."""
    x = x[:, :height, :width]
    return jnp.pad(x, ((0, 0), (0, height - x.shape[1]), (0, width - x.shape[2]), (0, 0)), "edge")
