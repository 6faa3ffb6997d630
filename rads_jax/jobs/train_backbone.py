"""An open-set objective with the backbone learning too, through the one training loop."""

import dataclasses
import functools
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from rads_jax.data.augment import Augmentation
from rads_jax.data.pipelines import Rows, drawn_batches
from rads_jax.methods.learner import Learner
from rads_jax.models.classifier import Classifier
from rads_jax.models.inputs import as_floats
from rads_jax.openset.fitting import Schedule, head_loss
from rads_jax.openset.objectives import Objective
from rads_jax.runtime import loop
from rads_jax.runtime.optimizers import Optimizer
from rads_jax.runtime.step import Plan, Task, Weights

if TYPE_CHECKING:
    from rads_jax.jobs.inheriting import Trainer

_LOG_EVERY = 10


def fit_network(
    trainer: Trainer, model: Classifier, objective: Objective, schedule: Schedule
) -> Classifier:
    """Trains or resumes all of `model`, on augmented images."""
    config, name = trainer.config, type(objective).__name__
    share = config[trainer.party].backbone_rate
    keys = jax.random.split(trainer.key(name), schedule.steps)
    drawn = np.asarray(jax.lax.map(lambda key: objective.draw(key, schedule.batch_size), keys))
    optimizer = Optimizer(share * schedule.learning_rate, final_share=0, head_factor=1 / share)
    task = Task(
        functools.partial(_loss, config.frozen_norm),
        Weights(model.variables["params"], model.variables.get("batch_stats", {})),
        (dataclasses.replace(model, variables={}, bank=None, stylizer=None), objective),
        optimizer.build(schedule.steps),
        functools.partial(
            drawn_batches, trainer.files, drawn.ravel(), size=model.preprocessing.size,
            augmentation=Augmentation(**config.augment), seed=config.seed,
        ),
    )  # fmt: skip
    plan = Plan(
        schedule.steps, schedule.batch_size, config.seed, _LOG_EVERY, config.checkpoint_every
    )
    (workdir := trainer.workdir / name).mkdir(parents=True, exist_ok=True)
    weights, _ = loop.train(task, plan, workdir, progress=trainer.progress)
    variables = {"params": weights.params, "batch_stats": weights.stats}
    return dataclasses.replace(model, variables=jax.device_put(variables))


def _loss(
    frozen_norm: bool, weights: Weights, frozen: Any, rows: Rows, key: jax.Array, progress: Any
) -> Any:
    model, objective = frozen
    learner = Learner(model, *weights, frozen_norm=frozen_norm)
    features = model.network.bind({}).pool(learner.late(learner.early(as_floats(rows["images"]))))
    own = {"params": weights.params["head"], "batch_stats": weights.stats.get("head", {})}
    loss, stats = head_loss(
        model.head, own, objective, features, jax.numpy.asarray(rows["rows"]), key
    )
    return loss, ({}, learner.stats | ({"head": stats} if stats else {}))
