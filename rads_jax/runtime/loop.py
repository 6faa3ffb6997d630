"""The training loop. A job brings a loss, an optimiser and batches; the loop does the rest."""

import contextlib
import dataclasses
import itertools
import signal
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from rads_jax.errors import RadsError, UsageError
from rads_jax.runtime import devices, hosts
from rads_jax.runtime.checkpoints import open_checkpoints
from rads_jax.runtime.logs import open_log
from rads_jax.runtime.progress import Progress, silent
from rads_jax.runtime.step import Plan, State, Task, Weights, compile_step, initial_state

# Asking other processes whether to stop waits for the devices, so it is not done at every step.
_ASK_EVERY = 10


class Chosen(NamedTuple):
    """The checkpoint that a run ends with, and its validation score, which is -inf without one."""

    step: np.ndarray
    score: np.ndarray
    weights: Weights | None


def train(
    task: Task,
    plan: Plan,
    workdir: Path,
    *,
    on_checkpoint: Callable[[int, Weights], None] = lambda step, weights: None,
    progress: Progress = silent,
) -> tuple[Weights, Chosen]:
    """Trains from the latest checkpoint in `workdir`, and returns the weights and whose they are.

    Every process calls it. Only the lead uses `workdir` and calls `on_checkpoint`.

    Raises:
        RadsError: The loss or its gradient stopped being finite.
        KeyboardInterrupt: SIGINT or SIGTERM arrived. Like the above, it follows a checkpoint.
    """
    check_batch_size(plan)
    mesh = hosts.mesh()
    copied, split = devices.sharding(mesh), devices.sharding(mesh, None, "images")
    advance = compile_step(task, plan, mesh)

    with contextlib.ExitStack() as stack:
        with hosts.together():
            state, chosen = _fresh(task, plan)
            if hosts.is_lead():
                checkpoints = stack.enter_context(open_checkpoints(workdir / "checkpoints"))
                saved: Any = checkpoints.restore({"state": state, "chosen": chosen})
                state, chosen = saved["state"], saved["chosen"]
                log = stack.enter_context(open_log(workdir, int(state.step)))
        state, chosen = hosts.from_lead((state, chosen))
        hosts.connect(mesh)
        start = int(state.step)
        # Copied, because the step donates its state and a CPU device can share the host's memory.
        state = hosts.spread(jax.tree.map(np.array, state), copied)
        frozen = hosts.spread(task.frozen, copied)
        stopping = stack.enter_context(_deferred_signals())

        def write(records: list[dict[str, Any]], save: bool) -> None:
            with hosts.together():
                if hosts.is_lead():
                    for record in records:
                        log(record)
                    if save:
                        checkpoints.save(int(state.step), {"state": state, "chosen": chosen})

        progress("Training", start, plan.steps)
        taken: Any = True
        steps = range(start + 1, plan.steps + 1)
        for step, parts in zip(steps, _parts(task, plan, start), strict=False):
            before = taken
            state, taken = advance(state, frozen, hosts.spread(parts, split), np.int32(step))
            # Waiting for the step before this one keeps the devices busy.
            healthy = bool(before)
            ask = jax.process_count() == 1 or step % _ASK_EVERY == 0
            stop = ask and hosts.anywhere(stopping.is_set())
            logs, saves = (
                step % every == 0 or step == plan.steps
                for every in (plan.log_every, plan.checkpoint_every)
            )
            if not healthy or logs or saves or stop:
                if not taken:
                    write([], save=True)
                    raise RadsError(
                        f"The loss or its gradient is not finite at step {int(state.step) + 1}. "
                        f"The state before it is saved in {workdir}. Start a new run with a lower "
                        "learning rate."
                    )
                records = []
                if logs:
                    records.append({"step": step} | _averages(state))
                    zeros = jax.tree.map(np.zeros_like, state.averages)
                    state = dataclasses.replace(state, averages=hosts.spread(zeros, copied))
                if saves and task.validate:
                    score = task.validate(state.result)
                    records.append({"step": step, "validation": score})
                    chosen = _choose(plan, chosen, step, score, state.result)
                write(records, save=saves or stop)
            if saves:
                with hosts.together():
                    if hosts.is_lead():
                        on_checkpoint(step, jax.device_get(state.result))
            if stop:
                raise KeyboardInterrupt
            progress("Training", step, plan.steps)
        if hosts.anywhere(stopping.is_set()):  # It came during the last validation or save.
            raise KeyboardInterrupt
    if chosen.weights is None:
        return jax.device_get(state.result), chosen._replace(step=np.array(plan.steps))
    return chosen.weights, chosen


def check_batch_size(plan: Plan) -> None:
    """Raises `UsageError` unless every device gets the same rows of every part of a batch."""
    multiple = jax.device_count() * plan.accumulate
    if plan.batch_size % multiple:
        raise UsageError(
            f"A batch of {plan.batch_size} cannot be split over {jax.device_count()} device(s) in "
            f"{plan.accumulate} part(s). Set --config.batch_size to a multiple of {multiple}."
        )


def _fresh(task: Task, plan: Plan) -> tuple[State, Chosen]:
    def whole(rows: np.ndarray) -> jax.ShapeDtypeStruct:
        shape = (plan.batch_size // plan.accumulate, *rows.shape[2:])
        return jax.ShapeDtypeStruct(shape, rows.dtype)

    state = initial_state(task, plan, jax.tree.map(whole, next(_parts(task, plan, 0))))
    weights = task.weights if plan.keep_best else None
    return state, Chosen(np.array(0, np.int32), np.array(-np.inf, np.float32), weights)


def _parts(task: Task, plan: Plan, start: int) -> Iterator[Any]:
    """This process's rows for each step after `start`, with leaves `[accumulate, rows, ...]`."""
    parts = task.batches(start * plan.accumulate, plan.batch_size // plan.accumulate)
    for group in itertools.batched(parts, plan.accumulate, strict=True):
        yield jax.tree.map(lambda *leaves: np.stack(leaves), *group)


def _averages(state: State) -> dict[str, float]:
    return {name: float(m.compute()) for name, m in jax.device_get(state.averages).items()}


def _choose(plan: Plan, chosen: Chosen, step: int, score: float, weights: Weights) -> Chosen:
    """The later of two checkpoints, unless the best is kept and it scores lower."""
    if plan.keep_best and np.float32(score) < chosen.score:
        return chosen
    kept = jax.tree.map(np.array, weights) if plan.keep_best else None
    return Chosen(np.array(step, np.int32), np.array(score, np.float32), kept)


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
