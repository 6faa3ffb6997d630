"""Streaming files through a batched function, with exactly one result for each."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from rads_jax.data.images import ImageError, ImageFile, load_images
from rads_jax.models.classifier import Preprocessing


def map_images[F: ImageFile, T](
    function: Callable[[Sequence[F], np.ndarray], Iterable[T]],
    paths: Sequence[F],
    preprocessing: Preprocessing,
    batch_size: int,
    *,
    overlap: bool = False,
) -> Iterator[T | ImageError]:
    """In the order of `paths`, `function`'s result for each file, or why it could not be read.

    `function` gets up to `batch_size` readable files and their pixels. With `overlap` it gets the
    next batch before its results are read, so the devices work while the host deals with those.
    """

    def start(batch: Sequence[tuple[F, np.ndarray | ImageError]]) -> Iterator[T | ImageError]:
        good = [(path, pixels) for path, pixels in batch if isinstance(pixels, np.ndarray)]
        results = iter(
            function([p for p, _ in good], np.stack([x for _, x in good])) if good else ()
        )
        return (x if isinstance(x, ImageError) else next(results) for _, x in batch)

    loaded = zip(paths, load_images(paths, preprocessing, max(8, 2 * batch_size)), strict=True)
    started: Iterator[Any] = map(start, itertools.batched(loaded, batch_size, strict=False))
    if overlap:
        started = (this for this, _ in itertools.pairwise(itertools.chain(started, [None])))
    yield from itertools.chain.from_iterable(started)
