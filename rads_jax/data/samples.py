"""Test images: which of a labelled folder's a model is scored on, and seeded samples of them."""

import collections
import dataclasses
import hashlib
import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Literal

from rads_jax.data.benchmarks import find_benchmark
from rads_jax.data.examples import Example, by_domain, in_order, name_key
from rads_jax.data.labelled import find_examples
from rads_jax.data.layouts import ONLY_DOMAIN
from rads_jax.data.splits import named_domains
from rads_jax.data.tables import LABELS, read_labels
from rads_jax.errors import UsageError
from rads_jax.runtime.files import PathLike


@dataclasses.dataclass(frozen=True)
class Sample:
    """Limits on the number of images, each applied to what the one before leaves. 0 is none.

    Attributes:
        per_class_and_domain: Of each class in each domain.
        per_class: Of each class, from all domains pooled.
        max_images: In all.
    """

    per_class_and_domain: int = 0
    per_class: int = 0
    max_images: int = 0

    def __post_init__(self) -> None:
        for name, limit in dataclasses.asdict(self).items():
            if not isinstance(limit, int) or limit < 0:
                raise UsageError(f"{name} must be a whole number from 0 up, not {limit!r}.")

    def draw(self, examples: Sequence[Example], seed: int) -> list[Example]:
        """The sample, in order. Raising the only limit keeps every image that was in it."""

        def rank(example: Example) -> bytes:
            facts = seed, name_key(example.domain), name_key(example.label), Path(example.name).name
            return hashlib.sha256(json.dumps(facts).encode()).digest()

        kept = sorted(examples, key=rank)
        for limit, fields in (
            (self.per_class_and_domain, ("label", "domain")),
            (self.per_class, ("label",)),
            (self.max_images, ()),
        ):
            groups = collections.defaultdict(list)
            for example in kept:
                groups[tuple(name_key(getattr(example, f)) for f in fields)].append(example)
            kept = sorted((x for xs in groups.values() for x in xs[: limit or None]), key=rank)
        return in_order(kept)


@dataclasses.dataclass(frozen=True)
class TestImages:
    """The images that a model can be scored on, and notes on those that are left out."""

    examples: list[Example]
    notes: list[str]


def find_test_images(
    root: PathLike,
    class_names: Sequence[str],
    sources: Collection[str],
    *,
    domains: str = "",
    benchmark: str = "",
    layout: str = "auto",
    others: Literal["left out", "unknown", "wrong"] = "left out",
) -> TestImages:
    """The images under `root` of a model's classes, labelled with its own spelling of them.

    Without `domains`, those among the model's `sources` are left out if any other remains. `others`
    is what becomes of the classes that the model lacks: `unknown` is its last class, and `wrong`
    keeps a label that it never gives.
    """
    root, notes = Path(root), []
    if not class_names:
        raise UsageError("The model fails, so its classes are not known. Check it and its size.")
    if (root / LABELS).exists():
        found = by_domain(_listed(root, class_names))
    else:
        found = by_domain(find_examples(root, find_benchmark(benchmark), layout))
    seen = [name for name in found if name_key(name) in map(name_key, sources)]
    chosen = named_domains(domains, list(found), "--domains")
    if not chosen:
        chosen = [name for name in found if name not in seen] or list(found)
        if left := [name for name in found if name not in chosen]:
            notes.append(f"Left out {', '.join(left)}, which the model was trained on.")
    # A folder of classes may itself be one of the domains.
    names = [root.resolve().name if name == ONLY_DOMAIN else name for name in chosen]
    if overlap := [name for name in names if name_key(name) in map(name_key, sources)]:
        notes.append(f"The model was trained on {', '.join(overlap)}, so expect inflated figures.")

    spellings = {name_key(name): name for name in class_names} | {x: x for x in class_names}
    kept, known, lacking = [], 0, collections.Counter[str]()
    for example in (x for name in chosen for x in found[name]):
        if label := spellings.get(example.label, spellings.get(name_key(example.label))):
            known += 1
        else:
            lacking[example.label] += 1
            label = {"unknown": class_names[-1], "wrong": example.label}.get(others)
        if label:
            kept.append(dataclasses.replace(example, label=label))
    if not known and others != "unknown":
        raise UsageError(
            f"No class in {root} ({_some(lacking)}) is one of the model's ({_some(class_names)}). "
            "Name the folders as the model names its classes, or give --class-names."
        )
    if lacking:
        fate = "Left out" if others == "left out" else f"Counted as {others}"
        notes.append(
            f"{fate} {lacking.total():,} images of classes that the model lacks: {_some(lacking)}."
        )
    return TestImages(kept, notes)


def _listed(root: Path, class_names: Sequence[str]) -> list[Example]:
    labels = read_labels(root / LABELS, len(class_names))
    return in_order(
        Example(ONLY_DOMAIN, class_names[index], name, root / name)
        for name, index in labels.items()
    )


def _some(names: Collection[str]) -> str:
    return ", ".join([*list(names)[:5], *["..."] * (len(names) > 5)])
