"""Working through a batch a few rows at a time, to stay in cache and in memory."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_CACHED_PIXELS = 300**2


def on_cpu() -> bool:
    """Whether small chunks pay: a CPU wants its cache, and an accelerator wants large batches."""
    return jax.default_backend() == "cpu"


def cached_rows(images: Any) -> int:
    """How many of `images` to take through a network's first layers together."""
    batch, height, width, _ = images.shape
    return max(1, _CACHED_PIXELS // (height * width)) if on_cpu() else batch


def pad_rows(array: Any, multiple: int, axis: int = 0) -> Any:
    """Repeats the last row until `multiple` divides their number. NumPy arrays stay on the host."""
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, -array.shape[axis] % multiple)
    if not widths[axis][1]:
        return array
    return (np.pad if isinstance(array, np.ndarray) else jnp.pad)(array, widths, "edge")


def map_chunks(function: Callable[[Any], Any], rows: Any, limit: int) -> Any:
    """`function(rows)`, computed on at most `limit` rows at a time.

    The chunks are made equal by padding. A shorter last one, as in `jax.lax.map`, would compile
    `function` twice.
    """
    count = len(jax.tree.leaves(rows)[0])
    chunks = -(-count // limit)
    if chunks <= 1:
        return function(rows)
    stacked = jax.tree.map(lambda x: pad_rows(x, chunks).reshape(chunks, -1, *x.shape[1:]), rows)
    results = jax.lax.map(function, stacked)
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:count], results)
