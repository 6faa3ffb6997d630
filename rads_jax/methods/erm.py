"""Empirical risk minimisation: cross-entropy on the source images."""

import dataclasses

from jaxtyping import PRNGKeyArray

from rads_jax.methods.base import Batch, Method, Result, accuracy, cross_entropy
from rads_jax.methods.learner import Learner


@dataclasses.dataclass(frozen=True)
class ERM(Method):
    """The baseline."""

    def loss(self, model: Learner, batch: Batch, key: PRNGKeyArray) -> Result:
        """Cross-entropy."""
        logits = model(batch.images)
        return cross_entropy(logits, batch.labels), {"accuracy": accuracy(logits, batch.labels)}
