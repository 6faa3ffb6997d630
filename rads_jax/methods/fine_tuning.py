"""Fine-tuning a pretrained classifier with a method: what learns, and the loss over it."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, PRNGKeyArray

from rads_jax.methods.base import Batch, Method, checked
from rads_jax.methods.learner import Learner
from rads_jax.models.classifier import Classifier
from rads_jax.models.network import EARLY_PARTS, STAGE_PARTS


@dataclasses.dataclass(frozen=True)
class FineTuning:
    """A method, and how much of the network it may change.

    Attributes:
        method: The objective.
        frozen_stages: How many of the four stages, from the first, are left as they are.
        frozen_norm: Keep the pretrained batch-norm statistics. Scales and biases still learn.
    """

    method: Method
    frozen_stages: int = 0
    frozen_norm: bool = False

    def split(self, model: Classifier, key: PRNGKeyArray) -> tuple[Any, Any, Classifier]:
        """The parameters that learn, the statistics, and `model` with only its other parameters."""
        params = model.variables["params"]
        frozen = [part for parts in STAGE_PARTS[: self.frozen_stages] for part in parts]
        flat = flatten_dict(params)
        fixed = {p: x for p, x in flat.items() if p[0] in frozen and not self.method.needs(p)}
        learnt = {
            "network": unflatten_dict({p: x for p, x in flat.items() if p not in fixed}),
            "method": self.method.init(params, key),
        }
        rest = dataclasses.replace(model, variables={"params": unflatten_dict(fixed)})
        return learnt, model.variables.get("batch_stats", {}), rest

    def join(self, learnt: Any, stats: Any, rest: Classifier) -> Classifier:
        """The whole model again, from what `split` gave."""
        flat = flatten_dict(rest.variables["params"]) | flatten_dict(learnt["network"])
        variables = {"params": unflatten_dict(flat), "batch_stats": stats}
        return dataclasses.replace(rest, variables=variables)

    def loss(
        self, learnt: Any, stats: Any, rest: Classifier, batch: Batch, key: PRNGKeyArray
    ) -> tuple[Array, tuple[dict[str, Array], Any]]:
        """The method's loss, with its scalars and the statistics that its passes leave."""
        model = Learner(
            rest,
            self.join(learnt, stats, rest).variables["params"],
            stats,
            learnt["method"],
            self.frozen_stages,
            self.frozen_norm,
            fixed_early=learnt["network"].keys().isdisjoint(EARLY_PARTS),
        )
        loss, scalars = checked(self.method.loss(model, batch, key))
        return loss, (scalars, model.stats)


def with_new_head(model: Classifier, class_names: tuple[str, ...]) -> Classifier:
    """`model` for other classes. The head starts at zero, so no noise reaches its features."""
    backbone, count = model.backbone(), len(class_names)
    head = {"kernel": jnp.zeros((backbone.feature_count, count)), "bias": jnp.zeros(count)}
    return dataclasses.replace(
        backbone.with_head({"params": head}),
        network=backbone.network.clone(num_classes=count),
        class_names=class_names,
        origin=model.origin,
    )
