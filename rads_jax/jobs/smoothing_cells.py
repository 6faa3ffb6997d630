"""A cell of a smoothing sweep: trains a classifier, and evaluates it on variants of the targets."""

import dataclasses
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ml_collections import ConfigDict

from rads_jax.data.folders import find_images
from rads_jax.data.samples import Sample
from rads_jax.errors import UsageError
from rads_jax.jobs.evaluate import evaluate
from rads_jax.jobs.gate import Gate
from rads_jax.jobs.rules import resolve_rule
from rads_jax.jobs.train import train
from rads_jax.jobs.train_classifier import check_config
from rads_jax.jobs.variants import parse_variant
from rads_jax.report.paper import VARIANTS
from rads_jax.runtime.hub import sha256
from rads_jax.runtime.method_files import load_method
from rads_jax.runtime.progress import Progress

if TYPE_CHECKING:
    from rads_jax.jobs.cells import Cell

# Target labels are first read by the tests, once the model is saved.
FIXED = {"data.targets": ""}

# What the sweep itself gives to each test, or would be at odds with the cell.
_NOT_OPTIONS = """labelled out model options progress seed paintings frost benchmark layout policy
early_exit normalize review"""
# The folder that each kind of variant needs.
_NEEDS = {"wikiart": "paintings", "severity": "frost", "frost": "frost"}


def checked_test(name: str, options: dict[str, Any], config: ConfigDict) -> dict[str, Any]:
    """A test's options in full, once they and the training `config` are checked."""
    check_config(config)
    known = {key for function in (evaluate, Gate) for key in inspect.signature(function).parameters}
    known -= set(_NOT_OPTIONS.split())
    if unknown := options.keys() - known:
        raise UsageError(
            f"A test has no option {min(unknown)}. It has: {', '.join(sorted(known))}."
        )
    parse_variant(options.setdefault("variant", name if name in VARIANTS else "original"))
    if name in VARIANTS and options["variant"] != name:
        raise UsageError(
            f"The test {name} is set beside the paper's, so it must be of that variant."
        )
    Sample(**{x.name: options.get(x.name, 0) for x in dataclasses.fields(Sample)})
    # Written out, so that a result is not taken for that of a later default.
    rule = resolve_rule(
        *(options.pop(key, None) for key in ("min_agreement", "score", "threshold"))
    )
    return options | dict(zip(("score", "threshold"), rule, strict=True))


def check_data(config: ConfigDict, cells: Sequence[Cell]) -> None:
    """Raises `UsageError` unless these cells have their methods, paintings, frost and styles."""
    for cell in cells:
        load_method(cell.train)
    tests = [(cell, test) for cell in cells for test in cell.tests.values()]
    kinds = {parse_variant(test["variant"])[0] for _, test in tests}
    needs = sorted({key for kind, key in _NEEDS.items() if kind in kinds})
    if flags := [f"--config.{key}" for key in needs if not config[key]]:
        raise UsageError(f"The tests need a folder of images as {' and as '.join(flags)}.")
    for key in needs:
        find_images(config[key])
    for cell, test in tests:
        if test.get("num_styles", 0) > cell.train.max_styles * len(cell.sources):
            raise UsageError(
                f"{cell.name} has too few styles for its tests. Raise train.max_styles."
            )


def start(
    cell: Cell, config: ConfigDict, work: Path, progress: Progress
) -> tuple[dict[str, Any], Callable[[str], dict[str, Any]]]:
    """Trains or resumes in `work`. Gives the record of that, and a function to run a test."""
    trained, data = train(cell.train, work / "train", progress=progress), cell.train.data
    shared = {"stylizer": cell.train.stylizer, "precision": cell.train.precision}

    def test(name: str) -> dict[str, Any]:
        return evaluate(
            data.root, work / "tests" / name, trained.model, **shared | dict(cell.tests[name]),
            benchmark=data.benchmark, layout=data.layout, seed=cell.seed, review=False,
            paintings=config.paintings or None, frost=config.frost or None, progress=progress,
        )  # fmt: skip

    kept = {key: trained.results[key] for key in ("step", "validation", "notes")}
    return kept | {"sha256": sha256(trained.model)}, test
