"""Restyling a batch of images many ways, in chunks and over devices."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Float

from rads_jax.errors import UsageError
from rads_jax.models.arrays import Maps
from rads_jax.models.chunks import map_chunks, on_cpu, pad_rows
from rads_jax.models.inputs import Images, as_floats, check_images
from rads_jax.style.bank import StyleBank
from rads_jax.style.encoder import MIN_SIZE, Style
from rads_jax.style.stylizer import Stylizer

# How many views at 224x224 are worked on together, on a CPU and on an accelerator.
_CPU_VIEWS, _ACCELERATOR_VIEWS = 16, 256


def stylize(
    stylizer: Stylizer,
    images: Images,
    bank: StyleBank,
    *,
    style_strength: float | Array = 1.0,
    mesh: Mesh | None = None,
) -> Float[Array, "batch styles height width 3"]:
    """Every image in every style of `bank`, in [0, 1]. Pure and compiled.

    Args:
        stylizer: From `load_stylizer`.
        images: `[batch, height, width, 3]`, uint8 or floats in [0, 1], at least 16 pixels a side.
        bank: The styles. Slice it to choose some.
        style_strength: From 0, which keeps the image's own style, to 1.
        mesh: Set by `parallel`.
    """
    check_restyling(stylizer, images, bank, style_strength)
    return _stylize(stylizer, images, bank, style_strength, mesh)


@jax.jit(static_argnames="mesh")
def _stylize(
    stylizer: Stylizer, images: Images, bank: StyleBank, strength: Array, mesh: Mesh | None
) -> Array:
    styles = jax.tree.map(lambda x: jnp.broadcast_to(x, (len(images), *x.shape)), bank.levels)
    _, views = map_views(lambda x: x, stylizer, as_floats(images), styles, strength, mesh)
    return views


def check_restyling(
    stylizer: Stylizer, images: Images, bank: StyleBank, strength: float | Array
) -> None:
    """Raises `UsageError` unless these can be restyled together."""
    if not isinstance(stylizer, Stylizer) or not isinstance(bank, StyleBank):
        raise UsageError(
            f"Expected a Stylizer and a StyleBank, and got {type(stylizer).__name__} and "
            f"{type(bank).__name__}. Check the order of the arguments."
        )
    check_images(images, MIN_SIZE)
    bank.check_encoder(stylizer)
    if not len(bank):
        raise UsageError("The style bank is empty. Give at least one style.")
    check_share("style_strength", strength)


def check_share(name: str, value: float | Array) -> None:
    """Raises `UsageError` if `value` can be read and lies outside [0, 1]."""
    if not isinstance(value, jax.core.Tracer) and not 0 <= float(value) <= 1:
        raise UsageError(f"{name} must be from 0 to 1, not {value}.")


def map_views(
    function: Callable[[Maps], Any],
    stylizer: Stylizer,
    images: Maps,
    styles: Style,
    strength: float | Array,
    mesh: Mesh | None,
    chunk_size: int | None = None,
) -> tuple[Any, Any]:
    """Applies `function` to each plain image and to its views, without holding them all at once.

    Args:
        function: Maps a batch of images to arrays with one row each.
        stylizer: Encodes each image once.
        images: `[batch, height, width, 3]`.
        styles: Each image's own styles, with leaves `[batch, styles, channels]`.
        strength: The style strength.
        mesh: Devices along the axes `images` and `styles`. The first must divide the batch.
        chunk_size: The most images that `function` is given at once.

    Returns:
        The rows for the plain images, `[batch, ...]`, and for the views, `[batch, styles, ...]`.
    """
    at_224 = _CPU_VIEWS if on_cpu() else _ACCELERATOR_VIEWS
    limit = chunk_size or max(1, at_224 * 224**2 // max(224**2, images.shape[1] * images.shape[2]))

    def group(rows: tuple[Maps, Style]) -> tuple[Any, Any]:
        plain, own_styles = rows
        content = jax.vmap(stylizer.encoder)(plain[:, None])

        def some_styles(chunk: Style) -> tuple[Any, Any]:
            views = jax.vmap(stylizer.views, (0, 1, None), 1)(content, chunk, strength)
            # The plain images go with each chunk of views, so that `function` is compiled once.
            both = jnp.concatenate([plain[None], views])
            results = map_chunks(function, both.reshape(-1, *plain.shape[1:]), limit)
            results = jax.tree.map(lambda x: x.reshape(*both.shape[:2], *x.shape[1:]), results)
            return (
                jax.tree.map(lambda x: jnp.broadcast_to(x[:1], x[1:].shape), results),
                jax.tree.map(lambda x: x[1:], results),
            )

        by_style = jax.tree.map(lambda x: x.swapaxes(0, 1), own_styles)
        of_plain, of_views = map_chunks(some_styles, by_style, max(1, limit - 1))
        return (
            jax.tree.map(lambda x: x[0], of_plain),
            jax.tree.map(lambda x: x.swapaxes(0, 1), of_views),
        )

    def on_device(images: Maps, styles: Style) -> tuple[Any, Any]:
        together = 1 if on_cpu() else max(1, limit // (1 + styles[0].mean.shape[1]))
        return map_chunks(group, (images, styles), together)

    if mesh is None or mesh.size == 1:
        return on_device(images, styles)
    specs = PartitionSpec("images"), PartitionSpec("images", "styles")
    spread = jax.shard_map(on_device, mesh=mesh, in_specs=specs, out_specs=specs, check_vma=False)
    padded = jax.tree.map(lambda x: pad_rows(x, mesh.shape["styles"], axis=1), styles)
    plain, views = spread(images, padded)
    return plain, jax.tree.map(lambda x: x[:, : styles[0].mean.shape[1]], views)
