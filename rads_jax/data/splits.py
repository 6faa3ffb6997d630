"""Choosing source and target domains, and holding out source images for validation."""

import dataclasses
import itertools
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from rads_jax.data.examples import Example, by_domain, name_key
from rads_jax.data.tables import read_split_list
from rads_jax.errors import UsageError

_LISTS = {"train": False, "crossval": True}


def named_domains(
    names: str, domains: Sequence[str], option: str, kind: str = "domains"
) -> list[str]:
    """Those of `domains` that `names` lists between commas, however it spells them."""
    known = {name_key(domain): domain for domain in domains}
    wanted = [names] if name_key(names) in known else list(filter(name_key, names.split(",")))
    for name in wanted:
        if name_key(name) not in known:
            raise UsageError(
                f"{option} names {name.strip()!r}, and the {kind} are: {', '.join(domains)}."
            )
    return sorted({known[name_key(name)] for name in wanted})


def hold_out(examples: Sequence[Example], share: float, seed: int, least: int = 0) -> list[Example]:
    """Marks `share` of each class in each domain for validation, unless the data set has said.

    It marks at `least` so many, but a class always keeps an image to train on.
    """

    def mark(group: list[Example], order: np.ndarray) -> Iterator[Example]:
        count = min(max(round(share * len(group)), least), len(group) - 1)
        for example, rank in zip(group, order, strict=True):
            undecided = example.held_out is None
            yield (
                dataclasses.replace(example, held_out=bool(rank < count)) if undecided else example
            )

    return _each_class(mark, examples, seed)


def at_most(examples: Sequence[Example], count: int, seed: int) -> list[Example]:
    """A sample of up to `count` images of each class in each domain."""
    # A draw apart from `hold_out`'s, or the sample would be the validation images.
    return _each_class(lambda xs, order: itertools.compress(xs, order < count), examples, seed + 1)


def _each_class(
    function: Callable[[list[Example], np.ndarray], Iterator[Example]],
    examples: Sequence[Example],
    seed: int,
) -> list[Example]:
    """Maps each run of one domain and class, with a permutation that no other run affects."""
    results: list[Example] = []
    for key, members in itertools.groupby(examples, lambda x: name_key(f"{x.domain}/{x.label}")):
        group = list(members)
        rng = np.random.default_rng([seed, zlib.crc32(key.encode())])
        results += function(group, rng.permutation(len(group)))
    return results


def apply_lists(examples: Sequence[Example], folder: Path) -> list[Example]:
    """Splits as `<domain>_train_kfold.txt` and `<domain>_crossval_kfold.txt` say, as PACS's do."""
    marked = []
    for domain, members in by_domain(examples).items():
        listed: dict[tuple[str, str], bool] = {}
        for split, held_out in _LISTS.items():
            path = folder / f"{domain}_{split}_kfold.txt"
            for parts in read_split_list(path):
                if len(parts) < 2 or listed.setdefault(_entry(*parts[-2:]), held_out) != held_out:
                    raise UsageError(
                        f"{path} has the line {'/'.join(parts)!r}. Each line must be like "
                        "cartoon/dog/pic_056.jpg, and in only one of the lists."
                    )
        entries = [_entry(example.label, example.name) for example in members]
        if odd := sorted(listed.keys() ^ set(entries)):
            where = "only in the lists" if odd[0] in listed else "not in the lists"
            raise UsageError(
                f"The lists in {folder} and the images of {domain} differ in {len(odd)} place(s): "
                f"{'/'.join(odd[0])} is {where}. Use a whole copy, or leave the lists out."
            )
        marked += [
            dataclasses.replace(example, held_out=listed[entry])
            for example, entry in zip(members, entries, strict=True)
        ]
    return marked


def _entry(label: str, name: str) -> tuple[str, str]:
    """Without the ending, which changes when a copy is encoded again."""
    return name_key(label), PurePosixPath(name).stem
