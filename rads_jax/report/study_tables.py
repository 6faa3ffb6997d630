"""The paper's Tables 1 to 9 and two of our own, filled from a sweep's results."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping
from typing import Any

from rads_jax.data.benchmarks import BENCHMARKS
from rads_jax.report.paper import TABLES, VARIANTS, published
from rads_jax.report.results import headline
from rads_jax.report.runs import Runs, Task, method_title, title
from rads_jax.report.typesetting import Entry, Table
from rads_jax.smoothing.scores import SCORES

_PROTOCOLS = {"single": "from one source (the column)", "multi": "from three to one (the column)"}
_DECISIONS = {
    "Accepted": "coverage",
    "Accuracy on those": "accuracy",
    "By confidence": "confidence_accuracy",
    "On the abstained": "abstained_accuracy",
}


def study_tables(runs: Runs) -> list[Table]:
    """Ours, then each part of the paper's tables for which a cell was started."""
    tables = [_areas(runs), _decisions(runs)]
    for number, (names, protocols, methods, measures, variants) in TABLES.items():
        for data, protocol in itertools.product(names, protocols):
            tasks = [Task(data, protocol, domain) for domain in BENCHMARKS[data].domains]
            if not runs.keys() & set(itertools.product(tasks, methods)):
                continue
            plain = measures == ("accuracy",)
            rows: dict[tuple[str, ...], list[Entry]] = {
                (variant, method_title(method), measure): [
                    _measure(runs, task, method, variant, measure) for task in tasks
                ]
                for variant in variants
                for method, measure in itertools.product(methods, measures)
            }
            what = "plain accuracy" if plain else f"the area by {' and by '.join(measures)}"
            caption = f"Table {number}: {what} on {title(data)}, {_PROTOCOLS[protocol]}"
            keys, columns = ("Variant", "Method", "Measure"), tuple(x.domain for x in tasks)
            tables.append(Table(f"table{number}", caption, keys, columns, rows))
    return tables


def run_records(runs: Runs) -> list[dict[str, Any]]:
    """For each seed of each test: what it was run with, and how sure its figures are."""
    records = []
    for keys, (task, method, test) in _tests(runs).items():
        for result in (x for x in runs[task, method] if test in x["tests"]):
            metrics = result["tests"][test]["metrics"]
            settings, figures = metrics["settings"], headline(metrics)
            score = settings["score"]
            records.append({
                **dict(zip(("task", "test", "method"), keys, strict=True)),
                "seed": result["seed"],
                "steps": result["recipe"]["steps"],
                "images": metrics["images"],
                "domains": ", ".join(metrics["domains"]),
                "styles": settings["num_styles"],
                "rule": f"{score} at {settings['threshold']}",
                "area": figures["auc"][score],
                **_ends("area", figures["auc_interval"], score),
                **_ends("gain", figures["auc_gain_interval"], score),
                **_ends("agreement", figures["auc_interval"], "agreement"),
                "AUGRC": metrics["augrc"][score],
                "error if unanimous": metrics["unanimous"]["error"],
            })  # fmt: skip
    return records


def _ends(name: str, intervals: Mapping[str, Any] | None, score: str) -> dict[str, float | None]:
    low, high = intervals[score] if intervals else (None, None)
    return {f"{name} low": low, f"{name} high": high}


def _tests(runs: Runs) -> dict[tuple[str, ...], tuple[Task, str, str]]:
    """Every test that was run, by its row's keys, with the paper's variants first."""
    names = {name for results in runs.values() for result in results for name in result["tests"]}
    return {
        (str(task), test, method_title(method)): (task, method, test)
        for task in dict.fromkeys(task for task, _ in runs)
        for test in (*VARIANTS, *sorted(names - set(VARIANTS)))
        for (its_task, method), results in runs.items()
        if its_task == task and any(test in result["tests"] for result in results)
    }


def _areas(runs: Runs) -> Table:
    measures = ("accuracy", *SCORES)
    rows = {key: [_measure(runs, *at, x) for x in measures] for key, at in _tests(runs).items()}
    caption = "Plain accuracy, and the area by every score"
    return Table("areas", caption, ("Task", "Test", "Method"), measures, rows)


def _decisions(runs: Runs) -> Table:
    rows = {
        key: [_decision(runs, *at, name) for name in _DECISIONS.values()]
        for key, at in _tests(runs).items()
    }
    caption = "Each run's rule, beside plain confidence when that accepts as many images"
    return Table("decisions", caption, ("Task", "Test", "Method"), tuple(_DECISIONS), rows)


def _decision(runs: Runs, task: Task, method: str, test: str, name: str) -> Entry:
    return _entry(runs, task, method, test, lambda metrics: metrics["decisions"][name])


def _measure(runs: Runs, task: Task, method: str, test: str, measure: str) -> Entry:
    kind, score = ("accuracy", "confidence") if measure == "accuracy" else ("auc", measure)
    entry = _entry(runs, task, method, test, lambda metrics: headline(metrics)[kind].get(score))
    return dataclasses.replace(entry, paper=published().get((task, method, test, measure)))


def _entry(
    runs: Runs, task: Task, method: str, test: str, value: Callable[[Mapping[str, Any]], Any]
) -> Entry:
    results = runs.get((task, method), ())
    values = [value(x["tests"][test]["metrics"]) for x in results if test in x["tests"]]
    return Entry([x for x in values if x is not None], sum(test in x["missing"] for x in results))
