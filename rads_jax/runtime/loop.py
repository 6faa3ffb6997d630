"""The training loop. A job brings a loss, an optimiser and batches; the loop does the rest."""

import contextlib
import dataclasses
import functools
import itertools
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import optax
from clu import metrics
from flax import struct
from jaxtyping import Array, PRNGKeyArray

from rads_jax.errors import RadsError, UsageError
from rads_jax.runtime import devices
from rads_jax.runtime.checkpoints import open_checkpoints
from rads_jax.runtime.files import append_journal, read_journal
from rads_jax.runtime.progress import Progress, silent

# (params, frozen, batch, key) -> (loss, other scalars to log)
Loss = Callable[[Any, Any, Any, PRNGKeyArray], tuple[Array, Mapping[str, Array]]]


@dataclasses.dataclass(frozen=True)
class Task:
    """What to train.

    Attributes:
        loss: A pure function of `(params, frozen, batch, key)`.
        params: The initial values of what is learnt.
        frozen: Arrays that the loss reads and training leaves alone.
        optimizer: The gradient rule.
        batches: Gives the batches from a step on, and always the same batch for a step.
    """

    loss: Loss
    params: Any
    frozen: Any
    optimizer: optax.GradientTransformation
    batches: Callable[[int], Iterable[Any]]


@struct.dataclass
class State:
    """All that a resumed run needs, including the averages since the last log line."""

    step: Array
    params: Any
    optimizer: optax.OptState
    averages: dict[str, metrics.Average]


def train(
    task: Task,
    workdir: Path,
    *,
    steps: int,
    seed: int,
    log_every: int,
    checkpoint_every: int,
    on_checkpoint: Callable[[int, Any], None] = lambda step, params: None,
    progress: Progress = silent,
) -> Any:
    """Trains to `steps` from the latest checkpoint in `workdir`, and returns the parameters.

    Raises:
        RadsError: The loss or its gradient stopped being finite.
        KeyboardInterrupt: SIGINT or SIGTERM arrived. Like the above, it follows a checkpoint.
    """
    mesh = devices.mesh(batch=jax.local_device_count())
    copied, split = devices.sharding(mesh), devices.sharding(mesh, "batch")
    advance = jax.jit(
        functools.partial(_step, task, seed),
        in_shardings=(copied, copied, split),
        out_shardings=copied,
        donate_argnums=0,
    )
    frozen = jax.device_put(task.frozen, copied)
    log_path = workdir / "metrics.jsonl"

    with contextlib.ExitStack() as stack:
        checkpoints = stack.enter_context(open_checkpoints(workdir / "checkpoints"))
        fresh = _initial_state(task, mesh.size)
        # Copied, because the step donates its state and the caller still owns `task.params`.
        state = checkpoints.restore(jax.device_put(jax.tree.map(jnp.copy, fresh), copied))
        start = int(state.step)
        logged = sum(record["step"] <= start for record in read_journal(log_path))
        log = stack.enter_context(append_journal(log_path, keep=logged))
        stopping = stack.enter_context(_deferred_signals())

        progress("Training", start, steps)
        for step, batch in zip(range(start + 1, steps + 1), task.batches(start), strict=False):
            state = advance(state, frozen, batch)
            if int(state.step) < step:
                checkpoints.save(step - 1, state)
                raise RadsError(
                    f"The loss or its gradient is not finite at step {step}. The state before it "
                    f"is saved in {workdir}. Start a new run with a lower learning rate."
                )
            if step % log_every == 0 or step == steps:
                averages = jax.device_get(state.averages)
                log({"step": step} | {name: float(m.compute()) for name, m in averages.items()})
                state = dataclasses.replace(state, averages=_empty(state.averages))
            if step % checkpoint_every == 0 or step == steps or stopping.is_set():
                checkpoints.save(step, state)
                if stopping.is_set():
                    raise KeyboardInterrupt
                on_checkpoint(step, state.params)
            progress("Training", step, steps)
    return jax.device_get(state.params)


def _step(task: Task, seed: int, state: State, frozen: Any, batch: Any) -> State:
    key = jax.random.fold_in(jax.random.key(seed), state.step)
    gradient = jax.value_and_grad(task.loss, has_aux=True)
    (loss, scalars), grads = gradient(state.params, frozen, batch, key)
    updates, optimizer = task.optimizer.update(grads, state.optimizer, state.params)
    averages = {
        name: state.averages[name].merge(metrics.Average.from_model_output(value))
        for name, value in {"loss": loss, **scalars}.items()
    }
    after = State(state.step + 1, optax.apply_updates(state.params, updates), optimizer, averages)
    # A bad step changes nothing, the counter included: that is how the host finds out.
    finite = jnp.isfinite(loss) & jnp.isfinite(optax.tree.norm(updates))
    return optax.tree.where(finite, after, state)


def _initial_state(task: Task, device_count: int) -> State:
    (batch,) = itertools.islice(task.batches(0), 1)
    size = len(jax.tree.leaves(batch)[0])
    if size % device_count:
        raise UsageError(
            f"A batch of {size} cannot be split over {device_count} devices. "
            f"Set config.batch_size to a multiple of {device_count}."
        )
    _, scalars = jax.eval_shape(task.loss, task.params, task.frozen, batch, jax.random.key(0))
    optimizer = task.optimizer.init(task.params)
    return State(jnp.zeros((), jnp.int32), task.params, optimizer, _empty(["loss", *scalars]))


def _empty(names: Iterable[str]) -> dict[str, metrics.Average]:
    return {name: metrics.Average.empty() for name in names}


@contextlib.contextmanager
def _deferred_signals() -> Iterator[threading.Event]:
    """Turns SIGINT and SIGTERM into a flag, so that the loop stops between steps."""
    arrived = threading.Event()
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                before = signal.signal(number, lambda *_: arrived.set())
                stack.callback(signal.signal, number, before)
        yield arrived
