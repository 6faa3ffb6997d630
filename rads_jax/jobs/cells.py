"""A sweep's config as a list of cells, each one model to train and its tests."""

import dataclasses
import inspect
import itertools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict

from rads_jax.errors import UsageError
from rads_jax.jobs.evaluate import evaluate
from rads_jax.jobs.gate import Gate
from rads_jax.jobs.variants import parse_variant
from rads_jax.runtime.configs import load_config

# What the sweep itself gives to each test, or would be at odds with the cell.
_NOT_OPTIONS = "labelled out model options progress seed paintings frost benchmark layout"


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
    """Every cell of `config`, in a fixed order. Mistakes are found here, before any training."""
    if config.get("job") != "sweep":
        raise UsageError("This config is not a sweep's. Run it with `rads train`.")
    changes = flatten_dict(config.train.to_dict(), sep=".")
    cells: dict[str, Cell] = {}
    for grid in config.grids.values():
        tests = {
            name: _checked(name, test.to_dict() | config.evaluate.to_dict())
            for name, test in grid.tests.items()
        }
        if not (tests and config.seeds and grid.sources and grid.methods):
            raise UsageError("A sweep needs seeds, and each grid sources, methods and tests.")
        data = {f"data.{key}": value for key, value in config.data[grid.data].items()}
        for seed, sources, method in itertools.product(config.seeds, grid.sources, grid.methods):
            # Target labels are first read by the tests, once the model is saved.
            own = data | {"seed": seed, "data.sources": sources, "data.targets": ""}
            if clash := own.keys() & changes.keys():
                raise UsageError(f"The sweep sets {min(clash)} itself. Remove it from train.")
            train = load_config(grid.methods[method], changes | own)
            names = tuple(sorted(name.strip() for name in sources.split(",")))
            cell = Cell(grid.data, method, names, seed, train, tests)
            _check_name(cell.name)
            if cells.setdefault(cell.name, cell) is not cell:
                raise UsageError(f"The sweep has the cell {cell.name} twice. Keep one.")
    return list(cells.values())


def check_folders(config: ConfigDict, cells: list[Cell]) -> None:
    """Raises `UsageError` unless every folder that these cells need is there."""
    needed = {f"data.{cell.data}.root": cell.train.data.root for cell in cells}
    for kind in {parse_variant(x["variant"])[0] for cell in cells for x in cell.tests.values()}:
        if key := {"wikiart": "paintings", "severity": "frost", "frost": "frost"}.get(kind):
            needed[key] = config[key]
    for key, path in sorted(needed.items()):
        if not path or not Path(path).exists():
            raise UsageError(f"--config.{key} must be a folder that exists, not {path!r}.")


def _checked(name: str, options: dict[str, Any]) -> dict[str, Any]:
    known = {key for function in (evaluate, Gate) for key in inspect.signature(function).parameters}
    known -= set(_NOT_OPTIONS.split())
    if unknown := options.keys() - known:
        raise UsageError(
            f"A test has no option {min(unknown)}. It has: {', '.join(sorted(known))}."
        )
    _check_name(name)
    parse_variant(options.setdefault("variant", "original"))
    return options


def _check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w +.-]*", name):
        raise UsageError(f"{name!r} cannot name a file. Use letters, digits, spaces and _ + . -")
