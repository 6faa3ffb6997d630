"""A 3x3 convolution as 36 products for each 4x4 outputs, not 144 (Lavin and Gray 2016).

It is float32 throughout, because the transforms would magnify bfloat16's rounding tenfold.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float

from rads_jax.models.arrays import Kernel, Maps

type Size = tuple[int, ...]
type Tiles = Float[Array, "36 batch rows columns channels"]

_STEP, _SPAN = 4, 6


def _powers(count: int) -> np.ndarray:
    """Evaluates a polynomial of `count` terms at five points that round well, and at infinity."""
    return np.vstack([np.vander([0, 1, -1, 0.5, -2], count, increasing=True), np.eye(count)[-1]])


_FROM_INPUTS, _FROM_OUTPUTS = np.linalg.inv(_powers(_SPAN)).T, _powers(_STEP)
_FROM_KERNEL = np.kron(_powers(3), _powers(3)).astype(np.float32)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def winograd(x: Maps, kernel: Kernel, padding: int) -> Maps:
    """Cross-correlates `x`, padded with up to two zeros on every side, with a 3x3 kernel."""
    size = _grown(x, padding)
    # Without the barrier, XLA transforms every layer's kernel first, and holds them all.
    tiles, kernel = jax.lax.optimization_barrier((_tiles(x, _FROM_INPUTS, padding, size), kernel))
    return _outputs(tiles, kernel, size)


@functools.partial(winograd.defjvp, symbolic_zeros=True)
def _tangent(
    padding: int, primals: tuple[Maps, Kernel], tangents: tuple[Maps, Kernel]
) -> tuple[Maps, Maps]:
    """The transpose of the gradients, so that `grad`, which transposes it again, runs those.

    Derived automatically they scatter and reduce, at half the speed. `custom_vjp` forbids `jvp`.
    """
    (x, kernel), result = primals, winograd(*primals, padding)
    terms = [
        jax.linear_transpose(functools.partial(gradient, other, padding=padding), result)(change)[0]
        for gradient, other, change in zip(
            (_input_gradient, _kernel_gradient), (kernel, x), tangents, strict=True
        )
        if not isinstance(change, SymbolicZero)
    ]
    return result, functools.reduce(jnp.add, terms)


def _input_gradient(kernel: Kernel, g: Maps, padding: int) -> Maps:
    flipped = jax.lax.optimization_barrier(kernel[::-1, ::-1].swapaxes(2, 3))
    size = _grown(g, 2 - padding)
    return _outputs(_tiles(g, _FROM_INPUTS, 2 - padding, size), flipped, size)


def _kernel_gradient(x: Maps, g: Maps, padding: int) -> Kernel:
    inputs = _flat(_tiles(x, _FROM_INPUTS, padding, g.shape[1:3]))
    outputs = _flat(_tiles(g, _FROM_OUTPUTS, 0, g.shape[1:3]))
    taps = jnp.einsum("tni,tno->tio", inputs, outputs)
    return (_FROM_KERNEL.T @ taps.reshape(len(taps), -1)).reshape(3, 3, *taps.shape[1:])


def _grown(x: Maps, padding: int) -> Size:
    return tuple(side + 2 * padding - 2 for side in x.shape[1:3])


def _tiles(x: Maps, transform: np.ndarray, padding: int, size: Size) -> Tiles:
    """Transforms a window at every fourth position, for outputs of `size`."""
    rows, columns, window = -(-size[0] // _STEP), -(-size[1] // _STEP), transform.shape[1]
    spare = (window - 1) // _STEP  # A block more, where windows overlap.
    ends = _STEP * (np.array([rows, columns]) + spare) - x.shape[1:3] - padding
    # Without the barriers, XLA computes what comes before again for every reader.
    x = jnp.pad(x, ((0, 0), (padding, ends[0]), (padding, ends[1]), (0, 0)))
    x = jax.lax.optimization_barrier(x).reshape(len(x), rows + spare, _STEP, -1, _STEP, x.shape[3])
    places = [divmod(i, _STEP) for i in range(window)]
    x = _mix(transform, [x[:, :, :, block : block + columns, i] for block, i in places])
    x = jax.lax.optimization_barrier(x)
    x = _mix(transform, [x[:, :, block : block + rows, i] for block, i in places])
    return x.reshape(-1, *x.shape[2:])


def _outputs(tiles: Tiles, kernel: Kernel, size: Size) -> Maps:
    taps = (_FROM_KERNEL @ kernel.reshape(9, -1)).reshape(-1, *kernel.shape[2:])
    products = (_flat(tiles) @ taps).reshape(_SPAN, _SPAN, *tiles.shape[1:4], -1)
    x = jax.lax.optimization_barrier(_mix(_FROM_OUTPUTS.T, jnp.unstack(products, axis=1), 4))
    x = _mix(_FROM_OUTPUTS.T, jnp.unstack(x), 2)
    return x.reshape(len(x), _STEP * x.shape[1], -1, kernel.shape[3])[:, : size[0], : size[1]]


def _mix(matrix: np.ndarray, parts: Sequence[Array], axis: int = 0) -> Array:
    """`matrix @ parts`, along a new `axis`. As sums, it fuses with the slicing into one loop."""
    shape = [-1 if i == axis else 1 for i in range(parts[0].ndim + 1)]
    terms = [
        column.reshape(shape) * jnp.expand_dims(part, axis)
        for column, part in zip(matrix.T.astype(np.float32), parts, strict=True)
    ]
    return functools.reduce(jnp.add, terms)


def _flat(tiles: Tiles) -> Float[Array, "36 tiles channels"]:
    return tiles.reshape(len(tiles), -1, tiles.shape[-1])
