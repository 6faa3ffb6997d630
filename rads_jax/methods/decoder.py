"""A decoder's objective: Eq. 2 and 3, and the terms that keep content recognisable."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array

from rads_jax.models.arrays import Maps
from rads_jax.models.classifier import Classifier
from rads_jax.style.adain import Moments, colour, distance
from rads_jax.style.encoder import Encoder, Style
from rads_jax.style.stylizer import Stylizer


@dataclasses.dataclass(frozen=True)
class Objective:
    """The weight and form of each term.

    Attributes:
        content_weight: Of Eq. 2, the squared error between the view's relu4_1 and AdaIN's.
        style_weights: Of Eq. 3 at each level: the pixels, then relu1_1, relu2_1 and so on.
        relative: Measure each term against its size before restyling, so that an encoder's
            arbitrary scales do not set the balance. Otherwise use mean squared errors.
        critic_weight: Of the cosine distance between a classifier's late features of the view
            and of the image.
        fringe_weight: Of pixel-sized colour detail that the view has beyond the image's. Such
            fringes move an encoder's statistics cheaply, and are no part of any style.
        range_weight: Of the squared excess outside [0, 1]. If it is not 0, views are clipped
            before they are judged, as they are in use.
        both_ways: Also restyle the style images, which doubles the views for the same encoding.
    """

    content_weight: float
    style_weights: tuple[float, ...]
    relative: bool
    critic_weight: float
    fringe_weight: float
    range_weight: float
    both_ways: bool


def decoder_loss(
    objective: Objective,
    stylizer: Stylizer,
    judge: Encoder,
    critic: Classifier | None,
    content: Maps,
    style: Maps,
) -> tuple[Array, dict[str, Array]]:
    """The loss, and its unweighted terms, for restyling each of `content` as its row of `style`.

    Args:
        objective: What to weigh.
        stylizer: Holds the decoder being trained.
        judge: The stylizer's encoder, continued as deep as the style loss looks.
        critic: Needed if `objective.critic_weight` is not 0.
        content: `[batch, height, width, 3]` in [0, 1].
        style: The same shape.
    """
    if objective.both_ways:
        # Interleaved, each image takes the style of the next.
        images = jnp.stack([content, style], 1).reshape(-1, *content.shape[1:])
        before = judge(images)
        target = jax.tree.map(lambda x: jnp.roll(x, -1, 0), before.style)
    else:
        before, target = judge(content), judge(style).style

    raw = stylizer.decode(before, target)
    views = jnp.clip(raw, 0, 1) if objective.range_weight else raw
    after = judge(views)

    wanted = colour(before.whitened[4], target[4])
    content_error = jnp.square(colour(after.whitened[4], after.style[4]) - wanted).mean()
    if objective.relative:
        content_error /= jnp.square(wanted).mean()
        style_errors = remaining_distance(before.style, after.style, target)
    else:
        style_errors = jnp.stack(list(map(_squared_error, after.style, target, strict=True)))

    terms = {"content": (objective.content_weight, content_error)}
    for level, weight in enumerate(objective.style_weights):
        terms[f"style_{level}"] = (weight, style_errors[level])
    added = _colour_detail(views) - _colour_detail(before.images)
    terms["fringe"] = (objective.fringe_weight, jnp.maximum(added, 0).mean())
    terms["range"] = (objective.range_weight, jnp.square(raw - views).mean())
    if critic is not None:
        late = zip(critic.late_features(before.images), critic.late_features(views), strict=True)
        drift = jnp.stack([_cosine_distance(a, b) for a, b in late]).mean()
        terms["critic"] = (objective.critic_weight, drift)
    loss = jnp.stack([weight * term for weight, term in terms.values() if weight]).sum()
    return loss, {name: term for name, (_, term) in terms.items()}


def remaining_distance(before: Style, after: Style, target: Style) -> Array:
    """For each level, the mean distance to the target style as a share of what it was before."""
    levels = zip(before, after, target, strict=True)
    return jnp.stack([distance(a, t).mean() / (distance(b, t).mean() + 1e-6) for b, a, t in levels])


def _colour_detail(images: Maps) -> Array:
    """The size of the chroma's second differences, down and across, at every pixel."""
    chroma = images - images.mean(-1, keepdims=True)
    return jnp.concatenate([jnp.abs(jnp.diff(chroma, 2, axis)).ravel() for axis in (1, 2)])


def _squared_error(a: Moments, b: Moments) -> Array:
    return jnp.square(a.mean - b.mean).mean() + jnp.square(a.std - b.std).mean()


def _cosine_distance(a: Maps, b: Maps) -> Array:
    ab, aa, bb = ((x * y).sum((1, 2, 3)) for x, y in ((a, b), (a, a), (b, b)))
    return 1 - (ab * jax.lax.rsqrt(aa * bb + 1e-6)).mean()
