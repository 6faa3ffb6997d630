"""A sweep's results by task and method, checked for what may be averaged or compared."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rads_jax.data.benchmarks import BENCHMARKS
from rads_jax.data.examples import name_key
from rads_jax.errors import UsageError
from rads_jax.report.results import (
    RESULTS,
    Result,
    difference,
    first_difference,
    is_open_set,
    read_result,
)

_BUDGET = ("steps", "model", "frozen_stages")
_METHODS = {"erm": "ERM", "nss": "NSS", "rsc": "RSC", "rsc_nss": "RSC + NSS", "sagnet": "SagNet"}


@dataclasses.dataclass(frozen=True, order=True)
class Task:
    """What a column of the paper's tables stands for.

    Attributes:
        data: The data set.
        protocol: `single` or `multi`.
        domain: The one source, or the one target of several sources. Otherwise, the sources.
    """

    data: str
    protocol: str
    domain: str

    def __str__(self) -> str:
        is_target = self.protocol == "multi" and "+" not in self.domain
        return f"{title(self.data)} {'to' if is_target else 'from'} {self.domain}"


type Runs = Mapping[tuple[Task, str], list[Result]]


def method_title(method: str) -> str:
    """A method's published name."""
    return _METHODS.get(method, method)


def title(data: str) -> str:
    """A data set's published name."""
    return BENCHMARKS[data].title if data in BENCHMARKS else data


def _task(result: Result) -> Task:
    """The task of one cell, with domains spelt as its benchmark spells them."""
    data = result["data"]
    known = {name_key(x): x for x in BENCHMARKS[data].domains} if data in BENCHMARKS else {}
    sources = [known.get(name_key(name), name) for name in result["sources"]]
    others = [name for name in known.values() if name not in sources]
    if len(sources) == 1:
        return Task(data, "single", sources[0])
    return Task(data, "multi", others[0] if len(others) == 1 else "+".join(sources))


def read_runs(workdir: Path) -> Runs:
    """Every result in a sweep's workdir, by task and method, with one for each seed."""
    paths = sorted((workdir / RESULTS).glob("[!.]*.json"))
    if not paths:
        raise UsageError(f"{workdir} has no {RESULTS}/*.json. Give the workdir of `rads sweep`.")
    groups: dict[tuple[Task, str], dict[Path, Result]] = {}
    for path, result in zip(paths, map(read_result, paths), strict=True):
        group = groups.setdefault((_task(result), result["method"]), {})
        for other, before in group.items():
            if before["seed"] == result["seed"]:
                raise UsageError(f"{other} and {path} are the same cell. Keep one.")
            options = {name: test["options"] for name, test in result["tests"].items()}
            change = options and difference(before, result["recipe"], options)
            if change := change or first_difference(
                _resolved(before, result), _resolved(result, before)
            ):
                raise UsageError(f"{other} and {path} cannot be averaged: {change}. Keep one.")
        group[path] = result
    in_order = sorted(groups, key=lambda x: (x[0].data, x[0].protocol == "multi", x))
    return {key: list(groups[key].values()) for key in in_order}


def unlike_methods(runs: Runs) -> list[str]:
    """A note for each method that is set beside another with a different budget or test."""

    def terms(result: Result, other: Result) -> dict[str, Any]:
        recipe, shared = result["recipe"], result["tests"].keys() & other["tests"].keys()
        tests = {name: result["tests"][name]["options"] for name in sorted(shared)}
        return {key: recipe.get(key) for key in _BUDGET} | {"tests": tests}

    notes, firsts = [], dict[Task, Result]()
    for (task, _), (result, *_) in runs.items():
        first = firsts.setdefault(task, result)
        if change := first_difference(terms(first, result), terms(result, first)):
            names = " and ".join(method_title(x["method"]) for x in (first, result))
            notes.append(f"On {task}, {names} were not run alike: {change}.")
    return notes


def _resolved(result: Result, other: Result) -> dict[str, Any]:
    """What the tests that both have were run with, as far as seeds and machines must share it."""
    resolved = {}
    for name in result["tests"].keys() & other["tests"].keys():
        metrics = result["tests"][name]["metrics"]
        if is_open_set(result):
            resolved[name] = {domain: its["images"] for domain, its in metrics["targets"].items()}
            continue
        settings, variant = metrics["settings"], metrics["settings"]["variant"]
        resolved[name] = {
            "stylizer": settings["stylizer"],
            "variant": variant | {"paintings": variant.get("paintings", {}).get("count")},
            "domains": list(metrics["domains"]),
        }
    return resolved
