"""A small decoder that draws only the change of style, and adds it to the image.

Huang's decoder rebuilds the picture from relu4_1, where the detail that a classifier needs is
gone. This one keeps the picture. At each encoder level it reads what AdaIN would add there,

    AdaIN(f, s) - f = whitened * (std_s - std_f) + (mean_s - mean_f),

and draws one band of a Laplacian pyramid. All upsampling is bilinear, so no checkerboard forms.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from rads_jax.models.arrays import Maps
from rads_jax.models.convolution import Precision, matmul
from rads_jax.models.layers import Conv, fit, relu

type Rows = Float[Array, "batch channels"]

# Typical deviations of the pixels and of VGG-16's levels, which bring every input near 1.
_SCALES = (0.2, 0.6, 2.5, 3.0, 3.0)
# Keeps the optimiser's first steps small beside the image's range.
_BAND_GAIN = 0.05
_NEIGHBOURS = (slice(None, -2), slice(2, None))
_ZEROS = nn.initializers.zeros


class Level(NamedTuple):
    """One encoder level: whitened maps, their own statistics, and the ones that they should get."""

    whitened: Maps
    mean: Rows
    std: Rows
    new_mean: Rows
    new_std: Rows


class CompactDecoder(nn.Module):
    """Restyles images, given the pixels and relu1_1 to relu4_1 as five `Level`s.

    Attributes:
        widths: Channels at full, half, quarter and eighth size.
        depth: Residual 3x3 convolutions at each size below the full one.
        code_size: The width of a summary of the whole change of style, which steers every level.
            With 0 there is none.
    """

    widths: tuple[int, ...] = (16, 32, 64, 96)
    depth: int = 1
    code_size: int = 128
    precision: Precision = "float32"

    @nn.compact
    def __call__(
        self, images: Maps, levels: Sequence[Level], strength: float | Array = 1.0
    ) -> Maps:
        levels = [
            Level(level.whitened, *(statistic / scale for statistic in level[1:]))
            for level, scale in zip(levels, _SCALES, strict=True)
        ]
        code = _Code(self.code_size, name="code")(levels) if self.code_size else None
        hidden, bands = None, []
        for i in range(len(self.widths), 0, -1):
            depth = self.depth if i > 1 else 0
            band = _Band(self.widths[i - 1], depth, self.precision, name=f"band{i}")
            hidden, drawn = band(levels[i], code, hidden)
            bands.append(drawn)
        change = functools.reduce(lambda coarse, fine: fine + _enlarge(coarse, like=fine), bands)
        return images + strength * (change + _Recolour(name="recolour")(levels[0], code))


class _Code(nn.Module):
    """Summarises how the two styles differ."""

    size: int

    @nn.compact
    def __call__(self, levels: Sequence[Level]) -> Rows:
        parts = []
        for i, level in enumerate(levels):
            ratio = jnp.log((level.new_std + 0.1) / (level.std + 0.1))
            inputs = [ratio, level.new_mean - level.mean]
            if i == 0:
                inputs += [level.mean - 0.5 / _SCALES[0], level.std]  # How near clipping is.
            parts.append(_dense(self.size // 3, f"level{i}")(jnp.concatenate(inputs, -1)))
        return nn.gelu(_dense(self.size, "mix")(nn.gelu(jnp.concatenate(parts, -1))))


class _Band(nn.Module):
    """One level's hidden maps, and the RGB change drawn from them."""

    width: int
    depth: int
    precision: Precision

    @nn.compact
    def __call__(self, level: Level, code: Rows | None, coarser: Maps | None) -> tuple[Maps, Maps]:
        def projection(name: str) -> Array:
            shape = (1, level.std.shape[-1], self.width)
            return self.param(name, nn.initializers.lecun_normal(), shape, jnp.float32)

        # AdaIN is affine, so it folds into a 1x1 kernel and the restyled maps are never built.
        kernel = (level.new_std - level.std)[..., None] * projection("spread")
        bias = 0.3 * ((level.new_mean - level.mean)[..., None] * projection("shift")).sum(1)
        gain = jnp.ones_like(bias)
        if code is not None:
            mix, offset, boost = jnp.split(_dense(3 * self.width, "steer", _ZEROS)(code), 3, -1)
            kernel += level.std[..., None] * projection("content") * mix[:, None]
            bias, gain = bias + offset, gain + boost

        x = jax.vmap(matmul, (0, 0, None))(level.whitened, kernel, self.precision)
        x += bias[:, None, None]
        if coarser is not None:
            below = Conv(self.width, 1, use_bias=False, precision=self.precision, name="up")
            x += 0.7 * _enlarge(below(coarser), like=x)
        for i in range(self.depth):
            conv = Conv(self.width, precision=self.precision, name=f"conv{i}")
            x += 0.5 * conv(relu(x))

        # Half the channels stay linear: sharpening and blurring need both signs.
        slopes = (jnp.arange(self.width) < self.width // 2).astype(x.dtype).reshape(1, 1, 1, -1)
        active = jnp.where(x > 0, x, x * slopes) * gain[:, None, None]
        draw = Conv(3, use_bias=False, kernel_init=_ZEROS, name="draw")
        return x, _BAND_GAIN * draw(active)


class _Recolour(nn.Module):
    """An affine change of colour. It starts as matching the means and half the deviations."""

    @nn.compact
    def __call__(self, pixels: Level, code: Rows | None) -> Maps:
        spread = self.param("spread", lambda _: jnp.eye(3)[None] / 2)
        shift = self.param("shift", lambda _: jnp.eye(3)[None])
        kernel = (pixels.new_std - pixels.std)[..., None] * spread
        bias = ((pixels.new_mean - pixels.mean)[..., None] * shift).sum(1)
        if code is not None:
            learnt = 0.25 * _dense(12, "steer", _ZEROS)(code).reshape(-1, 4, 3)
            kernel, bias = kernel + pixels.std[..., None] * learnt[:, :3], bias + learnt[:, 3]
        mixed = sum(pixels.whitened[..., c, None] * kernel[:, None, None, c] for c in range(3))
        return _SCALES[0] * (mixed + bias[:, None, None])


def _dense(features: int, name: str, init: nn.initializers.Initializer | None = None) -> nn.Dense:
    init = init or nn.initializers.lecun_normal()
    return nn.Dense(features, kernel_init=init, precision="highest", name=name)


def _enlarge(x: Maps, like: Maps) -> Maps:
    """Bilinear upsampling by two, without the dense products of `jax.image.resize`."""
    batch, height, width, channels = x.shape
    x = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)), "edge")
    x = jnp.concatenate([3 * x[:, :, 1:-1] + x[:, :, side] for side in _NEIGHBOURS], 3)
    x = jnp.stack([3 * x[:, 1:-1] + x[:, side] for side in _NEIGHBOURS], 2)
    return fit(x.reshape(batch, 2 * height, 2 * width, channels) / 16, *like.shape[1:3])
