"""Training state on disk, through Orbax. It is saved from the host, so it fits any devices."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from orbax.checkpoint import v1 as ocp

from rads_jax.errors import RadsError


class Checkpoints:
    """The latest two states of one run."""

    def __init__(self, checkpointer: Any, folder: Path) -> None:
        self._checkpointer, self._folder = checkpointer, folder

    def restore[State](self, fresh: State) -> State:
        """The latest state, as NumPy arrays in the structure of `fresh`, or else `fresh`."""
        if (latest := self._checkpointer.latest) is None:
            return fresh
        try:
            return self._checkpointer.load(None, jax.tree.map(np.asarray, fresh))
        except Exception as error:  # Orbax and TensorStore raise many kinds.
            raise RadsError(
                f"The checkpoint {self._folder / str(latest.step)} cannot be read "
                f"({_cause(error)}). Delete that folder, and run the same command again to resume "
                "from the one before."
            ) from error

    def save(self, step: int, state: Any) -> None:
        """Saves `state`, unless `step` is saved already."""
        latest = self._checkpointer.latest
        if latest is None or latest.step < step:
            arrays = jax.tree.map(np.asarray, state)
            try:
                # Room is tried first, because Orbax prints a traceback for each write that fails.
                with tempfile.TemporaryFile(dir=self._folder) as trial:
                    trial.writelines(bytes(x.nbytes) for x in jax.tree.leaves(arrays))
                self._checkpointer.save(step, arrays, force=True)
            except (OSError, ValueError) as error:  # TensorStore raises the latter.
                raise OSError(f"{self._folder} cannot be written: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    """Without TensorStore's long list of its own source lines."""
    return " ".join(str(error).partition(" [source locations")[0].split())[-400:]


@contextlib.contextmanager
def open_checkpoints(folder: Path) -> Iterator[Checkpoints]:
    """Opens `folder` in the lead process, and clears any checkpoint a crash left unfinished."""
    context = ocp.Context()
    if jax.process_count() > 1:
        context.multiprocessing.active_processes = {0}
    checkpointer = ocp.training.Checkpointer(
        folder.resolve(),
        context=context,
        preservation_policy=ocp.training.preservation_policies.LatestN(2),
        cleanup_tmp_directories=True,
    )
    try:
        yield Checkpoints(checkpointer, folder)
    finally:
        with contextlib.suppress(ValueError):  # A failed save again, which has been raised.
            checkpointer.close()
