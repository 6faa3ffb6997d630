"""What a vendor's model carries for its clients, and reading an open-set model's answers."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from rads_jax.errors import UsageError
from rads_jax.models.classifier import Classifier
from rads_jax.models.network import Features
from rads_jax.openset.losses import Joint, inheritability, known_confidence
from rads_jax.openset.prototypes import Prototypes

# The collection of a model's variables that describes its source.
_SOURCE = "source"


def joint_logits(model: Classifier, features: Features) -> Joint:
    """The logits of the known and the negative classes."""
    return _apply(model.head, model.head_variables, features, "joint")


def target_logits(model: Classifier, features: Features) -> Joint:
    """`joint_logits`, with the head's batch norms taking their statistics from `features`."""
    return _apply(model.head, model.head_variables, features, "joint", True)


def embeddings(model: Classifier, features: Features) -> Array:
    """The features in the pre-classifier space."""
    return _apply(model.head, model.head_variables, features, "embed")


def answers(model: Classifier, features: Features) -> Int[Array, " batch"]:
    """Each row's index among the model's class names, of which `unknown` is the last."""
    return _apply(model.head, model.head_variables, features, "__call__").argmax(-1)


def for_clients(
    model: Classifier, prototypes: Prototypes, held_out: Features, operating_point: float
) -> Classifier:
    """`model` with its operating point, and with the summary of the source that clients need.

    Args:
        model: A trained open-set model.
        prototypes: Of the images that it was trained on.
        held_out: Features of other source images.
        operating_point: An image is known if the margin of its best class over the best negative
            one is this share of the median margin among `held_out`.
    """
    logits, known = joint_logits(model, held_out), model.head.known
    margins = logits[:, :known].max(-1) - logits[:, known:].max(-1)
    model = _with_params(model, offset=operating_point * jnp.median(margins))
    source = dataclasses.asdict(prototypes) | {"confidence": known_confidence(logits, known).mean()}
    return dataclasses.replace(model, variables=model.variables | {_SOURCE: source})


def for_adapting(model: Classifier, keep_point: bool) -> Classifier:
    """`model` without what `for_clients` gave it, which no longer holds once it learns.

    With `keep_point`, the operating point moves into the negative classes, where a loss sees it.
    """
    variables = {name: x for name, x in model.variables.items() if name != _SOURCE}
    model = dataclasses.replace(model, variables=variables)
    own = model.head_variables
    offset, last = own["params"]["offset"], own["params"]["classes"]
    if keep_point:
        last = last | {"bias": jnp.asarray(last["bias"]).at[model.head.known :].add(offset)}
    return _with_params(model, offset=jnp.zeros(()), classes=last)


def check_vendors(model: Classifier, name: str = "The model") -> None:
    """Raises `UsageError` unless `model` is as a vendor made it."""
    if not getattr(model, "open_set", False):
        raise UsageError(f"{name} is not an inheritable model. Give one from `rads vendor`.")
    if _SOURCE not in model.variables:
        raise UsageError(f"{name} is adapted already. Give the vendor's own model.")


def source_prototypes(model: Classifier) -> Prototypes:
    """The class means in a vendor's model."""
    return Prototypes(*(model.variables[_SOURCE][x.name] for x in dataclasses.fields(Prototypes)))


def model_inheritability(model: Classifier, features: Features) -> Array:
    """I of a vendor's model, for a target with these features."""
    logits = joint_logits(model, features)
    return inheritability(logits, model.head.known, model.variables[_SOURCE]["confidence"])


def _with_params(model: Classifier, **params: Any) -> Classifier:
    own = model.head_variables
    return model.with_head(own | {"params": own["params"] | params})


@jax.jit(static_argnames=("head", "method", "train"))
def _apply(head: Any, variables: Any, x: Features, method: str, train: bool = False) -> Array:
    mode = {"train": True} if train else {}
    return head.apply(variables, x, method=method, mutable="batch_stats", **mode)[0]
