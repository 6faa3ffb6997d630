"""`rads sweep`: trains and tests every cell of a grid, and keeps a small result file for each."""

import fnmatch
import logging
from pathlib import Path

import jax
from ml_collections import ConfigDict

from rads_jax.errors import RadsError, UsageError
from rads_jax.jobs.cells import Cell, check_folders, list_cells
from rads_jax.jobs.evaluate import evaluate
from rads_jax.jobs.train import train
from rads_jax.jobs.workdirs import environment
from rads_jax.report.results import RESULT_FORMAT_VERSION, RESULTS, Result, difference, read_result
from rads_jax.runtime.files import BusyError, PathLike, claim, share, write_json
from rads_jax.runtime.progress import Progress, silent

_log = logging.getLogger(__name__)


def sweep(
    config: ConfigDict,
    workdir: PathLike,
    *,
    dry_run: bool = False,
    shard: tuple[int, int] = (0, 1),
    only: str = "*",
    progress: Progress = silent,
) -> dict[str, str]:
    """Runs the cells that are not done, and returns each one's status by its name.

    A status is `done`, `to do`, `unfinished`, `no data`, `running elsewhere`, or `failed: why`.

    Args:
        config: From `load_config`.
        workdir: A new or empty folder, or that of any other sweep, whose cells are then shared.
        dry_run: Only gives the statuses, and writes nothing.
        shard: `(i, n)` takes every nth cell, from the ith.
        only: Takes the cells whose names match this shell pattern.
        progress: Told of each cell's training and tests.
    """
    folder, (index, count) = Path(workdir), shard
    if not 0 <= index < count:
        raise UsageError(f"shard must be like (0, 4), counting from 0, not {shard}.")
    cells = [cell for cell in list_cells(config) if fnmatch.fnmatchcase(cell.name, only)]
    if not cells:
        raise UsageError(f"No cell's name matches {only!r}. --dry-run without --only lists them.")
    statuses = {cell.name: _status(cell, folder) for cell in cells[index::count]}
    if dry_run:
        return statuses
    waiting = [cell for cell in cells if statuses.get(cell.name, "done") != "done"]
    if any(cell.train.data.root for cell in cells):
        waiting = [cell for cell in waiting if cell.train.data.root]
    check_folders(config, waiting)
    share(folder, "sweep")
    (folder / RESULTS).mkdir(exist_ok=True)
    for cell in waiting:
        try:
            with claim(folder / "cells" / cell.name, {"job": "cell"}):
                if _status(cell, folder) != "done":  # Another process may have got here first.
                    _run(cell, config, folder, progress)
                statuses[cell.name] = _status(cell, folder)
        except BusyError:
            statuses[cell.name] = "running elsewhere"
        _log.info("%s: %s", cell.name, statuses[cell.name])
    return statuses


def _path(cell: Cell, folder: Path) -> Path:
    return folder / RESULTS / f"{cell.name}.json"


def _status(cell: Cell, folder: Path) -> str:
    path = _path(cell, folder)
    result: Result = read_result(path) if path.exists() else {"status": "to do", "tests": {}}
    if change := difference(result, cell.recipe, cell.tests):
        raise UsageError(f"{path} is of a different run: {change}. Choose another workdir.")
    if result["tests"].keys() >= cell.tests.keys():
        return "done"
    if result["status"] == "failed":
        return f"failed: {result['error']}"
    if not cell.train.data.root:
        return "no data"
    return "unfinished" if result["status"] == "unfinished" else "to do"


def _run(cell: Cell, config: ConfigDict, folder: Path, progress: Progress) -> None:
    """The result file says `unfinished` until the end, so a killed cell stays visible too."""
    path, work, data = _path(cell, folder), folder / "cells" / cell.name, cell.train.data
    result: Result = {
        "format_version": RESULT_FORMAT_VERSION,
        **{key: getattr(cell, key) for key in ("data", "method", "sources", "seed")},
        "status": "unfinished",
        "error": None,
        "recipe": cell.recipe,
        "environment": environment(),
        "training": None,
        "tests": read_result(path)["tests"] if path.exists() else {},
    }
    write_json(path, result)
    try:
        _log.info("%s: training", cell.name)
        trained = train(cell.train, work / "train", progress=progress)
        result["training"] = {key: trained.results[key] for key in ("step", "validation", "notes")}
        shared = {"stylizer": cell.train.stylizer, "precision": cell.train.precision}
        for name, options in cell.tests.items():
            _log.info("%s: testing on %s", cell.name, name)
            metrics = evaluate(
                data.root, work / "tests" / name, trained.model, **shared | dict(options),
                benchmark=data.benchmark, layout=data.layout, seed=cell.seed,
                paintings=config.paintings or None, frost=config.frost or None, progress=progress,
            )  # fmt: skip
            result["tests"][name] = {"options": options, "metrics": metrics}
            write_json(path, result)
        result["status"] = "done"
    except Exception as error:  # A user's method can raise anything, and the other cells go on.
        kind = "" if isinstance(error, RadsError) else f"{type(error).__name__}: "
        result |= {"status": "failed", "error": kind + " ".join(str(error).split())}
    write_json(path, result)
    jax.clear_caches()  # Compiled programs would otherwise pile up, cell after cell.
