"""Training state on disk, through Orbax. It is saved from the host, so it fits any devices."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from orbax.checkpoint import v1 as ocp


class Checkpoints:
    """The latest two states of one run."""

    def __init__(self, checkpointer: Any) -> None:
        self._checkpointer = checkpointer

    def restore[State](self, fresh: State) -> State:
        """The latest state, as NumPy arrays in the structure of `fresh`, or else `fresh`."""
        if self._checkpointer.latest is None:
            return fresh
        return self._checkpointer.load(None, jax.tree.map(np.asarray, fresh))

    def save(self, step: int, state: Any) -> None:
        """Saves `state`, unless `step` is saved already."""
        latest = self._checkpointer.latest
        if latest is None or latest.step < step:
            self._checkpointer.save(step, jax.tree.map(np.asarray, state), force=True)


@contextlib.contextmanager
def open_checkpoints(folder: Path) -> Iterator[Checkpoints]:
    """Opens `folder` in the lead process, and clears any checkpoint a crash left unfinished."""
    context = ocp.Context()
    if jax.process_count() > 1:
        context.multiprocessing.active_processes = {0}
    with ocp.training.Checkpointer(
        folder.resolve(),
        context=context,
        preservation_policy=ocp.training.preservation_policies.LatestN(2),
        cleanup_tmp_directories=True,
    ) as checkpointer:
        yield Checkpoints(checkpointer)
