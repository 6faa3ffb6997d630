"""One training step: what it is given, the state that it carries, and how it is compiled."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from clu import metrics
from flax import struct
from jax.sharding import Mesh
from jaxtyping import Array, PRNGKeyArray

from rads_jax.runtime import devices


class Weights(NamedTuple):
    """What the gradient moves, and what the loss itself does, such as batch-norm statistics."""

    params: Any
    stats: Any


# (weights, frozen, batch, key, share of the steps done) -> loss, (scalars to log, new stats)
type Loss = Callable[
    [Weights, Any, Any, PRNGKeyArray, Array], tuple[Array, tuple[Mapping[str, Array], Any]]
]


@dataclasses.dataclass(frozen=True)
class Task:
    """What to train.

    Attributes:
        loss: A pure function.
        weights: Their initial values.
        frozen: Arrays that the loss reads and training leaves alone.
        optimizer: The gradient rule.
        batches: Given an index and a size, this process's rows of that batch and those after it.
        validate: Scores weights at each checkpoint, in every process. Higher is better.
    """

    loss: Loss
    weights: Weights
    frozen: Any
    optimizer: optax.GradientTransformation
    batches: Callable[[int, int], Iterable[Any]]
    validate: Callable[[Weights], float] | None = None


@dataclasses.dataclass(frozen=True)
class Plan:
    """How to train it.

    Attributes:
        steps: Updates of the weights.
        batch_size: Examples in each, over all devices.
        seed: With the step's number, fixes its key.
        log_every: Steps between lines of metrics.
        checkpoint_every: Steps between checkpoints.
        accumulate: Parts that a batch is taken in, one after another, to save memory.
        average_from: The result is the mean of the weights from this share of the steps on.
        keep_best: The result is that of the checkpoint that validates best, and not the last.
    """

    steps: int
    batch_size: int
    seed: int
    log_every: int
    checkpoint_every: int
    accumulate: int = 1
    average_from: float = 1.0
    keep_best: bool = False


@struct.dataclass
class State:
    """What one step hands to the next.

    Attributes:
        step: How many are done.
        weights: The latest.
        mean: Their running mean, if the plan averages.
        optimizer: Its state.
        averages: Of each scalar since the last line of metrics.
    """

    step: Array
    weights: Weights
    mean: Weights | None
    optimizer: optax.OptState
    averages: dict[str, metrics.Average]

    @property
    def result(self) -> Weights:
        """The weights to use if training ended here."""
        return self.weights if self.mean is None else self.mean


def initial_state(task: Task, plan: Plan, batch: Any) -> State:
    """The state before any step. `batch` needs only the shapes of one part."""
    arguments = task.weights, task.frozen, batch, jax.random.key(0), jnp.zeros(())
    _, (scalars, _) = jax.eval_shape(task.loss, *arguments)
    return State(
        step=jnp.zeros((), jnp.int32),
        weights=task.weights,
        mean=task.weights if plan.average_from < 1 else None,
        optimizer=jax.jit(task.optimizer.init)(task.weights.params),
        averages={name: metrics.Average.empty() for name in ("loss", *scalars)},
    )


def compile_step(task: Task, plan: Plan, mesh: Mesh) -> Callable[..., tuple[State, Array]]:
    """`(state, frozen, parts, number) -> (state, whether the step was taken)`.

    The state is donated. `parts` is a batch with leaves `[accumulate, rows, ...]`, whose rows are
    split over `mesh`. `number` counts steps from 1.
    """
    copied = devices.sharding(mesh)
    return jax.jit(
        functools.partial(_step, task, plan),
        in_shardings=(copied, copied, devices.sharding(mesh, None, "images"), copied),
        out_shardings=copied,
        donate_argnums=0,
    )


def _step(
    task: Task, plan: Plan, state: State, frozen: Any, parts: Any, number: Array
) -> tuple[State, Array]:
    grads, scalars, stats = _gradient(task, plan, state, frozen, parts)
    updates, optimizer = task.optimizer.update(grads, state.optimizer, state.weights.params)
    weights = Weights(optax.apply_updates(state.weights.params, updates), stats)
    mean = None
    if state.mean is not None:
        count = jnp.maximum(number - int(plan.average_from * plan.steps), 1)
        mean = optax.incremental_update(weights, state.mean, 1 / count.astype(jnp.float32))
    averages = {
        name: average.merge(metrics.Average.from_model_output(scalars[name]))
        for name, average in state.averages.items()
    }
    after = State(state.step + 1, weights, mean, optimizer, averages)
    # A bad step changes nothing, nor does any that the host had queued behind it.
    finite = jnp.isfinite(scalars["loss"].sum() + optax.tree.norm((updates, stats)))
    taken = finite & (after.step == number)
    return optax.tree.where(taken, after, state), taken


def _gradient(task: Task, plan: Plan, state: State, frozen: Any, parts: Any) -> tuple[Any, ...]:
    """The mean gradient of the parts, their scalars, and the statistics after the last."""
    key = jax.random.fold_in(jax.random.key(plan.seed), state.step)
    progress = state.step.astype(jnp.float32) / plan.steps

    def add_part(carry: tuple[Any, Any], index: Any) -> tuple[tuple[Any, Any], Any]:
        total, stats = carry
        part = jax.tree.map(lambda x: x[index], parts)

        def loss(params: Any) -> Any:
            part_key = jax.random.fold_in(key, index)
            return task.loss(Weights(params, stats), frozen, part, part_key, progress)

        (value, (scalars, moved)), grads = jax.value_and_grad(loss, has_aux=True)(params)
        total = optax.tree.add_scale(total, 1 / plan.accumulate, grads)
        return (total, moved), {**scalars, "loss": value}

    params = state.weights.params
    start = optax.tree.zeros_like(params), state.weights.stats
    if plan.accumulate == 1:
        (grads, stats), scalars = add_part(start, 0)
    else:
        (grads, stats), scalars = jax.lax.scan(add_part, start, jnp.arange(plan.accumulate))
    return grads, scalars, stats
