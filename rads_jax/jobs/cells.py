"""A sweep's config as a list of cells, each one model to train and its tests."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict

from rads_jax.data.benchmarks import find_benchmark
from rads_jax.data.examples import by_domain
from rads_jax.data.labelled import find_examples
from rads_jax.data.splits import named_domains
from rads_jax.errors import UsageError
from rads_jax.jobs import open_set_cells, smoothing_cells
from rads_jax.runtime.configs import changed, load_config

# By the job of a cell's training config: `FIXED`, `checked_test`, `check_data` and `start`.
_KINDS = {"classifier": smoothing_cells, "vendor": open_set_cells}


@dataclasses.dataclass(frozen=True)
class Cell:
    """One point of a grid.

    Attributes:
        data: The data set's name.
        method: The method's name.
        sources: The domains to train on.
        seed: Of training, and of the tests' samples and styles.
        train: The training config.
        tests: By name, options of `evaluate`, or of an open-set test.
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
        recipe["data"] |= {"root": ""} | ({"lists": "given"} if recipe["data"].get("lists") else {})
        return recipe

    @property
    def kind(self) -> ModuleType:
        """The module that runs it."""
        return _KINDS[self.train.job]


def list_cells(config: ConfigDict) -> list[Cell]:
    """Every cell of `config`, in a fixed order. It reads no data."""
    if config.get("job") != "sweep":
        raise UsageError("This config is not a sweep's. Run it with `rads train`.")
    changes = flatten_dict(config.train.to_dict(), sep=".")
    if "variant" in config.evaluate:
        raise UsageError("Each test has its own variant. Remove it from evaluate, and add a test.")
    cells: dict[str, Cell] = {}
    for grid in config.grids.values():
        if not (grid.tests and config.seeds and grid.sources and grid.methods):
            raise UsageError("A sweep needs seeds, and each grid sources, methods and tests.")
        data = {f"data.{key}": value for key, value in config.data[grid.data].items()}
        data |= flatten_dict(grid.to_dict().get("train", {}), sep=".")
        # Method by method, so that shards get even shares of the costly ones.
        for method, seed, sources in itertools.product(grid.methods, config.seeds, grid.sources):
            train = load_config(grid.methods[method])
            if train.get("job") not in _KINDS:
                raise UsageError(f"The method {method} trains neither a classifier nor a vendor.")
            kind = _KINDS[train.job]
            own = data | {"seed": seed, "data.sources": sources} | kind.FIXED
            if clash := own.keys() & changes.keys():
                raise UsageError(f"The sweep sets {min(clash)} itself. Remove it from train.")
            train = changed(changed(train, changes, "train."), own)
            tests = {
                name: kind.checked_test(name, test.to_dict() | config.evaluate.to_dict(), train)
                for name, test in grid.tests.items()
            }
            names = tuple(sorted(name.strip() for name in sources.split(",")))
            cell = Cell(grid.data, method, names, seed, train, tests)
            for name in (cell.name, *tests):
                _check_name(name)
            if cells.setdefault(cell.name, cell) is not cell:
                raise UsageError(f"The sweep has the cell {cell.name} twice. Keep one.")
    return list(cells.values())


def check_data(config: ConfigDict, cells: Sequence[Cell]) -> None:
    """Raises `UsageError`, before any training, unless these cells' images are there."""
    for kind in _KINDS.values():
        kind.check_data(config, [cell for cell in cells if cell.kind is kind])

    @functools.cache
    def domains(root: str, benchmark: str, layout: str) -> list[str]:
        return list(by_domain(find_examples(root, find_benchmark(benchmark), layout)))

    for cell in cells:
        data = cell.train.data
        found = domains(data.root, data.benchmark, data.layout)
        if named_domains(data.sources, found, f"The cell {cell.name}") == found:
            raise UsageError(f"The cell {cell.name} trains on every domain. Leave one to test on.")


def _check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w +.-]*", name):
        raise UsageError(f"{name!r} cannot name a file. Use letters, digits, spaces and _ + . -")
