"""The result files that a sweep writes."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rads_jax.errors import RadsError
from rads_jax.runtime.settings import differences

type Result = dict[str, Any]

RESULTS, REPORT = "results", "report"
RESULT_FORMAT_VERSION = 1
UNFINISHED = "unfinished"

_FIELDS = {"data": str, "method": str, "sources": list, "seed": int}
_FIELDS |= {"recipe": dict, "training": dict, "missing": dict, "tests": dict}
_HARMLESS = re.compile(r"seed|log_every|tests\..*\.batch_size")


def headline(metrics: Mapping[str, Any]) -> Mapping[str, Any]:
    """A test's figures as the paper takes them: with corruptions, the mean of each one's own."""
    return metrics["corruption_mean"] or metrics


def is_open_set(result: Result) -> bool:
    """Whether a cell is a vendor with its clients, and not a classifier with its evaluations."""
    return result["recipe"].get("job") == "vendor"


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


def difference(result: Result, recipe: Mapping[str, Any], tests: Mapping[str, Any]) -> str:
    """The first setting in which `result`'s finished tests differ from these, or ""."""
    if not result["tests"]:
        return ""
    shared = result["tests"].keys() & tests.keys()
    stored = {name: result["tests"][name]["options"] for name in shared}
    # A setting that a later version adds is no difference.
    known = {key: value for key, value in recipe.items() if key in result["recipe"]}
    return first_difference(
        result["recipe"] | {"tests": stored}, known | {"tests": {x: tests[x] for x in shared}}
    )


def first_difference(one: Mapping[str, Any], other: Mapping[str, Any]) -> str:
    """The most telling of the settings that differ and matter, in words, or ""."""
    found = {key: x for key, x in differences(one, other).items() if not _HARMLESS.fullmatch(key)}
    if not found:
        return ""
    key = min(found, key=lambda key: key != "steps")  # It says the most about a mistaken overlay.
    return "{} is {!r} in one and {!r} in the other".format(key, *found[key])
