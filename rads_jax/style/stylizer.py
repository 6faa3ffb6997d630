"""An encoder and a decoder together: encode once, swap the statistics, decode."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array

from rads_jax.models.arrays import Maps
from rads_jax.models.chunks import map_chunks, on_cpu
from rads_jax.models.compact import CompactDecoder, Level
from rads_jax.models.huang import HuangDecoder
from rads_jax.models.layers import fit
from rads_jax.style.adain import colour
from rads_jax.style.encoder import Encoder, Encoding, Style

type Decoder = CompactDecoder | HuangDecoder
DECODERS: dict[str, type[Decoder]] = {"compact": CompactDecoder, "huang": HuangDecoder}


@struct.dataclass
class Stylizer:
    """An encoder and a decoder that was trained on it.

    Attributes:
        encoder: The frozen encoder.
        variables: The decoder's Flax variables.
        decoder: The decoder's Flax module.
        name: Recorded in results.
    """

    encoder: Encoder
    variables: Any = struct.field(repr=False)
    decoder: Decoder = struct.field(pytree_node=False, repr=False)
    name: str = struct.field(pytree_node=False, default="")

    def decode(self, content: Encoding, style: Style, strength: float | Array = 1.0) -> Maps:
        """Each image of `content` in the style of the same row, not yet clipped to [0, 1].

        The result is `[batch, height, width, 3]`.
        """
        inputs = decoder_inputs(self.decoder, content, style, strength)
        return fit(self.decoder.bind(self.variables)(*inputs), *content.images.shape[1:3])

    def views(self, content: Encoding, styles: Style, strength: float | Array) -> Maps:
        """One encoded image in each of `styles`, clipped to [0, 1].

        The result is `[styles, height, width, 3]`.
        """

        def view(style: Style) -> Array:
            decoded = self.decode(content, jax.tree.map(lambda x: x[None], style), strength)
            return jnp.clip(decoded[0], 0, 1)

        return map_chunks(jax.vmap(view), styles, 1 if on_cpu() else 16)


def decoder_inputs(
    decoder: Decoder, content: Encoding, style: Style, strength: float | Array = 1.0
) -> tuple[Any, ...]:
    """What `decoder` is called with: AdaIN at relu4_1 for Huang's, and every level for ours."""
    if isinstance(decoder, HuangDecoder):
        return (colour(content.whitened[4], content.style[4].towards(style[4], strength)),)
    levels = [
        Level(whitened, own.mean, own.std, new.mean, new.std)
        for whitened, own, new in zip(content.whitened[:5], content.style, style, strict=False)
    ]
    return content.images, levels, strength
