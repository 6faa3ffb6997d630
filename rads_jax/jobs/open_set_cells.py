"""A cell of an open-set sweep: one vendor, and in each test a client for every target domain."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from ml_collections import ConfigDict

from rads_jax.data.benchmarks import find_benchmark
from rads_jax.data.examples import Example, by_domain, class_names, name_key
from rads_jax.data.labelled import find_examples
from rads_jax.data.samples import Sample
from rads_jax.data.splits import named_domains
from rads_jax.errors import UsageError
from rads_jax.jobs.adapt import check_client, train_client
from rads_jax.jobs.features import FeatureStore, by_content
from rads_jax.jobs.inheriting import Trainer
from rads_jax.jobs.recipes import check_recipe
from rads_jax.jobs.vendor import prepare_vendor, train_vendor
from rads_jax.models.classifier import Classifier
from rads_jax.openset import handover
from rads_jax.report.measures import rounded
from rads_jax.report.open_set_analysis import analyse
from rads_jax.report.open_set_measures import score_answers
from rads_jax.runtime import container
from rads_jax.runtime.configs import changed
from rads_jax.runtime.files import claim
from rads_jax.runtime.progress import Progress

if TYPE_CHECKING:
    from rads_jax.jobs.cells import Cell

FIXED: dict[str, Any] = {}

# A test's options, which docs/sweeps.md explains.
_DEFAULTS: dict[str, Any] = {"targets": "", "known": True, "unknown": "rest", "per_class": 0}
_DEFAULTS |= {"client": {}, "analyse": False, "axis": "", "at": 0}


def checked_test(name: str, options: dict[str, Any], config: ConfigDict) -> dict[str, Any]:
    """A test's options in full, once they and the recipe `config` are checked."""
    if unknown := options.keys() - _DEFAULTS.keys():
        raise UsageError(f"A test has no option {min(unknown)}. It has: {', '.join(_DEFAULTS)}.")
    options = _DEFAULTS | options
    Sample(per_class=options["per_class"])
    check_recipe(_clients_config(config, options))
    return options


def check_data(config: ConfigDict, cells: Sequence[Cell]) -> None:
    """Raises `UsageError` unless every class and domain that the tests name is there."""
    for cell in {(cell.data, cell.sources, str(cell.tests)): cell for cell in cells}.values():
        domains = _domains(cell)
        for options in cell.tests.values():
            _targets(cell, domains, options)


def start(
    cell: Cell, config: ConfigDict, work: Path, progress: Progress
) -> tuple[dict[str, Any], Callable[[str], dict[str, Any]]]:
    """Trains the vendor. Gives the record of that, and a function to run a test."""
    store, domains = FeatureStore(work.parents[1] / "features", progress), _domains(cell)
    images, backbone = prepare_vendor(cell.train)
    with claim(work / "train", {"job": "vendor", "config": cell.recipe}, _has_work(work / "train")):
        parent, report = train_vendor(cell.train, images, backbone, store, work / "train", progress)

    def client(name: str, domain: str, examples: Sequence[Example]) -> dict[str, Any]:
        options, files = cell.tests[name], [example.file for example in examples]
        recipe, folder = _clients_config(cell.train, options), work / "tests" / name / domain
        check_client(recipe, parent)
        trainer = Trainer(recipe, "client", by_content(files), store, folder, progress)
        identity = {"job": "adapt", "parent": checksum, "options": options}
        with claim(folder, identity, _has_work(folder)):
            adapted, changes = train_client(trainer, parent)
        # Only now, with the model adapted, is an image's label used.
        stages = {"before": parent, "after": adapted}
        known, labels = parent.head.known, _labels(parent, examples)
        features = {when: store(model, files)[0] for when, model in stages.items()}
        figures = {
            "images": len(examples),
            "openness": rounded(1 - len(set(labels) - {known}) / len(class_names(examples))),
            **{key: changes[key] for key in ("inheritability", "kept")},
        }
        for when, model in stages.items():
            answers = np.asarray(handover.answers(model, features[when]))
            figures[when] = score_answers(answers, labels, known)
            if options["analyse"]:
                source = store(model, [example.file for example in images.training])[0]
                figures[when]["analysis"] = analyse(model, source, features[when], labels)
        return figures

    def test(name: str) -> dict[str, Any]:
        targets = _targets(cell, domains, cell.tests[name])
        figures = {domain: client(name, domain, its) for domain, its in targets.items()}
        kept = [f"The vendor's model was kept: {x['kept']}." for x in figures.values() if x["kept"]]
        return {"errors": 0, "notes": kept, "targets": figures}

    checksum = container.checksum(parent.variables)
    return report | {"sha256": checksum}, test


def _has_work(folder: Path) -> Callable[[], bool]:
    return lambda: any(folder.glob("*/checkpoints/*"))


def _clients_config(config: ConfigDict, options: Any) -> ConfigDict:
    return changed(config, {f"client.{key}": x for key, x in options["client"].items()})


def _domains(cell: Cell) -> dict[str, list[Example]]:
    data = cell.train.data
    return by_domain(find_examples(data.root, find_benchmark(data.benchmark), data.layout))


def _targets(
    cell: Cell, domains: dict[str, list[Example]], options: Any
) -> dict[str, list[Example]]:
    """Each target domain's images of the test's classes."""
    sources = named_domains(cell.train.data.sources, list(domains), f"The cell {cell.name}")
    names = named_domains(options["targets"], list(domains), "A test's targets") or domains
    classes = class_names(x for examples in domains.values() for x in examples)
    known = named_domains(cell.train.data.classes, classes, "data.classes", "classes")
    known = known or list(class_names(x for name in sources for x in domains[name]))
    unknown = [name for name in classes if name_key(name) not in map(name_key, known)]
    if options["unknown"] != "rest":
        unknown = named_domains(options["unknown"], unknown, "A test's unknown", "other classes")
    wanted = set(map(name_key, [*unknown, *(known if options["known"] else ())]))
    sample = Sample(per_class=options["per_class"])
    # One sample for every seed, so that their features are computed once.
    targets = {
        name: sample.draw([x for x in domains[name] if name_key(x.label) in wanted], seed=0)
        for name in names
        if name not in sources
    }
    if not (targets and all(targets.values())):
        raise UsageError(f"A test of {cell.name} has no images. Check its targets and classes.")
    return targets


def _labels(model: Classifier, examples: Sequence[Example]) -> np.ndarray:
    numbers = {name_key(name): index for index, name in enumerate(model.class_names)}
    return np.array([numbers.get(name_key(x.label), model.head.known) for x in examples], np.int32)
