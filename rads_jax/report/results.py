"""The result files that a sweep writes, and the paper's figures to set beside them."""

import csv
import dataclasses
import functools
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rads_jax.data.benchmarks import BENCHMARKS
from rads_jax.data.examples import name_key
from rads_jax.errors import RadsError, UsageError
from rads_jax.runtime import shipped
from rads_jax.runtime.settings import differences

type Result = dict[str, Any]

RESULTS, REPORT = "results", "report"
RESULT_FORMAT_VERSION = 1
UNFINISHED = "unfinished"
# The tests that the paper has.
VARIANTS = ("original", "wikiart", "severity-3", "severity-5")

_FIELDS = {"data": str, "method": str, "sources": list, "seed": int}
_FIELDS |= {"recipe": dict, "training": dict, "missing": dict, "tests": dict}
_HARMLESS = re.compile(r"seed|log_every|tests\..*\.batch_size")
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


def headline(metrics: Mapping[str, Any]) -> Mapping[str, Any]:
    """A test's figures as the paper takes them: with corruptions, the mean of each one's own."""
    return metrics["corruption_mean"] or metrics


def is_open_set(result: Result) -> bool:
    """Whether a cell is a vendor with its clients, and not a classifier with its evaluations."""
    return result["recipe"].get("job") == "vendor"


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


def read_result(path: Path) -> Result:
    """One cell's result file."""
    remedy = "Delete it, and run the sweep again."
    try:
        result = json.loads(path.read_bytes())
        newer = result["format_version"] > RESULT_FORMAT_VERSION
    except ValueError, TypeError, KeyError:
        raise RadsError(f"{path} is damaged, or is not a cell's result. {remedy}") from None
    if newer:
        raise RadsError(f"{path} is of a newer format version. Upgrade rads-jax.")
    if wrong := [key for key, kind in _FIELDS.items() if not isinstance(result.get(key), kind)]:
        raise RadsError(f"{path} has no {wrong[0]}, as a cell's result must. {remedy}")
    return result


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
            if change := change or _first(_resolved(before, result), _resolved(result, before)):
                raise UsageError(f"{other} and {path} cannot be averaged: {change}. Keep one.")
        group[path] = result
    in_order = sorted(groups, key=lambda x: (x[0].data, x[0].protocol == "multi", x))
    return {key: list(groups[key].values()) for key in in_order}


def difference(result: Result, recipe: Mapping[str, Any], tests: Mapping[str, Any]) -> str:
    """The first setting in which `result`'s finished tests differ from these, or ""."""
    if not result["tests"]:
        return ""
    shared = result["tests"].keys() & tests.keys()
    stored = {name: result["tests"][name]["options"] for name in shared}
    # A setting that a later version adds is no difference.
    known = {key: value for key, value in recipe.items() if key in result["recipe"]}
    return _first(
        result["recipe"] | {"tests": stored}, known | {"tests": {x: tests[x] for x in shared}}
    )


def unlike_methods(runs: Runs) -> list[str]:
    """A note for each method that is set beside another with a different budget or test."""

    def terms(result: Result, other: Result) -> dict[str, Any]:
        recipe, shared = result["recipe"], result["tests"].keys() & other["tests"].keys()
        tests = {name: result["tests"][name]["options"] for name in sorted(shared)}
        return {key: recipe.get(key) for key in _BUDGET} | {"tests": tests}

    notes, firsts = [], dict[Task, Result]()
    for (task, _), (result, *_) in runs.items():
        first = firsts.setdefault(task, result)
        if change := _first(terms(first, result), terms(result, first)):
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


def _first(one: Mapping[str, Any], other: Mapping[str, Any]) -> str:
    found = {key: x for key, x in differences(one, other).items() if not _HARMLESS.fullmatch(key)}
    if not found:
        return ""
    key = min(found, key=lambda key: key != "steps")  # It says the most about a mistaken overlay.
    return "{} is {!r} in one and {!r} in the other".format(key, *found[key])


@functools.cache
def published() -> dict[tuple[Task, str, str, str], float]:
    """Mehra et al.'s Tables 1 to 9, by task, method, variant and measure.

    A measure is `accuracy`, or the score whose area is given. Each row has a value for every
    domain, in the order of their names.
    """
    with (shipped.ASSETS / "published-results.csv").open(newline="") as file:
        _, *rows = csv.reader(file)
    return {
        (Task(data, protocol, domain), method, variant, measure): float(value)
        for data, protocol, method, variant, measure, *values in rows
        for domain, value in zip(BENCHMARKS[data].domains, values, strict=True)
    }
