"""The frozen network that splits an image into content and style."""

from typing import Any

from flax import struct

from rads_jax.models.arrays import Maps
from rads_jax.models.vgg import VGG
from rads_jax.style.adain import Moments, moments, whiten

# Level 0 is the pixels; level n is relu<n>_1.
type Style = tuple[Moments, ...]

# relu4_1 is an eighth of the image's size, and reflection needs two positions.
MIN_SIZE = 16


@struct.dataclass
class Encoding:
    """Images at every level: their content as whitened maps, and their own style."""

    images: Maps
    whitened: tuple[Maps, ...]
    style: Style


@struct.dataclass
class Encoder:
    """A VGG with its weights.

    Attributes:
        variables: The Flax variables.
        network: The Flax module.
        origin: Where the weights came from.
        checksum: Identifies the weights. Banks and decoders are tied to it.
    """

    variables: Any = struct.field(repr=False)
    network: VGG = struct.field(pytree_node=False, repr=False)
    origin: str = struct.field(pytree_node=False)
    checksum: str = struct.field(pytree_node=False)

    def __call__(self, images: Maps) -> Encoding:
        """Encodes float images in [0, 1]."""
        levels = (images, *self.network.bind(self.variables)(images))
        # `pytorch-AdaIN`'s decoder was trained on the unbiased variance.
        style = tuple(moments(maps, unbiased=self.network.normalised) for maps in levels)
        return Encoding(images, tuple(map(whiten, levels, style, strict=True)), style)
