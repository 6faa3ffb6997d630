"""A sweep's config as a list of cells, each one model to train and its tests."""

import dataclasses
import functools
import inspect
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict

from rads_jax.data.benchmarks import find_benchmark
from rads_jax.data.examples import by_domain
from rads_jax.data.folders import find_images
from rads_jax.data.labelled import find_examples
from rads_jax.data.samples import Sample
from rads_jax.data.splits import named_domains
from rads_jax.errors import UsageError
from rads_jax.jobs.evaluate import evaluate
from rads_jax.jobs.gate import Gate, resolve_rule
from rads_jax.jobs.train_classifier import check_config
from rads_jax.jobs.variants import parse_variant
from rads_jax.report.results import VARIANTS
from rads_jax.runtime.configs import load_config

# What the sweep itself gives to each test, or would be at odds with the cell.
_NOT_OPTIONS = "labelled out model options progress seed paintings frost benchmark layout"
# The folder that each kind of variant needs.
_NEEDS = {"wikiart": "paintings", "severity": "frost", "frost": "frost"}


@dataclasses.dataclass(frozen=True)
class Cell:
    """One point of a grid.

    Attributes:
        data: The data set's name.
        method: The method's name.
        sources: The domains to train on.
        seed: Of training, and of the tests' samples and styles.
        train: The training config.
        tests: By name, options of `evaluate`.
    """

    data: str
    method: str
    sources: tuple[str, ...]
    seed: int
    train: ConfigDict
    tests: Mapping[str, Mapping[str, Any]]

    @property
    def name(self) -> str:
        """Names its folder and its result file."""
        return f"{self.data}-{self.method}-{'+'.join(self.sources)}-{self.seed}"

    @property
    def recipe(self) -> dict[str, Any]:
        """The training config without its paths, which may differ between machines."""
        recipe = self.train.to_dict()
        recipe["data"] |= {"root": "", "lists": "given" if self.train.data.lists else ""}
        return recipe


def list_cells(config: ConfigDict) -> list[Cell]:
    """Every cell of `config`, in a fixed order. It reads no data."""
    if config.get("job") != "sweep":
        raise UsageError("This config is not a sweep's. Run it with `rads train`.")
    changes = flatten_dict(config.train.to_dict(), sep=".")
    if "variant" in config.evaluate:
        raise UsageError("Each test has its own variant. Remove it from evaluate, and add a test.")
    cells: dict[str, Cell] = {}
    for grid in config.grids.values():
        tests = {
            name: _checked(name, test.to_dict() | config.evaluate.to_dict())
            for name, test in grid.tests.items()
        }
        if not (tests and config.seeds and grid.sources and grid.methods):
            raise UsageError("A sweep needs seeds, and each grid sources, methods and tests.")
        data = {f"data.{key}": value for key, value in config.data[grid.data].items()}
        # Method by method, so that shards get even shares of the costly ones.
        for method, seed, sources in itertools.product(grid.methods, config.seeds, grid.sources):
            # Target labels are first read by the tests, once the model is saved.
            own = data | {"seed": seed, "data.sources": sources, "data.targets": ""}
            if clash := own.keys() & changes.keys():
                raise UsageError(f"The sweep sets {min(clash)} itself. Remove it from train.")
            train = load_config(grid.methods[method], changes | own)
            check_config(train)
            names = tuple(sorted(name.strip() for name in sources.split(",")))
            cell = Cell(grid.data, method, names, seed, train, tests)
            _check_name(cell.name)
            if cells.setdefault(cell.name, cell) is not cell:
                raise UsageError(f"The sweep has the cell {cell.name} twice. Keep one.")
    return list(cells.values())


def check_data(config: ConfigDict, cells: Sequence[Cell]) -> None:
    """Raises `UsageError`, before any training, unless these cells' images are there."""
    tests = [(cell, test) for cell in cells for test in cell.tests.values()]
    for kind in sorted({parse_variant(test["variant"])[0] for _, test in tests} & _NEEDS.keys()):
        if not config[_NEEDS[kind]]:
            raise UsageError(f"The tests need a folder of images as --config.{_NEEDS[kind]}.")
        find_images(config[_NEEDS[kind]])

    @functools.cache
    def domains(root: str, benchmark: str, layout: str) -> list[str]:
        return list(by_domain(find_examples(root, find_benchmark(benchmark), layout)))

    for cell, test in tests:
        data = cell.train.data
        found = domains(data.root, data.benchmark, data.layout)
        if named_domains(data.sources, found, f"The cell {cell.name}") == found:
            raise UsageError(f"The cell {cell.name} trains on every domain. Leave one to test on.")
        if test.get("num_styles", 0) > cell.train.max_styles * len(cell.sources):
            raise UsageError(
                f"{cell.name} has too few styles for its tests. Raise train.max_styles."
            )


def _checked(name: str, options: dict[str, Any]) -> dict[str, Any]:
    known = {key for function in (evaluate, Gate) for key in inspect.signature(function).parameters}
    known -= set(_NOT_OPTIONS.split())
    if unknown := options.keys() - known:
        raise UsageError(
            f"A test has no option {min(unknown)}. It has: {', '.join(sorted(known))}."
        )
    _check_name(name)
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


def _check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w +.-]*", name):
        raise UsageError(f"{name!r} cannot name a file. Use letters, digits, spaces and _ + . -")
