"""A config's data, divided as its protocol says into training, validation and target images."""

import dataclasses
from pathlib import Path

from ml_collections import ConfigDict

from rads_jax.data.benchmarks import find_benchmark
from rads_jax.data.examples import Example, by_domain, class_names, in_order
from rads_jax.data.labelled import find_examples
from rads_jax.data.splits import apply_lists, at_most, hold_out, named_domains
from rads_jax.errors import UsageError


@dataclasses.dataclass(frozen=True)
class Protocol:
    """The share of the source images that is held out, and which checkpoint is kept."""

    validation_share: float
    keep: str


PROTOCOLS = {"single": Protocol(0.1, "last"), "multi": Protocol(0.2, "best")}


@dataclasses.dataclass(frozen=True)
class Division:
    """The images of one run. All but `targets` follows from the source domains alone.

    Attributes:
        class_names: The sources' classes.
        training: What the model learns from.
        validation: Source images that it does not.
        targets: Other domains' images, scored once the model is saved.
        keep_best: Whether validation chooses the checkpoint.
        notes: Where the data differs from its published form.
    """

    class_names: tuple[str, ...]
    training: list[Example]
    validation: list[Example]
    targets: list[Example]
    keep_best: bool
    notes: list[str]


def divide(config: ConfigDict) -> Division:
    """Lists and divides the data that `config.data` names."""
    data, benchmark = config.data, find_benchmark(config.data.benchmark)
    domains = by_domain(find_examples(data.root, benchmark, data.layout))
    sources, targets = _roles(data, list(domains))
    protocol = _protocol(config, sources)

    known, others = (in_order(x for d in names for x in domains[d]) for names in (sources, targets))
    if data.lists:
        known = in_order(apply_lists(known, Path(data.lists)))
    if data.max_per_class:
        known, others = (at_most(x, data.max_per_class, config.seed) for x in (known, others))
    known = hold_out(known, protocol.validation_share, config.seed)
    training, validation = ([x for x in known if x.held_out is held] for held in (False, True))

    classes = class_names(known)
    if len(classes) < 2 or not training:
        raise UsageError(
            f"{', '.join(sources)} in {data.root} must have two or more classes to train on, and "
            f"has {', '.join(classes)}."
        )
    if protocol.keep == "best" and not validation:
        raise UsageError(
            "No image is held out to choose the best checkpoint by. Give more images, raise "
            "--config.data.validation_share, or set --config.keep=last."
        )
    expected = benchmark.domains if benchmark and data.targets == "rest" else (*sources, *targets)
    counts = {name: len(domains.get(name, ())) for name in expected}
    notes = benchmark.differences(counts) if benchmark else []
    return Division(classes, training, validation, others, protocol.keep == "best", notes)


def _roles(data: ConfigDict, domains: list[str]) -> tuple[list[str], list[str]]:
    sources = named_domains(data.sources, domains, "--config.data.sources")
    if not sources and len(domains) > 1:
        hint = " If those are classes, set --config.data.layout=classes."
        raise UsageError(
            f"{data.root} holds the domains {', '.join(domains)}. Name those to train on, between "
            f"commas, with --config.data.sources.{'' if data.benchmark else hint}"
        )
    sources = sources or domains
    if data.targets == "rest":
        return sources, [domain for domain in domains if domain not in sources]
    targets = named_domains(data.targets, domains, "--config.data.targets")
    if both := sorted(set(sources) & set(targets)):
        raise UsageError(f"{both[0]} cannot be both a source and a target. Remove it from one.")
    return sources, targets


def _protocol(config: ConfigDict, sources: list[str]) -> Protocol:
    name = "single" if len(sources) == 1 else "multi"
    if config.protocol not in ("auto", name):
        raise UsageError(
            f"This recipe is for the {config.protocol}-source protocol, and there are "
            f"{len(sources)} source(s). The overlay for one is `paper`, and for several "
            "`paper_multi`."
        )
    usual, share = PROTOCOLS[name], config.data.validation_share
    return Protocol(
        usual.validation_share if share is None else share,
        usual.keep if config.keep == "auto" else config.keep,
    )
