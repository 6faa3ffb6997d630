"""Labelled images, wherever they are kept."""

import collections
import dataclasses
import hashlib
import json
import re
import unicodedata
from collections.abc import Iterable, Sequence

from rads_jax.data.images import ImageFile


@dataclasses.dataclass(frozen=True, slots=True)
class Example:
    """One labelled image.

    Attributes:
        domain: Its domain's name.
        label: Its class's name, as its own domain spells it.
        name: Its path within its collection.
        file: Where its bytes are.
        held_out: Whether it is for validation. `None` leaves that to be drawn.
    """

    domain: str
    label: str
    name: str
    file: ImageFile
    held_out: bool | None = None


def name_key(name: str) -> str:
    """The same for names that differ only in case, Unicode form, or spaces and underscores.

    >>> name_key("Real World") == name_key("real_world")
    True
    """
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFC", name.casefold())).strip()


def in_order(examples: Iterable[Example]) -> list[Example]:
    """Sorted, so that nothing that follows depends on how the images were kept."""
    return sorted(examples, key=lambda x: (name_key(x.domain), name_key(x.label), x.name))


def class_names(examples: Iterable[Example]) -> tuple[str, ...]:
    """One spelling of each class, in the order of the logits."""
    spellings = sorted({example.label for example in examples}, reverse=True)
    return tuple(name for _, name in sorted({name_key(x): x for x in spellings}.items()))


def by_domain(examples: Iterable[Example]) -> dict[str, list[Example]]:
    """Each domain's examples, in the order of the domains' names."""
    domains = collections.defaultdict(list)
    for example in examples:
        domains[example.domain].append(example)
    return dict(sorted(domains.items()))


def fingerprint(examples: Sequence[Example]) -> str:
    """Changes with any image, label or split, and not with where the images are kept."""
    digest = hashlib.sha256()
    for example in examples:
        data = example.file.read_bytes()
        facts = example.domain, name_key(example.label), example.held_out, len(data)
        digest.update(json.dumps(facts).encode() + data)
    return digest.hexdigest()[:16]
