"""A run's metrics, as JSON Lines, for TensorBoard, and through `logging`."""

import contextlib
import itertools
import logging
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from rads_jax.runtime.journals import append_journal, read_journal

type Log = Callable[[Mapping[str, Any]], None]

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def open_log(workdir: Path, start: int) -> Iterator[Log]:
    """Takes records with a `step`, after dropping any that a crash left beyond step `start`."""
    import tensorboardX  # Importing it sets an environment variable.

    path, events = workdir / "metrics.jsonl", workdir / "tensorboard"
    kept = list(itertools.takewhile(lambda record: record["step"] <= start, read_journal(path)))
    # Event files cannot be cut short, so they are drawn again from the journal.
    shutil.rmtree(events, ignore_errors=True)
    with (
        append_journal(path, keep=len(kept)) as append,
        tensorboardX.SummaryWriter(str(events.resolve()), flush_secs=10) as board,
    ):

        def draw(record: Mapping[str, Any]) -> None:
            for name in sorted(record.keys() - {"step"}):
                board.add_scalar(name, record[name], record["step"])

        def log(record: Mapping[str, Any]) -> None:
            append(record)
            draw(record)
            name = "loss" if "loss" in record else "validation"
            _log.info("Step %d: %s %.4g", record["step"], name, record[name])

        for record in kept:
            draw(record)
        if start:
            _log.info("Resuming after step %d.", start)
        yield log
