"""Channel statistics, and adaptive instance normalisation (Huang and Belongie 2017)."""

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

_EPSILON = 1e-5


@struct.dataclass
class Moments:
    """The mean and deviation of each channel over an image's positions."""

    mean: Float[Array, "*b c"]
    std: Float[Array, "*b c"]

    def towards(self, other: Moments, share: float | Array) -> Moments:
        """These moments, moved `share` of the way to `other`."""
        return Moments(
            self.mean + share * (other.mean - self.mean), self.std + share * (other.std - self.std)
        )


def moments(maps: Float[Array, "*b h w c"], *, unbiased: bool = False) -> Moments:
    """Each channel's mean, and `sqrt(variance + 1e-5)`.

    >>> moments(jnp.array([[[1.0], [3.0]]])).mean
    Array([2.], dtype=float32)
    """
    mean = maps.mean((-3, -2))
    positions = maps.shape[-3] * maps.shape[-2]
    variance = jnp.square(maps - _spread(mean)).sum((-3, -2)) / (positions - unbiased)
    return Moments(mean, jnp.sqrt(variance + _EPSILON))


def whiten(maps: Float[Array, "*b h w c"], own: Moments) -> Float[Array, "*b h w c"]:
    """Takes an image's style out of its maps: `(maps - mean) / std`."""
    return (maps - _spread(own.mean)) * _spread(1 / own.std)


def colour(whitened: Float[Array, "*b h w c"], style: Moments) -> Float[Array, "*b h w c"]:
    """Puts a style into whitened maps: `whitened * std + mean`."""
    return whitened * _spread(style.std) + _spread(style.mean)


def adain(content: Float[Array, "*b h w c"], style: Moments) -> Float[Array, "*b h w c"]:
    """Gives `content` the per-channel mean and deviation of `style` (Eq. 1).

    >>> style = Moments(mean=jnp.array([10.0]), std=jnp.array([2.0]))
    >>> adain(jnp.array([[[1.0], [3.0]]]), style).round().ravel()
    Array([ 8., 12.], dtype=float32)
    """
    return colour(whiten(content, moments(content)), style)


def distance(a: Moments, b: Moments) -> Float[Array, "*b"]:
    """The L2 distance between two styles' concatenated means and deviations."""
    squares = jnp.square(a.mean - b.mean) + jnp.square(a.std - b.std)
    # The root's gradient is infinite at zero.
    return jnp.sqrt(squares.sum(-1) + 1e-12)


def _spread(per_channel: Float[Array, "*b c"]) -> Float[Array, "*b 1 1 c"]:
    return per_channel[..., None, None, :]
