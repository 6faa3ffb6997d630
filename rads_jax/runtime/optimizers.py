"""The optimiser that a config's `optimizer` section describes."""

import dataclasses
from typing import Any

import jax
import optax

from rads_jax.runtime.configs import check_rules


@dataclasses.dataclass(frozen=True)
class Optimizer:
    """SGD or Adam, with a linear warm-up and a cosine decay.

    Attributes:
        learning_rate: At the end of the warm-up.
        name: `adam` or `sgd`.
        warmup_steps: Over which the rate rises from 0.
        final_share: Of the rate, at the last step. With 1 it stays constant.
        momentum: SGD's.
        b2: Adam's.
        weight_decay: This multiple of each parameter is added to its gradient, as in PyTorch.
        clip_norm: The greatest norm of the gradient. 0 turns clipping off.
        head_factor: Multiplies the rate of every parameter under the name `head`.
    """

    learning_rate: float
    name: str = "adam"
    warmup_steps: int = 0
    final_share: float = 1.0
    momentum: float = 0.0
    b2: float = 0.999
    weight_decay: float = 0.0
    clip_norm: float = 0.0
    head_factor: float = 1.0

    def __post_init__(self) -> None:
        values = dataclasses.asdict(self)
        rules = {"name": (self.name in ("adam", "sgd"), "adam or sgd")}
        rules |= {key: (values[key] > 0, "above 0") for key in ("learning_rate", "head_factor")}
        rules |= {key: (0 <= values[key] < 1, "from 0 to below 1") for key in ("momentum", "b2")}
        for key in ("warmup_steps", "final_share", "weight_decay", "clip_norm"):
            rules[key] = (values[key] >= 0, "at least 0")
        if self.name == "adam":
            rules["momentum"] = (self.momentum == 0, "0 with adam")
        check_rules(values, rules, "optimizer.")

    def build(self, steps: int) -> optax.GradientTransformation:
        """The gradient rule for a run of `steps`."""
        rate = optax.warmup_cosine_decay_schedule(
            init_value=0.0,
            peak_value=self.learning_rate,
            warmup_steps=min(self.warmup_steps, steps - 1),
            decay_steps=steps,
            end_value=self.learning_rate * self.final_share,
        )
        return optax.chain(
            optax.clip_by_global_norm(self.clip_norm) if self.clip_norm else optax.identity(),
            optax.add_decayed_weights(self.weight_decay),
            optax.adam(rate, b2=self.b2)
            if self.name == "adam"
            else optax.sgd(rate, self.momentum or None),
            optax.masked(optax.scale(self.head_factor), _in_head),
        )


def _in_head(params: Any) -> Any:
    return jax.tree.map_with_path(lambda path, _: jax.tree_util.DictKey("head") in path, params)
