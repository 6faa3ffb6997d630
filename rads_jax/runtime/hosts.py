"""Several processes as one, through `jax.distributed`. Each function also serves a lone process.

Every process computes, and only the lead touches the workdir, so hosts need share no disk.
"""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from rads_jax.errors import RadsError, UsageError


def join(coordinator: str | None = None, process: tuple[int, int] | None = None) -> None:
    """Joins the other processes. Call it before anything touches a device.

    Args:
        coordinator: `HOST:PORT` of process 0, which listens on that address alone. Without it,
            JAX reads the set-up of a TPU pod, Slurm or Open MPI.
        process: This process's index, and their number.
    """
    if (coordinator is None) != (process is None):
        raise UsageError("Give --coordinator HOST:PORT and --process I/N together.")
    try:
        if process is None:
            jax.distributed.initialize()
        else:
            jax.distributed.initialize(
                coordinator,
                num_processes=process[1],
                process_id=process[0],
                coordinator_bind_address=coordinator,
                cluster_detection_method="deactivate",
            )
    except (ValueError, RuntimeError) as error:
        raise RadsError(
            f"Could not join the other processes: {error} Outside a TPU pod, Slurm or Open MPI, "
            "give --coordinator HOST:PORT and --process I/N."
        ) from None


def is_lead() -> bool:
    """Whether this is the one process that writes."""
    return jax.process_index() == 0


def mesh() -> Mesh:
    """Every device of every process along `images`, with each process's own side by side."""
    ordered = sorted(jax.devices(), key=lambda device: device.process_index)
    return Mesh(np.array(ordered)[:, None], ("images", "styles"))


def connect(over: Mesh) -> None:
    """Opens the link among all devices, while the processes are in step.

    CPUs give up on opening it after 30 s, and one process can take that much longer to compile.
    """
    if jax.process_count() > 1:
        split = NamedSharding(over, PartitionSpec("images"))
        spread(np.zeros(jax.local_device_count(), np.float32), split).sum().block_until_ready()


def spread(tree: Any, sharding: NamedSharding) -> Any:
    """Global arrays, from this process's rows of them, or from its whole copy if none are split."""
    return jax.tree.map(
        lambda x: jax.make_array_from_process_local_data(sharding, np.asarray(x)), tree
    )


def from_lead(tree: Any) -> Any:
    """The lead's values of `tree`, on every process."""
    return tree if jax.process_count() == 1 else multihost_utils.broadcast_one_to_all(tree)


def anywhere(flag: bool) -> bool:
    """Whether `flag` is true in any process."""
    return bool(_gather(np.array(flag)).any())


def check_same(settings: Any) -> None:
    """Raises `UsageError` unless every process has the same JSON `settings`."""
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).digest()
    if len(np.unique(_gather(np.frombuffer(digest, np.uint8)), axis=0)) > 1:
        raise UsageError(
            "The processes differ in their config, data or weights. Give each the same command "
            "and its own full copy of the data."
        )


@contextlib.contextmanager
def together() -> Iterator[None]:
    """If the block fails in one process, it fails in all, where the others would wait for ever."""
    try:
        yield
    except BaseException:
        anywhere(True)
        raise
    if anywhere(False):
        raise RadsError("Another process stopped. Its output says why.")


def _gather(value: np.ndarray) -> np.ndarray:
    return value[None] if jax.process_count() == 1 else multihost_utils.process_allgather(value)
