"""ERM and NSS steps in rads_jax, compiled as `rads train` compiles them."""

import itertools
from collections.abc import Callable

import jax
import numpy as np

import rads_jax as rads
from rads_jax.jobs.train_classifier import classifier_loss
from rads_jax.methods.fine_tuning import FineTuning, with_new_head
from rads_jax.runtime import devices, hosts
from rads_jax.runtime.optimizers import Optimizer
from rads_jax.runtime.step import Plan, Task, Weights, compile_step, initial_state


def training_step(
    method: str, precision: devices.PrecisionChoice, styles: np.ndarray, labels: np.ndarray
) -> Callable[[np.ndarray], float]:
    """One step on a batch of images, which gives the mean loss so far."""
    model = with_new_head(rads.load_model(precision=precision), tuple("abcdefg"))
    stylizer = rads.load_stylizer(precision=precision)
    tuning = FineTuning(rads.NSS(consistency_weight=5.0) if method == "nss" else rads.ERM())
    learnt, stats, rest = tuning.split(model, jax.random.key(0))
    frozen = rest, stylizer, rads.style_bank(stylizer, styles)
    plan = Plan(steps=1000, batch_size=len(labels), seed=0, log_every=1, checkpoint_every=1)
    optimizer = Optimizer(1e-3, "sgd").build(plan.steps)
    task = Task(classifier_loss(tuning), Weights(learnt, stats), frozen, optimizer, lambda *_: ())

    def rows(images: np.ndarray) -> dict[str, np.ndarray]:
        return {"images": images, "labels": labels, "domains": 0 * labels}

    mesh, numbers = hosts.mesh(), itertools.count(1)
    advance = compile_step(task, plan, mesh)
    state = initial_state(task, plan, rows(styles[:1].repeat(len(labels), 0)))
    state, frozen = hosts.spread((state, frozen), devices.sharding(mesh))

    def step(images: np.ndarray) -> float:
        nonlocal state
        parts = jax.tree.map(lambda x: x[None], rows(images))
        state, taken = advance(state, frozen, parts, np.int32(next(numbers)))
        return float(state.averages["loss"].compute()) if taken else np.nan

    return step
