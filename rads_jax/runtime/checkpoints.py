"""Training state on disk, through Orbax."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import jax
from orbax.checkpoint import v1 as ocp

State = TypeVar("State")


class Checkpoints:
    """The latest two states of one run."""

    def __init__(self, checkpointer: Any) -> None:
        self._checkpointer = checkpointer

    def restore(self, fresh: State) -> State:
        """The latest state, laid out on the devices as `fresh` is; `fresh` if there is none."""
        if self._checkpointer.latest is None:
            return fresh
        abstract = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=x.sharding), fresh
        )
        return self._checkpointer.load(None, abstract)

    def save(self, step: int, state: Any) -> None:
        """Saves `state`, unless `step` is saved already."""
        latest = self._checkpointer.latest
        if latest is None or latest.step < step:
            self._checkpointer.save(step, state, force=True)


@contextlib.contextmanager
def open_checkpoints(folder: Path) -> Iterator[Checkpoints]:
    """Opens `folder`, and clears any checkpoint that a crash left unfinished."""
    with ocp.training.Checkpointer(
        folder.resolve(),
        preservation_policy=ocp.training.preservation_policies.LatestN(2),
        cleanup_tmp_directories=True,
    ) as checkpointer:
        yield Checkpoints(checkpointer)
