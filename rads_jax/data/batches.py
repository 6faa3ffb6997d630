"""Streaming files through a batched function, with exactly one result for each."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from rads_jax.data.images import ImageError, ImageFile, load_images
from rads_jax.models.classifier import Preprocessing


def map_images[F: ImageFile, T](
    function: Callable[[Sequence[F], np.ndarray], Iterable[T]],
    paths: Sequence[F],
    preprocessing: Preprocessing,
    batch_size: int,
) -> Iterator[T | ImageError]:
    """In the order of `paths`, `function`'s result for each file, or why it could not be read.

    `function` gets up to `batch_size` readable files and their pixels.
    """
    loaded = zip(paths, load_images(paths, preprocessing, max(8, 2 * batch_size)), strict=True)
    for batch in itertools.batched(loaded, batch_size, strict=False):
        good = [(path, pixels) for path, pixels in batch if isinstance(pixels, np.ndarray)]
        results = iter(
            function([p for p, _ in good], np.stack([x for _, x in good])) if good else ()
        )
        for _, pixels in batch:
            yield pixels if isinstance(pixels, ImageError) else next(results)
