"""One convolution, lowered to whatever is fastest on the device that runs it.

Accelerators get XLA's own convolution. On a CPU, XLA is fastest at matrix products, and has
bfloat16 kernels for those alone, so most convolutions become products. Inputs and results are
float32 either way.
"""

import functools
from collections.abc import Callable
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from rads_jax.models.arrays import Kernel, Maps
from rads_jax.models.winograd import winograd

Precision = Literal["float32", "bfloat16"]
type Pair = tuple[int, int]

# With fewer channels or positions, rearranging the input costs more than it saves.
_PATCH_CHANNELS, _WINOGRAD_CHANNELS, _WINOGRAD_POSITIONS = 64, 32, 49
# XLA's kernels work across output channels, and leave most lanes idle for an RGB image.
_FEW_OUTPUTS, _BLOCK = 4, (2, 4)


def matmul(x: Float[Array, "*b i"], w: Float[Array, "i o"], precision: Precision) -> Array:
    """`x @ w` with operands rounded to `precision` and sums kept in float32."""
    rows, w = _varying_alike(x.reshape(-1, x.shape[-1]), w)
    product = jnp.dot(rows, w, precision="highest") if precision == "float32" else _rounded(rows, w)
    return product.reshape(*x.shape[:-1], w.shape[-1])


def _varying_alike(*arrays: Array) -> list[Array]:
    """Under `shard_map`, a gradient written by hand needs operands that vary over the same axes."""
    each = [jax.typeof(x).manual_axis_type.varying for x in arrays]
    lacking = [tuple(frozenset().union(*each) - own) for own in each]
    return [jax.lax.pcast(x, axes, to="varying") for x, axes in zip(arrays, lacking, strict=True)]


def _contract(a: Array, b: Array, axes: tuple[int, int]) -> Array:
    a, b, summed = a.astype("bfloat16"), b.astype("bfloat16"), ((axes[0],), (axes[1],))
    return jax.lax.dot_general(a, b, (summed, ((), ())), preferred_element_type="float32")


# Derived automatically, the products of the gradient would be float32.
@jax.custom_vjp
def _rounded(x: Array, w: Array) -> Array:
    return _contract(x, w, (1, 0))


def _rounded_backward(saved: tuple[Array, Array], g: Array) -> tuple[Array, Array]:
    x, w = saved
    # A CPU copies the left operand to transpose it, so that should be the narrower one.
    if x.shape[1] <= g.shape[1]:
        return _contract(g, w, (1, 1)), _contract(x, g, (0, 0))
    return _contract(g, w, (1, 1)), jax.lax.optimization_barrier(_contract(g, x, (0, 0))).T


_rounded.defvjp(lambda x, w: (_rounded(x, w), (x, w)), _rounded_backward)


# Layers of one shape are traced once. Unless inlined, their gradients miss the fast CPU kernels.
@jax.jit(static_argnums=(2, 3, 4), inline=True)
def convolve(x: Maps, kernel: Kernel, stride: int, padding: int, precision: Precision) -> Maps:
    """Cross-correlates `x`, padded with `padding` zeros on every side, with a square kernel."""
    x, kernel = _varying_alike(x, kernel)
    size, _, inputs, outputs = kernel.shape
    if (size, stride) == (3, 1) and outputs <= _FEW_OUTPUTS:
        return _in_blocks(x, kernel, padding, precision)
    native = functools.partial(_native, strides=(stride, stride), pads=[(padding, padding)] * 2)
    on_cpu: Callable[[Maps, Kernel], Maps] = functools.partial(native, precision="float32")
    if size == 1:
        # On the CPU alone: XLA's GPU compiler aborts on a float32 product of a strided slice.
        on_cpu = functools.partial(_pointwise, stride=stride, precision=precision)
    elif (size, stride) == (3, 1):
        # Not by batch size, which would round an image differently alone and in company.
        large = x.shape[1] * x.shape[2] >= _WINOGRAD_POSITIONS
        if large and min(inputs, outputs) >= _WINOGRAD_CHANNELS:
            on_cpu = functools.partial(winograd, padding=padding)
        elif padding == 0:
            on_cpu = _pad_and_crop
    elif precision == "bfloat16" and inputs >= _PATCH_CHANNELS:
        on_cpu = functools.partial(_patches, stride=stride, padding=padding)
    return jax.lax.platform_dependent(
        x, kernel, cpu=on_cpu, default=functools.partial(native, precision=precision)
    )


def stored(x: Maps, precision: Precision) -> Maps:
    """`x`, kept in `precision` on an accelerator, where a residual network waits for memory."""
    if precision == "float32":
        return x
    return jax.lax.platform_dependent(
        x,
        cpu=lambda x: x,
        default=lambda x: jax.lax.optimization_barrier(x.astype(precision)).astype(x.dtype),
    )


def exactness(precision: Precision) -> jax.lax.Precision:
    """Accelerators round float32 operands unless told not to."""
    return jax.lax.Precision.HIGHEST if precision == "float32" else jax.lax.Precision.DEFAULT


def _native(x: Maps, kernel: Kernel, strides: Pair, pads: list[Pair], precision: Precision) -> Maps:
    return jax.lax.conv_general_dilated(
        x.astype(precision),
        kernel.astype(precision),
        window_strides=strides,
        padding=pads,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        precision=exactness(precision),
    ).astype(jnp.float32)


def _pointwise(x: Maps, kernel: Kernel, stride: int, precision: Precision) -> Maps:
    return matmul(x[:, ::stride, ::stride], kernel[0, 0], precision)


def _pad_and_crop(x: Maps, kernel: Kernel) -> Maps:
    """An unpadded 3x3 convolution. XLA's CPU kernel is twice as fast when it pads."""
    return _native(x, kernel, (1, 1), [(1, 1)] * 2, "float32")[:, 1:-1, 1:-1]


def _patches(x: Maps, kernel: Kernel, stride: int, padding: int) -> Maps:
    """A convolution as one bfloat16 product over every position's gathered window."""
    size = len(kernel)
    x = jnp.pad(x, ((0, 0), (padding, padding), (padding, padding), (0, 0)))
    x = jax.lax.optimization_barrier(x)
    height, width = x.shape[1] - size + 1, x.shape[2] - size + 1
    taps = [
        x[:, i : i + height : stride, j : j + width : stride] for i, j in np.ndindex(size, size)
    ]
    return matmul(jnp.concatenate(taps, -1), kernel.reshape(-1, kernel.shape[3]), "bfloat16")


def _in_blocks(x: Maps, kernel: Kernel, padding: int, precision: Precision) -> Maps:
    """A 3x3 convolution whose output channels are those of a whole block of pixels."""
    (rows, columns), (height, width) = _BLOCK, (side + 2 * padding - 2 for side in x.shape[1:3])
    shifted = [
        jnp.pad(kernel, ((i, rows - 1 - i), (j, columns - 1 - j), (0, 0), (0, 0)))
        for i, j in np.ndindex(_BLOCK)
    ]
    pads = [(padding, padding + -height % rows), (padding, padding + -width % columns)]
    blocks = _native(x, jnp.concatenate(shifted, -1), _BLOCK, pads, precision)
    pixels = blocks.reshape(*blocks.shape[:3], rows, -1).swapaxes(2, 3)
    return pixels.reshape(len(x), rows * blocks.shape[1], -1, kernel.shape[3])[:, :height, :width]
