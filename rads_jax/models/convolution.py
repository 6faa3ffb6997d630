"""One convolution, lowered to whatever is fastest on the device that runs it.

Accelerators get XLA's own convolution. On a CPU, XLA has bfloat16 kernels for matrix products
alone, so bfloat16 convolutions become products. Inputs and results are float32 either way.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Precision = Literal["float32", "bfloat16"]
type Maps = Float[Array, "batch height width channels"]
type Kernel = Float[Array, "size size inputs outputs"]

# With fewer channels or positions, rearranging the input costs more than bfloat16 saves.
_PRODUCT_CHANNELS, _WINOGRAD_POSITIONS = 64, 49
# XLA's CPU kernel works across output channels, and leaves most lanes idle for an RGB image.
_FEW_OUTPUTS = 4


def matmul(x: Float[Array, "*b i"], w: Float[Array, "i o"], precision: Precision) -> Array:
    """`x @ w` with operands rounded to `precision` and sums kept in float32."""
    rows = x.reshape(-1, x.shape[-1])
    product = jnp.dot(rows, w, precision="highest") if precision == "float32" else _rounded(rows, w)
    return product.reshape(*x.shape[:-1], w.shape[-1])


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
    native = functools.partial(_native, stride=stride, padding=padding)
    on_cpu: Callable[[Maps, Kernel], Maps] = functools.partial(native, precision="float32")
    if kernel.shape[0] == 1:
        # On the CPU alone: XLA's GPU compiler aborts on a float32 product of a strided slice.
        on_cpu = functools.partial(_pointwise, stride=stride, precision=precision)
    elif stride == 1 and kernel.shape[0] == 3:
        # Not by batch size, which would round an image differently alone and in company.
        large = x.shape[1] * x.shape[2] >= _WINOGRAD_POSITIONS
        worthwhile = large and min(kernel.shape[2:]) >= _PRODUCT_CHANNELS
        if kernel.shape[3] <= _FEW_OUTPUTS:
            on_cpu = functools.partial(_shift_and_add, padding=padding)
            if precision == "float32":  # An accelerator's own kernel is as slow at this.
                return on_cpu(x, kernel)
        elif precision == "bfloat16" and worthwhile:
            on_cpu = functools.partial(_winograd, padding=padding)
        elif padding == 0:
            on_cpu = _pad_and_crop
    elif precision == "bfloat16" and kernel.shape[2] >= _PRODUCT_CHANNELS:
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


def _native(x: Maps, kernel: Kernel, stride: int, padding: int, precision: Precision) -> Maps:
    return jax.lax.conv_general_dilated(
        x.astype(precision),
        kernel.astype(precision),
        window_strides=(stride, stride),
        padding=[(padding, padding)] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        precision=exactness(precision),
    ).astype(jnp.float32)


def _pointwise(x: Maps, kernel: Kernel, stride: int, precision: Precision) -> Maps:
    return matmul(x[:, ::stride, ::stride], kernel[0, 0], precision)


def _pad_and_crop(x: Maps, kernel: Kernel) -> Maps:
    """An unpadded 3x3 convolution. XLA's CPU kernel is twice as fast when it pads."""
    return _native(x, kernel, 1, 1, "float32")[:, 1:-1, 1:-1]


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


def _shift_and_add(x: Maps, kernel: Kernel, padding: int) -> Maps:
    """A 3x3 convolution as one product for all nine taps, whose planes are shifted and added."""
    height, width = x.shape[1] + 2 * padding - 2, x.shape[2] + 2 * padding - 2
    taps = kernel.swapaxes(2, 3).reshape(-1, x.shape[3])
    planes = jnp.einsum("tc,nc->tn", taps, x.reshape(-1, x.shape[3]), precision="highest")
    planes = planes.reshape(3, 3, -1, *x.shape[:3])
    planes = jnp.pad(planes, [(0, 0)] * 4 + [(padding, padding)] * 2)
    shifted = [planes[i, j, ..., i : i + height, j : j + width] for i in range(3) for j in range(3)]
    # The barrier keeps the sum planar, where it vectorises.
    return jax.lax.optimization_barrier(functools.reduce(jnp.add, shifted)).transpose(1, 2, 3, 0)


# The three one-dimensional transforms of Winograd's F(2, 3).
def _spread_kernel(g: Sequence[Array]) -> list[Array]:
    return [g[0], (g[0] + g[1] + g[2]) / 2, (g[0] - g[1] + g[2]) / 2, g[2]]


def _spread_tile(d: Sequence[Array]) -> list[Array]:
    return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]]


def _collect(m: Sequence[Array]) -> list[Array]:
    return [m[0] + m[1] + m[2], m[1] - m[2] - m[3]]


def _both_axes(
    transform: Callable[[Sequence[Array]], list[Array]], grid: list[list[Array]]
) -> list[list[Array]]:
    columns = [transform(column) for column in zip(*grid, strict=True)]
    return [transform(row) for row in zip(*columns, strict=True)]


def _tiled_products(x: Maps, kernel: Kernel, padding: int) -> Maps:
    """A 3x3 convolution as 16 products per 2x2 outputs, not 36 (Lavin and Gray 2016)."""
    batch, height, width, channels = x.shape
    out_height, out_width = height + 2 * padding - 2, width + 2 * padding - 2
    rows, columns = -(-out_height // 2), -(-out_width // 2)
    pads = (0, 0), (padding, padding + height % 2), (padding, padding + width % 2), (0, 0)
    # Without the barrier XLA recomputes the padding and the layer before it in all 16 readers.
    padded = jax.lax.optimization_barrier(jnp.pad(x, pads))
    pairs = padded.reshape(batch, rows + 1, 2, columns + 1, 2, channels)
    tiles = [
        [
            pairs[:, i // 2 : i // 2 + rows, i % 2, j // 2 : j // 2 + columns, j % 2]
            for j in range(4)
        ]
        for i in range(4)
    ]
    tiles = _both_axes(_spread_tile, tiles)
    taps = _both_axes(_spread_kernel, [[kernel[i, j] for j in range(3)] for i in range(3)])
    products = [[matmul(tiles[i][j], taps[i][j], "bfloat16") for j in range(4)] for i in range(4)]
    outputs = jnp.stack([jnp.concatenate(row, -1) for row in _both_axes(_collect, products)], 2)
    return outputs.reshape(batch, 2 * rows, 2 * columns, -1)[:, :out_height, :out_width]


_winograd = jax.custom_vjp(_tiled_products, nondiff_argnums=(2,))


def _winograd_forward(x: Maps, kernel: Kernel, padding: int) -> tuple[Maps, tuple[Maps, Kernel]]:
    return _winograd(x, kernel, padding), (x, kernel)


def _winograd_backward(padding: int, saved: tuple[Maps, Kernel], g: Maps) -> tuple[Maps, Kernel]:
    # The input's gradient is itself a convolution. Derived automatically, it would scatter tiles.
    x, kernel = saved
    _, pull_back = jax.vjp(lambda k: _tiled_products(x, k, padding), kernel)
    flipped = jax.lax.optimization_barrier(kernel[::-1, ::-1].swapaxes(2, 3))
    return _winograd(g, flipped, 2 - padding), pull_back(g)[0]


_winograd.defvjp(_winograd_forward, _winograd_backward)
