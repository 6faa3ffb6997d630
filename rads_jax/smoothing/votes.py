"""The voting half of Algorithm 1 of Mehra et al. (2024): classify restyled copies, and count."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt8

from rads_jax.errors import UsageError
from rads_jax.models.arrays import Maps
from rads_jax.models.inputs import Images, as_floats, in_range
from rads_jax.smoothing.selection import draw_styles
from rads_jax.style.bank import StyleBank
from rads_jax.style.stylizer import Stylizer
from rads_jax.style.views import check_restyling, map_views

type Model = Callable[[Maps], Float[Array, "batch classes"]]

# A blank picture may have grain up to the first deviation, and shapes up to the second.
_GRAIN, _SHAPES = 6 / 255, 0.75 / 255


@struct.dataclass
class Votes:
    """What a model said of each image and of its restyled views.

    Attributes:
        counts: How many views voted for each class. All zero where the image is not `valid`.
        styles: The index in the bank of each view's style.
        view_labels: The class that each view voted for.
        mean_probabilities: The softmax, averaged over the views.
        plain_probabilities: The softmax on the image as it is. This does not vote.
        valid: The image was within [0, 1], and the model's output for it was finite.
        blank: The image is one flat colour, give or take grain, so its views show the styles alone.
        open_set: The last class is `unknown`, as the model's attribute of this name said.
        previews: If they were asked for, small copies of the plain image and then of each view.
    """

    counts: Int[Array, "*batch classes"]
    styles: Int[Array, "*batch styles"]
    view_labels: Int[Array, "*batch styles"]
    mean_probabilities: Float[Array, "*batch classes"]
    plain_probabilities: Float[Array, "*batch classes"]
    valid: Bool[Array, "*batch"]
    blank: Bool[Array, "*batch"]
    open_set: bool = struct.field(pytree_node=False, default=False)
    previews: UInt8[Array | np.ndarray, "*batch views side side 3"] | None = None

    @property
    def plain_label(self) -> Int[Array, "*batch"]:
        """The model's answer without smoothing."""
        return self.plain_probabilities.argmax(-1)

    @property
    def plain_confidence(self) -> Float[Array, "*batch"]:
        """The probability of that answer."""
        return self.plain_probabilities.max(-1)


def smooth(
    model: Model,
    stylizer: Stylizer,
    bank: StyleBank,
    images: Images,
    key: PRNGKeyArray,
    num_styles: int = 10,
    *,
    style_strength: float | Array = 1.0,
    chunk_size: int | None = None,
    preview_size: int = 0,
    mesh: Mesh | None = None,
) -> Votes:
    """Restyles each image `num_styles` ways and classifies every view, in one XLA call.

    This estimates Eq. 4, `argmax_y P_s[f(h(AdaIN(g(x), g(s)))) = y]`. It is pure: use it under
    `jit` (with `num_styles` static), `vmap`, `pmap` or `grad`. Pass the votes to `decide`.

    Args:
        model: From `load_model`, or any JAX function from float images in [0, 1] to logits.
        stylizer: From `load_stylizer`.
        bank: The source styles. Each image draws its own, evenly across the bank's domains.
        images: `[batch, height, width, 3]`, uint8 or floats in [0, 1], at the model's size.
        key: With an image's pixels, fixes its styles. Use the same key for every batch.
        num_styles: The paper's n. No style is drawn twice, so at most `len(bank)`.
        style_strength: From 0, which keeps the image's own style, to 1.
        chunk_size: The most views to classify at once. Lower it to save memory.
        preview_size: The side of `Votes.previews`. With 0 there are none.
        mesh: Set by `parallel`.

    Raises:
        UsageError: An argument is wrong. Traced images cannot be checked, so those that are out
            of range are marked in `Votes.valid`.
    """
    check_restyling(stylizer, images, bank, style_strength)
    bank.check_count(num_styles)
    if chunk_size is not None and chunk_size < 1:
        raise UsageError(f"chunk_size must be at least 1, not {chunk_size}.")
    if isinstance(key, int):
        raise UsageError(f"key must be a JAX key, such as jax.random.key({key}).")
    static = num_styles, chunk_size, preview_size, mesh
    return _smooth(as_pytree(model), stylizer, bank, images, key, style_strength, *static)


def as_pytree(model: Model) -> Model:
    """`model` in a form that `jit` takes as an argument."""
    if not callable(model):
        raise UsageError(f"model must be callable, and this is a {type(model).__name__}.")
    is_function = jax.tree_util.all_leaves([model])
    return jax.tree_util.Partial(model) if is_function else model


@jax.jit(static_argnames=("num_styles", "chunk_size", "preview_size", "mesh"))
def _smooth(
    model: Model,
    stylizer: Stylizer,
    bank: StyleBank,
    images: Images,
    key: PRNGKeyArray,
    strength: Array,
    num_styles: int,
    chunk_size: int | None,
    preview_size: int,
    mesh: Mesh | None,
) -> Votes:
    floats = as_floats(images)
    chosen = draw_styles(key, floats, bank.domains, num_styles)
    styles = jax.tree.map(lambda x: x[chosen], bank.levels)

    def look(views: Maps) -> tuple[Array, ...]:
        small = [shrink(views, preview_size)] if preview_size else []
        return probabilities(model(views), views), *small

    plain, views = map_views(look, stylizer, floats, styles, strength, mesh, chunk_size)
    votes = tally(floats, chosen, plain[0], views[0], getattr(model, "open_set", False))
    previews = jnp.concatenate([plain[1][:, None], views[1]], 1) if preview_size else None
    return dataclasses.replace(votes, previews=previews)


def plain_votes(model: Model, images: Images) -> Votes:
    """What `smooth` would give with no styles. Only the score `confidence` applies. Pure."""
    floats = as_floats(images)
    plain, none = probabilities(model(floats), floats), jnp.zeros((len(floats), 0), jnp.int32)
    return tally(floats, none, plain, plain[:, None][:, :0], getattr(model, "open_set", False))


def check_logits(logits: Any, count: int) -> None:
    """Raises `UsageError` unless a model's output has the shape for `count` images."""
    shape: tuple[int, ...] = getattr(logits, "shape", ())
    if len(shape) != 2 or shape[0] != count or shape[1] < 2:
        raise UsageError(
            f"The model must give logits of shape [{count}, classes], with two classes or "
            f"more, and gave a {type(logits).__name__} of shape {list(shape)}."
        )


def probabilities(logits: Array, views: Maps) -> Float[Array, "batch classes"]:
    """The softmax of a model's `logits` on `views`, or NaN where either is unsound."""
    check_logits(logits, len(views))
    # The logits and the views are checked themselves: XLA's fused maxima can drop a NaN, and
    # so can a model. A logit of -inf only rules its class out.
    sound = (logits < jnp.inf).all(-1) & jnp.isfinite(logits).any(-1)
    sound &= jnp.isfinite(views).all((1, 2, 3))
    return jnp.where(sound[:, None], jax.nn.softmax(logits.astype(jnp.float32)), jnp.nan)


@jax.jit(static_argnames="open_set")
def tally(images: Maps, chosen: Array, plain: Array, views: Array, open_set: bool) -> Votes:
    """Votes from the probabilities on `images` and on their `views` in the `chosen` styles.

    A view whose style is -1 was never made. Its probabilities must be zero, and it does not vote.
    """
    valid = in_range(images) & jnp.isfinite(plain).all(-1) & jnp.isfinite(views).all((-2, -1))
    cast = chosen >= 0
    labels = jnp.where(cast, views.argmax(-1), -1)
    counts = jax.nn.one_hot(labels, views.shape[-1], dtype=jnp.int32).sum(1)
    return Votes(
        counts=jnp.where(valid[:, None], counts, 0),
        styles=chosen,
        view_labels=labels,
        mean_probabilities=views.mean(1, where=cast[..., None]) if views.size else plain,
        plain_probabilities=plain,
        valid=valid,
        blank=_is_blank(images),
        open_set=open_set,
    )


@jax.jit(static_argnames="side")
def shrink(images: Images, side: int) -> UInt8[Array, "batch side side 3"]:
    """Small copies of `images`, for a person to look at."""
    small = jax.image.resize(as_floats(images), (len(images), side, side, 3), "linear")
    return jnp.round(255 * small.clip(0, 1)).astype(jnp.uint8)


def _is_blank(images: Maps) -> Bool[Array, " batch"]:
    """Lens caps and empty scans too: grain averages out of a thumbnail, and faint shapes do not."""
    thumbnails = jax.image.resize(images, (len(images), 14, 14, 3), "linear")
    return ((images.std((1, 2)) < _GRAIN) & (thumbnails.std((1, 2)) < _SHAPES)).all(-1)
