"""Style banks: the encoder statistics of source images, with their domains."""

import dataclasses
import math
import numbers
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Int

from rads_jax.errors import UsageError
from rads_jax.models.chunks import map_chunks, on_cpu
from rads_jax.models.inputs import Images, as_floats, check_images
from rads_jax.style.encoder import MIN_SIZE, Encoder, Style
from rads_jax.style.stylizer import Stylizer


@struct.dataclass
class StyleBank:
    """A sequence of styles. `len(bank)` counts them; `bank[:4]` and `bank[[0, 7]]` are banks.

    Attributes:
        levels: For the pixels and each encoder level, moments of shape `[styles, channels]`.
        domains: Each style's index into `domain_names`.
        domain_names: The source domains.
        encoder: The checksum of the encoder that made the statistics.
    """

    levels: Style = struct.field(repr=False)
    domains: Int[Array, " styles"] = struct.field(repr=False)
    domain_names: tuple[str, ...] = struct.field(pytree_node=False)
    encoder: str = struct.field(pytree_node=False)

    def __len__(self) -> int:
        return len(self.domains)

    def __getitem__(self, index: Any) -> StyleBank:
        if not isinstance(index, jax.core.Tracer):
            index = np.arange(len(self))[index]  # NumPy refuses what is out of range; JAX clamps.
        return jax.tree.map(lambda x: jnp.asarray(x)[index.reshape(-1)], self)

    def spread(self, factor: float) -> StyleBank:
        """The same styles, `factor` times as far from their mean. Their colours stay as they are.

        One domain's styles are much alike, so they hardly change its own images. A moment that
        would fall below zero stops there. Under `jit`, `factor` is static.
        """
        if not 0 <= factor < math.inf:
            raise UsageError(f"Styles are spread by a factor from 0 up, not {factor}.")

        def farther(moment: Array) -> Array:
            offset = moment - moment.mean(0, keepdims=True)
            return jnp.maximum(moment + (factor - 1) * offset, 0)  # No ReLU's moment is negative.

        colours, *features = self.levels
        return dataclasses.replace(self, levels=(colours, *jax.tree.map(farther, features)))

    def averaged(self, size: int) -> StyleBank:
        """Means of `size` styles each, with none used twice. It is for a bank of one domain.

        Styles of like brightness go together, which keeps some of their variety.
        """
        order = jnp.argsort(self.levels[0].mean.sum(-1))[: len(self) // size * size]
        groups = order.reshape(-1, size)
        levels = jax.tree.map(lambda x: x[groups].mean(1), self.levels)
        return dataclasses.replace(self, levels=levels, domains=self.domains[groups[:, 0]])

    def check_count(self, count: int) -> None:
        """Raises `UsageError` unless the bank can give that many different styles."""
        if not isinstance(count, numbers.Integral) or count < 1:
            raise UsageError(
                f"num_styles must be a whole number from 1 up, and static under jit, not {count}."
            )
        if count > len(self):
            raise UsageError(
                f"{count} styles were asked for, and there are only {len(self)}. A repeated style "
                "would agree with itself: give more styles, or lower num_styles (--num-styles)."
            )

    def check_encoder(self, stylizer: Stylizer) -> None:
        """Raises `UsageError` unless the statistics are those of `stylizer`'s encoder."""
        if self.encoder != stylizer.encoder.checksum:
            raise UsageError(
                f"The style bank was made with another encoder ({self.encoder[:12]}) than that of "
                f"stylizer {stylizer.name} ({stylizer.encoder.checksum[:12]}). "
                "Make the bank again with this stylizer."
            )


def style_bank(
    stylizer: Stylizer, images: Images, domains: Sequence[str] | None = None
) -> StyleBank:
    """Measures the style of each image.

    Args:
        stylizer: Its encoder is used, so the bank suits every decoder of that encoder.
        images: `[styles, height, width, 3]`, best at the size of the images to be restyled.
        domains: Each image's domain, if there are several. `smooth` draws evenly across them.
    """
    check_images(images, MIN_SIZE)
    return labelled_bank(stylizer.encoder, measure(stylizer.encoder, images), domains)


@jax.jit
def measure(encoder: Encoder, images: Images) -> Style:
    """The style of each of `images`."""
    return map_chunks(lambda x: encoder(as_floats(x)).style, images, 1 if on_cpu() else 32)


def labelled_bank(encoder: Encoder, levels: Style, domains: Sequence[str] | None) -> StyleBank:
    """A bank of measured styles, with each one's domain."""
    count = len(levels[0].mean)
    if domains is not None and (isinstance(domains, str) or len(domains) != count):
        raise UsageError(f"domains must be a list with one name for each of the {count} images.")
    labels = ["source"] * count if domains is None else [str(domain) for domain in domains]
    names, indices = np.unique(labels, return_inverse=True)
    return StyleBank(
        levels, jnp.asarray(indices, jnp.int32), tuple(names.tolist()), encoder.checksum
    )
