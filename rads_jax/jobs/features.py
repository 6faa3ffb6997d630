"""Pooled features of image files, computed once over all devices, and kept if asked."""

import dataclasses
import functools
import io
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import jax
import numpy as np
from jax.sharding import Mesh
from PIL import Image

from rads_jax.data.folders import find_images
from rads_jax.data.images import ImageFile, Packed, check_readable, digest, require_images
from rads_jax.errors import RadsError, UsageError
from rads_jax.models.classifier import Classifier
from rads_jax.models.inputs import Images, check_images
from rads_jax.runtime import container
from rads_jax.runtime.files import PathLike
from rads_jax.runtime.model_files import pack_model
from rads_jax.runtime.parallel import batch_mesh, over_images, parallel, plain_batch_size, replicate
from rads_jax.runtime.progress import Progress, silent

type Pictures = PathLike | Iterable[PathLike] | Images

# Each view's central crop, and whether it is mirrored. The first is the one that is predicted on.
VIEWS = ((None, False), (0.875, True), (0.75, False), (None, True), (0.875, False), (0.75, True))
# Their features take 1.6 GB a view with ResNet-50.
MAX_IMAGES = 200_000
# Images whose features are saved together, and so the most work that a stop loses.
_PART = 1024


def distinct_files(images: Pictures, progress: Progress = silent) -> list[ImageFile]:
    """The files of a folder, a list or an array, each picture once, in an order of their bytes.

    So no name, and no folder that could be a label, has any effect on what is learnt from them.
    """
    files: Sequence[ImageFile]
    if isinstance(images, np.ndarray | jax.Array):
        check_images(images)
        files = [_as_file(f"images[{i}]", pixels) for i, pixels in enumerate(np.asarray(images))]
    elif isinstance(images, str | os.PathLike):
        files = find_images(images).paths
    else:
        files = list(map(_listed, images))
    check_count(len(files))
    check_readable(files, "Checking images", progress)
    return by_content(files)


def by_content(files: Iterable[ImageFile]) -> list[ImageFile]:
    """Without copies, and in an order that only their bytes decide."""
    return [file for _, file in sorted({digest(file): file for file in files}.items())]


def check_count(count: int) -> None:
    """Raises `UsageError` for no images, or more than can be held."""
    if not 0 < count <= MAX_IMAGES:
        raise UsageError(f"There are {count:,} images. Give from 1 to {MAX_IMAGES:,}.")


class FeatureStore:
    """Computes each image's features once for each backbone and view.

    Args:
        folder: Keeps them for other processes. They are as private as the images.
        progress: Told of each image that is computed.
    """

    def __init__(self, folder: Path | None = None, progress: Progress = silent) -> None:
        self._folder, self._progress = folder, progress
        self._digest = functools.cache(digest)
        self._shelves: dict[str, dict[str, np.ndarray]] = {}

    def __call__(self, model: Classifier, files: Sequence[ImageFile], views: int = 1) -> np.ndarray:
        """`[views, files, features]`, for the first of `VIEWS`."""
        backbone, names = model.backbone(), list(map(self._digest, files))
        identity = f"{pack_model(backbone).checksum()[:16]}-{backbone.network.precision}"
        shelves = []
        for view in range(views):
            shelf = self._shelf(f"{identity}-{view}")
            missing = {n: file for n, file in zip(names, files, strict=True) if n not in shelf}
            task = f"Features, view {view + 1} of {views}"
            rows = _encode(backbone, list(missing.values()), view, task, self._progress)
            for part in itertools.batched(zip(missing, rows, strict=True), _PART, strict=False):
                self._add(f"{identity}-{view}", dict(part))
            shelves.append(shelf)
        return np.array([[shelf[name] for name in names] for shelf in shelves])

    def _shelf(self, key: str) -> dict[str, np.ndarray]:
        if key not in self._shelves:
            parts = sorted(self._folder.glob(f"{key}-*")) if self._folder else []
            self._shelves[key] = {
                name: row
                for part in map(container.read, parts)
                for name, row in zip(part.header["images"], part.arrays["features"], strict=True)
            }
        return self._shelves[key]

    def _add(self, key: str, rows: dict[str, np.ndarray]) -> None:
        self._shelves[key].update(rows)
        if self._folder:
            features = np.stack(list(rows.values()))
            part = container.Container({"images": list(rows)}, {"features": features})
            container.write(self._folder / f"{key}-{part.checksum()[:16]}.safetensors", part)


def _encode(
    backbone: Classifier, files: Sequence[ImageFile], view: int, task: str, progress: Progress
) -> Iterator[np.ndarray]:
    (crop, mirrored), size = VIEWS[view], plain_batch_size()
    backbone = replicate(backbone, batch_mesh(size))

    def on_device(images: Images, mesh: Mesh | None = None) -> jax.Array:
        return over_images(Classifier.features, backbone, images, mesh)

    spread, done = parallel(on_device, size), 0
    pictures = require_images(files, dataclasses.replace(backbone.preprocessing, crop=crop))
    for batch in itertools.batched(pictures, 4 * size, strict=False):
        features = np.asarray(spread(np.stack(batch)[:, :, :: -1 if mirrored else 1]))
        if not (finite := np.isfinite(features).all(-1)).all():
            file = files[done + int(finite.argmin())]
            raise RadsError(f"The backbone's output for {file} is not finite.")
        yield from features
        progress(task, done := done + len(batch), len(files))


def _listed(file: object) -> ImageFile:
    if not isinstance(file, str | os.PathLike | Packed):
        raise UsageError("A list of images must hold paths. Stack arrays into one.")
    return file if isinstance(file, Packed) else Path(file)


def _as_file(name: str, pixels: np.ndarray) -> Packed:
    def read_bytes() -> bytes:
        whole = pixels if pixels.dtype == np.uint8 else np.rint(255 * pixels.astype("f").clip(0, 1))
        Image.fromarray(whole.astype(np.uint8)).save(buffer := io.BytesIO(), "PPM")
        return buffer.getvalue()

    return Packed(name, read_bytes)
