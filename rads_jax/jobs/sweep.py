"""`rads sweep`: trains and tests every cell of a grid, and keeps a small result file for each."""

import fnmatch
import logging
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from rads_jax.errors import RadsError, UsageError
from rads_jax.jobs.cells import Cell, check_data, list_cells
from rads_jax.jobs.workdirs import environment
from rads_jax.report.results import (
    REPORT,
    RESULT_FORMAT_VERSION,
    RESULTS,
    UNFINISHED,
    Result,
    difference,
    read_result,
)
from rads_jax.runtime.files import BusyError, PathLike, check_writable, claim, share, write_json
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

    A status is `done`, `done with errors`, `to do`, `unfinished`, `no data`, `running elsewhere`,
    or `failed: why`.

    Args:
        config: From `load_config`.
        workdir: A new or empty folder, or that of any other sweep, whose cells are then shared.
        dry_run: Only checks the config and gives the statuses. It writes nothing.
        shard: `(i, n)` takes every nth cell, from the ith.
        only: Takes the cells whose names match this shell pattern.
        progress: Told of each cell's training and tests.
    """
    folder, (index, count) = Path(workdir), shard
    if not 0 <= index < count:
        raise UsageError(f"shard must be like (0, 4), counting from 0, not {shard}.")
    if not dry_run:
        check_writable(folder)
    cells = [cell for cell in list_cells(config) if fnmatch.fnmatchcase(cell.name, only)]
    if not cells:
        raise UsageError(f"No cell's name matches {only!r}. --dry-run without --only lists them.")
    statuses = {cell.name: _status(cell, folder) for cell in cells[index::count]}
    waiting = [cell for cell in cells[index::count] if not statuses[cell.name].startswith("done")]
    runnable = [cell for cell in waiting if cell.train.data.root]
    check_data(config, runnable)
    if dry_run:
        return statuses
    if waiting and not any(cell.train.data.root for cell in cells):
        flags = " or ".join(dict.fromkeys(f"--config.data.{cell.data}.root" for cell in waiting))
        raise UsageError(f"The sweep has no images. Give {flags}.")

    share(folder, "sweep", (RESULTS, REPORT))
    (folder / RESULTS).mkdir(exist_ok=True)
    for cell in runnable:
        try:
            with claim(folder / "cells" / cell.name, {"job": "cell"}):
                if not _status(cell, folder).startswith("done"):  # Another process may have run it.
                    _run(cell, config, folder, progress)
                statuses[cell.name] = _status(cell, folder)
        except BusyError:
            statuses[cell.name] = "running elsewhere"
        _log.info("%s: %s", cell.name, statuses[cell.name])
    return statuses


def _path(cell: Cell, folder: Path) -> Path:
    return folder / RESULTS / f"{cell.name}.json"


def _so_far(cell: Cell, folder: Path) -> Result:
    path = _path(cell, folder)
    return read_result(path) if path.exists() else {"training": {}, "missing": {}, "tests": {}}


def _status(cell: Cell, folder: Path) -> str:
    result = _so_far(cell, folder)
    if change := difference(result, cell.recipe, cell.tests):
        raise UsageError(
            f"{_path(cell, folder)} is of a different run: {change}. Give the first value to "
            "continue it, or choose another workdir. For another score or threshold alone, delete "
            "that file, and the saved votes are measured again."
        )
    if result["tests"].keys() >= cell.tests.keys():
        errors = any(result["tests"][name]["metrics"]["errors"] for name in cell.tests)
        return "done with errors" if errors else "done"
    reasons = [why for name, why in result["missing"].items() if name in cell.tests]
    return min(reasons, default="to do" if cell.train.data.root else "no data")  # Failures first.


def _run(cell: Cell, config: ConfigDict, folder: Path, progress: Progress) -> None:
    """Each test is listed as `missing` until it is done, so a killed cell stays visible too."""
    path, work = _path(cell, folder), folder / "cells" / cell.name
    before = _so_far(cell, folder)
    tests, missing = before["tests"], before["missing"]
    # Finished work may come from another machine or release.
    earlier = [*before.get("earlier_environments", []), before.get("environment")]
    result: Result = {
        "format_version": RESULT_FORMAT_VERSION,
        **{key: getattr(cell, key) for key in ("data", "method", "sources", "seed", "recipe")},
        **{"environment": environment(), "earlier_environments": [x for x in earlier if x]},
        **{"training": before["training"], "missing": missing, "tests": tests},
    }

    def mark_the_rest(why: str) -> None:
        missing.update({name: why for name in cell.tests if name not in tests})
        write_json(path, result)

    mark_the_rest(UNFINISHED)
    try:
        _log.info("%s: training", cell.name)
        training, run_test = cell.kind.start(cell, config, work, progress)
        _record_training(cell, training, result)
    except Exception as error:  # A user's method can raise anything, and the other cells go on.
        mark_the_rest(_failure(error))
        return
    mark_the_rest(UNFINISHED)
    for name in [name for name in cell.tests if name not in tests]:
        _log.info("%s: testing on %s", cell.name, name)
        try:
            tests[name] = {"options": cell.tests[name], "metrics": run_test(name)}
            del missing[name]
        except Exception as error:
            missing[name] = _failure(error)
        write_json(path, result)
    jax.clear_caches()  # Compiled programs would otherwise pile up, cell after cell.


def _record_training(cell: Cell, training: dict[str, Any], result: Result) -> None:
    """Leaves in `result` only the tests of that very model."""
    if result["training"].get("sha256") != training["sha256"]:
        if others := result["tests"].keys() - cell.tests.keys():
            raise RadsError(
                f"The test {min(others)} is of a model that is gone, and training again gave "
                "other weights. Put the cell's folder back, or choose another workdir."
            )
        result["tests"].clear()
    result["training"] = training


def _failure(error: Exception) -> str:
    kind = "" if isinstance(error, RadsError) else f"{type(error).__name__}: "
    return f"failed: {kind}{' '.join(str(error).split())}"
