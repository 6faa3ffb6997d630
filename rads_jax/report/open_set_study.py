"""The tables and figures of open-set sweeps: Kundu et al.'s, before and after adaptation."""

import collections
import itertools
import statistics
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from rads_jax.report.charts import Chart, Line
from rads_jax.report.open_set_analysis import BINS, TOP_SHARES
from rads_jax.report.runs import Runs, title
from rads_jax.report.typesetting import Entry, Table

_STAGES = ("before", "after")
_MEASURES = {"HOS": "hos", "OS": "os", "OS*": "os_star", "UNK": "unk"}
_ONE_SIDED = {"OS*": "os_star", "called unknown": "called_unknown"}


class _Client(NamedTuple):
    """One adaptation."""

    data: str
    method: str
    test: str
    task: str
    seed: int
    options: dict[str, Any]
    figures: dict[str, Any]


def open_set_tables(runs: Runs) -> list[Table]:
    """For each data set and test: every task and their mean, by recipe, stage and measure."""
    tables = []
    plain = [client for client in _clients(runs) if not client.options["axis"]]
    for (data, test), clients in _grouped(plain, "data", "test").items():
        tasks = sorted({client.task for client in clients})
        both = any(client.figures["after"]["hos"] is not None for client in clients)
        rows: dict[tuple[str, ...], list[Entry]] = {}
        for (method,), own in _grouped(clients, "method").items():
            for stage, (name, key) in itertools.product(
                _STAGES, (_MEASURES if both else _ONE_SIDED).items()
            ):
                rows[method, stage, name] = _row(own, tasks, stage, key)
            if own[0].options["analyse"]:
                for stage, group in itertools.product(_STAGES, ("known", "unknown")):
                    path = stage, "analysis", "proxy_distance", group
                    rows[method, stage, f"proxy A-distance, {group}"] = _row(own, tasks, *path)
        rows = {key: row for key, row in rows.items() if any(entry.values for entry in row)}
        keys, columns = ("Recipe", "Adapting", "Measure"), (*tasks, "mean")
        tables.append(Table("open_set", f"{title(data)}: {test}", keys, columns, rows))
    return tables


def open_set_charts(runs: Runs) -> list[Chart]:
    """Sensitivity, inheritability against accuracy, and the analyses of single tasks."""
    clients = list(_clients(runs))
    analysed = _grouped([x for x in clients if x.options["analyse"]], "method", "task")
    stages = [
        (f"{method}, {task}, {stage}", its[0].figures[stage]["analysis"])
        for (method, task), its in analysed.items()
        for stage in _STAGES
    ]
    middles = ((BINS[1:] + BINS[:-1]) / 2).tolist()
    weights = {
        name: [Line(group, "", middles, counts, ".-") for group, counts in its["weights"].items()]
        for name, its in stages
    }
    precision = {
        f"{method}, {task}": [
            Line(stage, "", TOP_SHARES.tolist(), its[0].figures[stage]["analysis"]["precision"])
            for stage in _STAGES
        ]
        for (method, task), its in analysed.items()
    }
    embedding = {
        name: [Line(group, "", x, y, ".") for group, (x, y) in its["embedding"].items()]
        for name, its in stages
    }
    charts = [
        _sensitivity([client for client in clients if client.options["axis"]]),
        _inheritability([client for client in clients if not client.options["axis"]]),
        Chart("open_set_weights", "The histogram of w", weights, "w", "Images"),
        Chart(
            "open_set_precision", "Pseudo-labels of the images with the highest w", precision,
            "Share of the target", "Precision",
        ),
        Chart("open_set_embedding", "The pre-classifier space, by t-SNE", embedding, "", ""),
    ]  # fmt: skip
    return [chart for chart in charts if chart.panels]


def _clients(runs: Runs) -> Iterator[_Client]:
    for (task, method), results in runs.items():
        for result in results:
            for name, test in result["tests"].items():
                for target, figures in test["metrics"]["targets"].items():
                    where = f"{'+'.join(result['sources'])} to {target}"
                    yield _Client(
                        task.data, method, name, where, result["seed"], test["options"], figures
                    )


def _grouped(clients: Sequence[_Client], *fields: str) -> dict[tuple[Any, ...], list[_Client]]:
    groups = collections.defaultdict(list)
    for client in clients:
        groups[tuple(getattr(client, field) for field in fields)].append(client)
    return groups


def _row(clients: Sequence[_Client], tasks: Sequence[str], *path: str) -> list[Entry]:
    """The last entry has the mean over the tasks of each seed that has them all."""
    values: dict[int, dict[str, float]] = collections.defaultdict(dict)
    for client in clients:
        value: Any = client.figures
        for key in path:
            value = value.get(key)
        if value is not None:
            values[client.seed][client.task] = value
    means = [statistics.fmean(x.values()) for x in values.values() if len(x) == len(tasks)]
    return [
        *(Entry([x[task] for x in values.values() if task in x]) for task in tasks),
        Entry(means),
    ]


def _sensitivity(clients: Sequence[_Client]) -> Chart:
    """A method's name up to its first plus is its line, so that `paper+K8` lies on `paper`'s."""
    points: dict[str, Any] = collections.defaultdict(lambda: collections.defaultdict(dict))
    for client, (name, key) in itertools.product(clients, list(_MEASURES.items())[:2]):
        if (value := client.figures["after"][key]) is not None:
            panel = points[f"{title(client.data)}: {client.options['axis']}"]
            line = panel[client.method.partition("+")[0], name]
            line.setdefault(client.options["at"], []).append(value)
    panels = {
        heading: [
            Line(
                method, name, sorted(line), [float(np.mean(line[x])) for x in sorted(line)],
                ".-" if name == "HOS" else ".--",
            )
            for (method, name), line in lines.items()
        ]
        for heading, lines in points.items()
    }  # fmt: skip
    return Chart(
        "open_set_sensitivity", "Sensitivity, after adapting", panels, "Value", "Mean score"
    )


def _inheritability(clients: Sequence[_Client]) -> Chart:
    scored = [client for client in clients if client.figures["after"]["hos"] is not None]
    panels = {
        f"{title(data)}: {method}": [
            Line(
                f"to {target}", "", [x.figures["inheritability"] for x in its],
                [x.figures["after"]["hos"] for x in its], "o",
            )
            for target in sorted({x.task.partition(" to ")[2] for x in own})
            for its in [[x for x in own if x.task.endswith(f" to {target}")]]
        ]
        for (data, method), own in _grouped(scored, "data", "method").items()
    }  # fmt: skip
    caption = "Inheritability against accuracy, for each source and seed"
    return Chart("open_set_inheritability", caption, panels, "Inheritability", "HOS after adapting")
