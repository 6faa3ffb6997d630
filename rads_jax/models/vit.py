"""The vision transformer of DINOv2 (Oquab et al. 2023), as four stages of three blocks.

Between stages the tokens are maps of one row, `[batch, 1, 1 + patches, width]`, with the class
token first. Whatever works on a ResNet's maps then works on these.
"""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from rads_jax.models.arrays import Maps
from rads_jax.models.convolution import Precision, exactness
from rads_jax.models.layers import Dense
from rads_jax.models.network import Network

PATCH, DEPTH, HEADS = 14, 3, 6

# Positions are stored for images of 518 pixels a side.
_GRID = 37
_EPSILON = 1e-6


class Patches(nn.Module):
    """Cuts images into tokens. Pixels past the last whole patch are dropped."""

    width: int
    precision: Precision

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        batch, rows, columns = len(x), x.shape[1] // PATCH, x.shape[2] // PATCH
        x = x[:, : rows * PATCH, : columns * PATCH].reshape(batch, rows, PATCH, columns, PATCH, 3)
        x = x.swapaxes(2, 3).reshape(batch, 1, rows * columns, -1)
        x = Dense(self.width, self.precision, name="embedding")(x)

        init = nn.initializers.normal(0.02)
        token = self.param("token", init, (self.width,), jnp.float32)
        stored = self.param("positions", init, (_GRID, _GRID, self.width), jnp.float32)
        positions = jnp.einsum(
            "ri,cj,ijw->rcw", _bicubic(rows), _bicubic(columns), stored, precision="highest"
        )
        x += positions.reshape(1, 1, -1, self.width)
        return jnp.concatenate([jnp.broadcast_to(token, (batch, 1, 1, self.width)), x], 2)


class Branch(nn.Module):
    """A residual branch with a learnt gain: attention, or else a two-layer perceptron."""

    attends: bool
    precision: Precision

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        width = x.shape[-1]
        y = nn.LayerNorm(_EPSILON, use_fast_variance=False, name="norm")(x)
        if self.attends:
            parts = (Dense(width, self.precision, name=n)(y) for n in ("query", "key", "value"))
            query, key, value = (part.reshape(len(x), -1, HEADS, width // HEADS) for part in parts)
            y = nn.dot_product_attention(query, key, value, precision=exactness(self.precision))
            y = y.reshape(x.shape)
        else:
            y = nn.gelu(Dense(4 * width, self.precision, name="hidden")(y), approximate=False)
        gain = self.param("gain", nn.initializers.ones, (width,), jnp.float32)
        return x + gain[None, None, None] * Dense(width, self.precision, name="out")(y)


class Blocks(nn.Module):
    """One stage. The last ends with a layer norm."""

    last: bool
    precision: Precision

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        for i in range(DEPTH):
            x = Branch(True, self.precision, name=f"attention{i}")(x)
            x = Branch(False, self.precision, name=f"perceptron{i}")(x)
        return nn.LayerNorm(_EPSILON, use_fast_variance=False, name="norm")(x) if self.last else x


class ViT(Network):
    """ViT-S/14. It has no batch norm, so training mode changes nothing."""

    architecture: str = "dinov2_s"
    width: int = 384

    min_size = PATCH

    def setup(self) -> None:
        super().setup()
        self.stem = Patches(self.width, self.precision)
        self.stages = [Blocks(index == 3, self.precision) for index in range(4)]

    def stage(self, index: int, x: Maps, train: bool = False) -> Maps:
        return self.stages[index](x if index else self.stem(x))

    def pool(self, x: Maps) -> Float[Array, "batch features"]:
        """The class token beside the mean of the patches, as DINOv2's own classifiers take them."""
        return jnp.concatenate([x[:, 0, 0], x[:, 0, 1:].mean(1)], -1)


def _bicubic(size: int) -> Float[np.ndarray, "size grid"]:
    """PyTorch's bicubic resizing as a matrix. `jax.image.resize` has another kernel and edge."""
    centres = (np.arange(size)[:, None] + 0.5) * _GRID / size - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    t, a = np.abs(centres - taps), -0.75
    weights = np.where(t <= 1, ((a + 2) * t - a - 3) * t**2 + 1, a * (((t - 5) * t + 8) * t - 4))
    return np.einsum("st,stg->sg", weights, np.eye(_GRID)[taps.clip(0, _GRID - 1)]).astype("f")
