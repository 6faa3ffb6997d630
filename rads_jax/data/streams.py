"""Cutting a grain data set into batches, of which each process reads only its own rows."""

import os
import sys
from collections.abc import Iterator
from typing import Any

import grain
import jax

_THREADS = min(32, os.process_cpu_count() or 1)


def own_batches(rows: grain.MapDataset, start: int, size: int) -> Iterator[Any]:
    """This process's share of each batch of `size`, from batch `start` on.

    Shares are consecutive, so together they are the very batch that a lone process would read.
    `size` must divide among the processes, and the length of a finite `rows` by `size`.
    """
    share = size // jax.process_count()
    first = jax.process_index() * share
    batches = min(len(rows), sys.maxsize // 2) // size

    def row(index: int) -> Any:
        batch, place = divmod(index, share)
        return rows[batch * size + first + place]

    own = grain.MapDataset.range(start * share, batches * share).map(row)
    options = grain.ReadOptions(num_threads=_THREADS, prefetch_buffer_size=2 * share + _THREADS)
    return iter(own.to_iter_dataset(options).batch(share))
