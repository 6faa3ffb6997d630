"""The tables of Mehra et al.: what each holds, and its published values."""

import csv
import functools
from typing import NamedTuple

from rads_jax.data.benchmarks import BENCHMARKS
from rads_jax.report.runs import Task
from rads_jax.runtime import shipped

VARIANTS = ("original", "wikiart", "severity-3", "severity-5")


class Contents(NamedTuple):
    """One table, for the sweep that runs it and the report that fills it in."""

    benchmarks: tuple[str, ...]
    protocols: tuple[str, ...]
    methods: tuple[str, ...]
    measures: tuple[str, ...]
    variants: tuple[str, ...] = VARIANTS


_ALL, _PAIR, _BASELINES = ("pacs", "vlcs", "office_home"), ("erm", "nss"), ("erm", "rsc", "sagnet")
_BOTH = ("confidence", "agreement")
TABLES = {
    1: Contents(_ALL, ("single",), _PAIR, ("agreement",)),
    2: Contents(("pacs",), ("single", "multi"), ("rsc", "sagnet"), ("accuracy",), ("original",)),
    3: Contents(("pacs",), ("single",), _BASELINES, _BOTH),
    4: Contents(("vlcs",), ("single",), ("erm",), _BOTH),
    5: Contents(("pacs",), ("multi",), _BASELINES, _BOTH),
    6: Contents(("vlcs",), ("multi",), ("erm",), _BOTH),
    7: Contents(_ALL, ("multi",), _PAIR, ("agreement",)),
    8: Contents(_ALL, ("single",), _PAIR, ("confidence",)),
    9: Contents(_ALL, ("multi",), _PAIR, ("confidence",)),
}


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
