"""The decoder of Huang and Belongie (2017): VGG-19 up to relu4_1, mirrored."""

import flax.linen as nn

from rads_jax.models.arrays import Maps
from rads_jax.models.convolution import Precision
from rads_jax.models.layers import Conv, double, relu

# Each convolution's channels, as a multiple of `width`, and those that upsampling follows.
_MULTIPLES = (4, 4, 4, 4, 2, 2, 1, 1)
_UPSAMPLED = (0, 4, 6)


class HuangDecoder(nn.Module):
    """Maps relu4_1 features to images eight times their size."""

    width: int = 64
    precision: Precision = "float32"

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        for i, multiple in enumerate(_MULTIPLES):
            conv = Conv(
                multiple * self.width, reflect=True, precision=self.precision, name=f"conv{i}"
            )
            x = relu(conv(x))
            if i in _UPSAMPLED:
                x = double(x)
        return Conv(3, reflect=True, precision=self.precision, name=f"conv{len(_MULTIPLES)}")(x)
