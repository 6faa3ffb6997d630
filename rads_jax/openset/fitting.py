"""Minimising an objective: the loss over a head's variables, and a whole run in one XLA call."""

import dataclasses
from typing import Any

import jax
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from rads_jax.models.inheritable import InheritableHead
from rads_jax.models.network import Features
from rads_jax.openset.objectives import Objective, Rows

type Views = Float[Array, "views images features"]


@dataclasses.dataclass(frozen=True)
class Schedule:
    """Adam for `steps`, from `learning_rate` down a cosine to nothing."""

    steps: int
    batch_size: int
    learning_rate: float

    def optimizer(self) -> optax.GradientTransformation:
        """The gradient rule."""
        return optax.adam(optax.cosine_decay_schedule(self.learning_rate, max(1, self.steps)))


def head_loss(
    head: InheritableHead,
    variables: Any,
    objective: Objective,
    features: Features,
    rows: Rows,
    key: PRNGKeyArray,
) -> tuple[Array, Any]:
    """`objective` on one batch, and the batch-norm statistics that it leaves."""
    stats = variables.get("batch_stats", {})
    params = {
        name: jax.lax.stop_gradient(part) if name in objective.frozen else part
        for name, part in variables["params"].items()
    }

    def joint(x: Features) -> Array:
        nonlocal stats
        own, train = {"params": params, "batch_stats": stats}, not objective.frozen_norm
        logits, moved = head.apply(own, x, train, method="joint", mutable="batch_stats")
        stats = moved.get("batch_stats", {})
        return logits

    loss = objective.loss(joint, features, rows, key)
    return loss, stats


@jax.jit(static_argnames=("head", "schedule"))
def fit_head(
    key: PRNGKeyArray,
    head: InheritableHead,
    variables: Any,
    objective: Objective,
    features: Views,
    schedule: Schedule,
) -> tuple[Any, Float[Array, " steps"]]:
    """Trains `head` on fixed features, and gives its variables and each step's loss.

    `features` are `[views, images, features]`, and `variables` are the head's, from Flax.

    Each time that an image is drawn, it comes in one of its views at random.
    """
    optimizer = schedule.optimizer()

    def step(carry: tuple[Any, Any, Any], key: PRNGKeyArray) -> tuple[Any, Array]:
        params, stats, state = carry
        rows_key, view_key, loss_key = jax.random.split(key, 3)
        rows = objective.draw(rows_key, schedule.batch_size)
        batch = features[jax.random.randint(view_key, rows.shape, 0, len(features)), rows]

        def loss(params: Any) -> tuple[Array, Any]:
            own = {"params": params, "batch_stats": stats}
            return head_loss(head, own, objective, batch, rows, loss_key)

        (value, stats), grads = jax.value_and_grad(loss, has_aux=True)(params)
        updates, state = optimizer.update(grads, state, params)
        return (optax.apply_updates(params, updates), stats, state), value

    start = (
        variables["params"],
        variables.get("batch_stats", {}),
        optimizer.init(variables["params"]),
    )
    (params, stats, _), losses = jax.lax.scan(step, start, jax.random.split(key, schedule.steps))
    return {"params": params, "batch_stats": stats}, losses
