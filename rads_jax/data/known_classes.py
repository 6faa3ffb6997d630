"""A vendor's images: those of the known classes, divided for training and for holding out."""

import collections
import dataclasses
import logging

from ml_collections import ConfigDict

from rads_jax.data.benchmarks import find_benchmark
from rads_jax.data.examples import Example, by_domain, class_names, in_order, name_key
from rads_jax.data.images import digest
from rads_jax.data.labelled import find_examples
from rads_jax.data.splits import at_most, hold_out, named_domains
from rads_jax.errors import UsageError
from rads_jax.models.inheritable import UNKNOWN

# A class's mean is handed over, so it must never be one image's feature.
_FEWEST_AVERAGED = 4

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class VendorsImages:
    """Each picture of the known classes once, marked as held out or not."""

    examples: list[Example]

    @property
    def training(self) -> list[Example]:
        """What the model learns from."""
        return [x for x in self.examples if not x.held_out]

    @property
    def held_out(self) -> list[Example]:
        """What its operating point is set on."""
        return [x for x in self.examples if x.held_out]

    def counts(self) -> dict[str, int]:
        """Each class's images."""
        counts = collections.Counter(name_key(x.label) for x in self.examples)
        return {name: counts[name_key(name)] for name in class_names(self.examples)}


def find_vendors_images(data: ConfigDict, seed: int) -> VendorsImages:
    """Lists and divides the images that a config's `data` names."""
    domains = by_domain(find_examples(data.root, find_benchmark(data.benchmark), data.layout))
    sources = named_domains(data.sources, list(domains), "--domains")
    if not sources and len(domains) > 1:
        raise UsageError(
            f"{data.root} holds the domains {', '.join(domains)}. Name those to learn from with "
            "--domains. If those are classes, set --config.data.layout=classes."
        )
    examples = in_order(x for name in sources or domains for x in domains[name])
    names = class_names(examples)
    chosen = named_domains(data.classes, names, "--classes", "classes") or names
    keys = set(map(name_key, chosen))
    if UNKNOWN in keys:
        raise UsageError(
            f"A class is named {UNKNOWN}, which is the model's answer for every other class. "
            "Rename it, or leave it out with --classes."
        )
    if len(keys) < 2:
        raise UsageError(f"A vendor needs two or more classes, and has only {chosen[0]}.")
    examples = _once_each([x for x in examples if name_key(x.label) in keys])
    if data.max_per_class:
        examples = at_most(examples, data.max_per_class, seed)
    undecided = [dataclasses.replace(x, held_out=None) for x in examples]
    images = VendorsImages(hold_out(undecided, data.validation_share, seed, least=1))
    learnt = collections.Counter(name_key(x.label) for x in images.training)
    if few := [name for name in chosen if learnt[name_key(name)] < _FEWEST_AVERAGED]:
        raise UsageError(
            f"Too few different images of {', '.join(few)}: a class needs {_FEWEST_AVERAGED} to "
            "learn from and one to hold out. Give more, or leave it out with --classes."
        )
    return images


def _once_each(examples: list[Example]) -> list[Example]:
    """Without copies, which could be both learnt from and held out, or lie in two classes."""
    distinct = {(name_key(x.label), digest(x.file)): x for x in examples}
    classes = collections.Counter(content for _, content in distinct)
    if disputed := [x.file for (_, content), x in distinct.items() if classes[content] > 1]:
        _log.warning("Left out for being in two classes: %d, as %s.", len(disputed), disputed[0])
    return [x for (_, content), x in distinct.items() if classes[content] == 1]
