"""Neural style smoothing (Mehra, Zhang, Kailkhura and Hamm, WACV 2024), around any method."""

import dataclasses
import math
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from rads_jax.errors import UsageError
from rads_jax.methods.base import Batch, Method, ParamPath, Result, accuracy, checked, cross_entropy
from rads_jax.methods.erm import ERM
from rads_jax.methods.learner import Learner


@dataclasses.dataclass(frozen=True)
class NSS(Method):
    """Adds Eq. 5 and 6 to a method's loss, so that restyled views are right and agree.

    With p the softmax of each view and m their mean for an image, the sum is
    `base + CE(p, label) + consistency_weight * KL(m || p) + sharpness_weight * H(m)`.

    Attributes:
        base: The loss on the images as they are.
        num_styles: Views of each image.
        consistency_weight: The paper's λ.
        sharpness_weight: Of H.
        sharpness: H is m's entropy, as in the authors' code, or its cross-entropy with the label,
            as Eq. 6 reads.
        style_spread: Of the source styles, as in `StyleBank.spread`. The paper's is 1.
    """

    base: Method = dataclasses.field(default_factory=ERM)
    num_styles: int = 4
    consistency_weight: float = 2.0
    sharpness_weight: float = 0.5
    sharpness: Literal["entropy", "cross_entropy"] = "entropy"
    style_spread: float = 1.0

    def __post_init__(self) -> None:
        if self.sharpness not in ("entropy", "cross_entropy"):
            raise UsageError(f"sharpness must be entropy or cross_entropy, not {self.sharpness!r}.")
        factors = self.consistency_weight, self.sharpness_weight, self.style_spread
        if not all(0 <= factor < math.inf for factor in factors):
            raise UsageError(f"NSS takes weights and a spread from 0 up, not {self}.")

    def init(self, params: Any, key: PRNGKeyArray) -> Any:
        """The base method's."""
        return self.base.init(params, key)

    def needs(self, path: ParamPath) -> bool:
        """As the base method says."""
        return self.base.needs(path)

    def loss(self, model: Learner, batch: Batch, key: PRNGKeyArray) -> Result:
        """The base loss and the three terms on the views."""
        base_key, style_key = jax.random.split(key)
        base, scalars = checked(self.base.loss(model, batch, base_key))
        bank = batch.bank.spread(self.style_spread)
        views = dataclasses.replace(batch, bank=bank).restyle(style_key, self.num_styles)
        logits = model(views.reshape(-1, *views.shape[2:])).reshape(*views.shape[:2], -1)
        terms = self.terms(logits, batch.labels)
        added = (
            terms["restyled"]
            + self.consistency_weight * terms["consistency"]
            + self.sharpness_weight * terms["sharpness"]
        )
        return base + added, scalars | terms

    def terms(
        self, logits: Float[Array, "batch styles classes"], labels: Int[Array, " batch"]
    ) -> dict[str, Array]:
        """The unweighted terms, and the accuracy, of the views. Gradients pass through the mean."""
        log_each = jax.nn.log_softmax(logits)
        log_mean = jax.nn.logsumexp(log_each, 1, keepdims=True) - math.log(logits.shape[1])
        mean = jnp.exp(log_mean)
        rows = logits.reshape(-1, logits.shape[-1]), labels.repeat(logits.shape[1])
        return {
            "restyled": cross_entropy(*rows),
            "consistency": (mean * (log_mean - log_each)).sum(-1).mean(),
            "sharpness": -(mean * log_mean).sum(-1).mean()
            if self.sharpness == "entropy"
            else cross_entropy(log_mean[:, 0], labels),
            "restyled_accuracy": accuracy(*rows),
        }
