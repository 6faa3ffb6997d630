"""Listing the labelled images in a folder or in a prepared data set."""

import dataclasses
import logging
from pathlib import Path

from rads_jax.data.benchmarks import Benchmark
from rads_jax.data.examples import Example, in_order
from rads_jax.data.folders import find_images
from rads_jax.data.layouts import benchmark_places, own_places
from rads_jax.errors import UsageError
from rads_jax.runtime.files import PathLike

DATASET_INFO = "dataset_info.json"

_log = logging.getLogger(__name__)


def find_examples(
    root: PathLike, benchmark: Benchmark | None = None, layout: str = "auto"
) -> list[Example]:
    """Every labelled image under `root`, in a fixed order."""
    root = Path(root)
    if not root.is_dir():
        raise UsageError(
            f"{root} is not a folder. Give class folders, domains of class folders, or a data set; "
            "`rads data prepare` makes one from an archive."
        )
    if (root / DATASET_INFO).exists():
        return in_order(_prepared(root, benchmark, layout))
    listing = find_images(root)
    names = {path: path.relative_to(root) for path in listing.paths}
    folders = {name.parts[:-1] for name in names.values()}
    places = benchmark_places(folders, benchmark) if benchmark else own_places(folders, layout)
    if listing.skipped:
        _log.info("Files passed over for not having an image's name: %d.", listing.skipped)
    for folder in listing.folders_without_images():
        _log.warning("%s holds no images, and is passed over.", folder.relative_to(root))
    return in_order(
        Example(*places[name.parts[:-1]], name.as_posix(), path)
        for path, name in names.items()
        if name.parts[:-1] in places
    )


def _prepared(root: Path, benchmark: Benchmark | None, layout: str) -> list[Example]:
    from rads_jax.data.prepared import read_dataset  # Importing TFDS takes a second or two.

    examples = read_dataset(root)
    if layout == "classes" and len({example.domain for example in examples}) > 1:
        raise UsageError(
            f"{root} was prepared as domains of classes. Prepare it again with --layout classes."
        )
    if benchmark is None:
        return examples
    places = benchmark_places({(x.domain, x.label) for x in examples}, benchmark)
    return [
        dataclasses.replace(x, domain=place[0], label=place[1])
        for x in examples
        if (place := places.get((x.domain, x.label)))
    ]
