"""Batches of labelled images, for training and for scoring."""

from collections.abc import Iterator, Sequence

import grain
import numpy as np

from rads_jax.data.augment import Augmentation
from rads_jax.data.examples import Example, by_domain, name_key
from rads_jax.data.images import ImageFile, load_image, open_picture
from rads_jax.data.streams import own_batches
from rads_jax.models.classifier import Preprocessing

type Rows = dict[str, np.ndarray]


def training_batches(
    examples: Sequence[Example],
    class_names: Sequence[str],
    start: int,
    batch_size: int,
    *,
    size: int,
    augmentation: Augmentation,
    seed: int,
) -> Iterator[Rows]:
    """This process's rows of endless batches of `images`, `labels` and `domains`.

    The domains take turns, each going through its own images in a new order every time. A batch
    depends on its index and the seed, and not on where the run began.
    """
    labels, domains = _indices(class_names), by_domain(examples)
    numbers = {domain: np.int32(index) for index, domain in enumerate(domains)}

    def prepare(example: Example, rng: np.random.Generator) -> dict[str, np.ndarray | np.int32]:
        return {
            "images": augmentation(open_picture(example.file, size), size, rng),
            "labels": labels[name_key(example.label)],
            "domains": numbers[example.domain],
        }

    seeds = np.random.SeedSequence(seed).generate_state(len(domains) + 1).tolist()
    streams = [
        grain.MapDataset.source(members).shuffle(seeds.pop()).repeat()
        for members in domains.values()
    ]
    rows = grain.MapDataset.mix(streams).random_map(prepare, seed=seeds.pop())
    return own_batches(rows, start, batch_size)


def drawn_batches(
    files: Sequence[ImageFile],
    drawn: np.ndarray,
    start: int,
    batch_size: int,
    *,
    size: int,
    augmentation: Augmentation,
    seed: int,
) -> Iterator[Rows]:
    """Augmented `images` in the order of `drawn`, with those indices of `files` as `rows`."""

    def prepare(row: int, rng: np.random.Generator) -> dict[str, np.ndarray | np.int32]:
        picture = open_picture(files[row], size)
        return {"images": augmentation(picture, size, rng), "rows": np.int32(row)}

    rows = grain.MapDataset.source(drawn.tolist()).random_map(prepare, seed=seed)
    return own_batches(rows, start, batch_size)


def scoring_batches(
    examples: Sequence[Example],
    class_names: Sequence[str],
    batch_size: int,
    preprocessing: Preprocessing,
) -> Iterator[Rows]:
    """This process's rows of `images` and `labels`, once each. `mask` is false for padding."""
    labels = _indices(class_names)

    def prepare(index: int) -> dict[str, np.ndarray | np.generic]:
        example = examples[min(index, len(examples) - 1)]
        return {
            "images": load_image(example.file, preprocessing),
            "labels": labels[name_key(example.label)],
            "mask": np.bool_(index < len(examples)),
        }

    padded = len(examples) + -len(examples) % batch_size
    return own_batches(grain.MapDataset.range(padded).map(prepare), 0, batch_size)


def _indices(class_names: Sequence[str]) -> dict[str, np.int32]:
    return {name_key(name): np.int32(index) for index, name in enumerate(class_names)}
