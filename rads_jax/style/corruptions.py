"""Ten of ImageNet-C's corruptions (Hendrycks and Dietterich 2019). They are for testing only."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, Shaped

from rads_jax.errors import UsageError
from rads_jax.models.arrays import Maps
from rads_jax.models.inputs import Images, as_floats, check_images

type Image = Float[Array, "height width 3"]
type Photograph = Shaped[Array | np.ndarray, "rows columns 3"]

_FOG_SIDE = 256


def corrupt(
    images: Images,
    name: str,
    severity: int,
    key: PRNGKeyArray,
    *,
    frost: Sequence[Photograph] = (),
) -> Maps:
    """`images` with one corruption, as floats in [0, 1]. Pure.

    Args:
        images: `[batch, height, width, 3]`. Blurs are in pixels, and are meant for 224x224.
        name: One of `CORRUPTIONS`. Static under `jit`.
        severity: From 1 to 5. Static under `jit`.
        key: One key, or one for each image, which then fares the same in any batch.
        frost: For `frost`, photographs of it, each `[rows, columns, 3]` and no smaller than an
            image. Each image gets a random crop of one.
    """
    check_images(images)
    if name not in CORRUPTIONS:
        raise UsageError(f"There is no corruption {name!r}. There are: {', '.join(CORRUPTIONS)}.")
    if severity not in range(1, 6):
        raise UsageError(f"severity must be 1, 2, 3, 4 or 5, not {severity!r}.")
    is_key = jnp.issubdtype(getattr(key, "dtype", int), jax.dtypes.prng_key)
    if not is_key or key.shape not in ((), (len(images),)):
        raise UsageError("key must be from jax.random.key: one, or one for each image.")
    if name == "frost":
        _check_frost(frost, images.shape[1:3])
    return _corrupt(images, key, tuple(frost) if name == "frost" else (), name, int(severity))


def _check_frost(photographs: Sequence[Photograph], size: tuple[int, ...]) -> None:
    if not isinstance(photographs, Iterable) or not all(
        isinstance(x, np.ndarray | jax.Array) for x in photographs
    ):
        raise UsageError("frost must be a list of arrays, each [rows, columns, 3].")
    for photograph in photographs:
        check_images(photograph[None])
    if not len(photographs) or any(np.less(x.shape[:2], size).any() for x in photographs):
        raise UsageError(f"Give frost= one or more photographs of at least {size[0]}x{size[1]}.")


@jax.jit(static_argnames=("name", "severity"))
def _corrupt(
    images: Images, key: PRNGKeyArray, frost: tuple[Photograph, ...], name: str, severity: int
) -> Maps:
    function, levels = _TABLE[name]
    if frost:
        function = functools.partial(function, photographs=frost)
    keys = key if key.ndim else jax.random.split(key, len(images))
    corrupted = jax.vmap(lambda x, key: function(x, key, levels[severity - 1]))
    return corrupted(as_floats(images).clip(0, 1), keys).clip(0, 1)


def _gaussian_noise(x: Image, key: PRNGKeyArray, deviation: float) -> Image:
    return x + deviation * jax.random.normal(key, x.shape)


def _shot_noise(x: Image, key: PRNGKeyArray, photons: int) -> Image:
    """Poisson counts by their inverse CDF. Those above `photons` are clipped to white anyway."""
    rate, draw = x * photons, jax.random.uniform(key, x.shape)
    mass = below = jnp.exp(-rate)
    count = jnp.zeros_like(x)
    for k in range(1, photons + 1):
        count += (draw > below).astype(x.dtype)
        mass *= rate / k
        below += mass
    return count / photons


def _impulse_noise(x: Image, key: PRNGKeyArray, share: float) -> Image:
    draw = jax.random.uniform(key, x.shape)
    return jnp.where(draw < share, (draw < share / 2).astype(x.dtype), x)


def _bell(deviation: float, radius: int) -> np.ndarray:
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / deviation) ** 2)
    return np.outer(weights, weights) / weights.sum() ** 2


def _blurred(x: Image, kernel: np.ndarray, edge: str) -> Image:
    """Through the FFT, whose cost does not grow with the kernel."""
    radius = len(kernel) // 2
    padded = jnp.pad(x, ((radius, radius), (radius, radius), (0, 0)), edge)
    size = padded.shape[:2]
    response = np.fft.rfft2(kernel, size).astype(np.complex64)[..., None]
    product = jnp.fft.rfft2(padded, axes=(0, 1)) * response
    return jnp.fft.irfft2(product, size, axes=(0, 1))[2 * radius :, 2 * radius :]


def _gaussian_blur(x: Image, key: PRNGKeyArray, deviation: int) -> Image:
    return _blurred(x, _bell(deviation, 4 * deviation), "edge")


def _defocus_blur(x: Image, key: PRNGKeyArray, level: tuple[int, float]) -> Image:
    radius, deviation = level
    # ImageNet-C smooths the disk within this window, mirrored at its edge, and does not rescale.
    reach, smoothing = max(radius, 8), 1 if radius <= 8 else 2
    offsets = np.arange(-reach, reach + 1)
    disk = np.hypot(offsets, offsets[:, None]) <= radius
    bell = _bell(deviation, smoothing)
    padded = np.pad(disk / disk.sum(), smoothing, "reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded, bell.shape)
    return _blurred(x, (windows * bell).sum((2, 3)), "reflect")


def _zoomed(x: Image, factor: float) -> Image:
    """The centre of `x`, enlarged bilinearly from corner to corner."""
    for axis, side in enumerate(x.shape[:2]):
        crop = math.ceil(side / factor)
        enlarged = round(crop * factor)
        places = (side - crop) // 2 + np.linspace(0, crop - 1, enlarged)
        places = places[(enlarged - side) // 2 :][:side]
        low, high = (x.take(f(places).astype(np.int32), axis) for f in (np.floor, np.ceil))
        x = low + (high - low) * np.expand_dims(places % 1, (1 - axis, 2)).astype(np.float32)
    return x


def _zoom_blur(x: Image, key: PRNGKeyArray, percents: range) -> Image:
    return sum((_zoomed(x, percent / 100) for percent in percents), x) / (len(percents) + 1)


def _plasma(key: PRNGKeyArray, levels: int, decay: float) -> Float[Array, "side side"]:
    """Diamond-square noise on a torus of side `2**levels`, from 0 to 1."""
    corners = jnp.zeros((1, 1))
    draws = jax.random.uniform(key, (3, 2**levels, 2**levels // 2), minval=-1)
    for level in range(levels):
        side = len(corners)
        noise = draws[:, side : 2 * side, :side] / decay ** (2 * level)
        across, down = (corners + jnp.roll(corners, -1, axis) for axis in (1, 0))
        centres = (across + jnp.roll(across, -1, 0)) / 4 + noise[0]
        tops = (across + centres + jnp.roll(centres, 1, 0)) / 4 + noise[1]
        lefts = (down + centres + jnp.roll(centres, 1, 1)) / 4 + noise[2]
        rows = jnp.stack([corners, tops], -1), jnp.stack([lefts, centres], -1)
        corners = jnp.stack(rows, 1).reshape(2 * side, 2 * side)
    return (corners - corners.min()) / jnp.ptp(corners)


def _fog(x: Image, key: PRNGKeyArray, level: tuple[float, float]) -> Image:
    (thickness, decay), (height, width, _) = level, x.shape
    plasma = _plasma(key, math.ceil(math.log2(max(_FOG_SIDE, height, width))), decay)
    return (x + thickness * plasma[:height, :width, None]) * x.max() / (x.max() + thickness)


def _frost(
    x: Image, key: PRNGKeyArray, level: tuple[float, float], photographs: Sequence[Photograph]
) -> Image:
    choice_key, corner_key = jax.random.split(key)

    def crop(photograph: Photograph) -> Image:
        room = np.subtract(photograph.shape, x.shape, dtype=np.int32)
        corner = jax.random.randint(corner_key, (3,), 0, room + 1)
        return as_floats(jax.lax.dynamic_slice(photograph, corner, x.shape))

    chosen = jax.random.choice(choice_key, jnp.stack([crop(photo) for photo in photographs]))
    return level[0] * x + level[1] * chosen


def _contrast(x: Image, key: PRNGKeyArray, factor: float) -> Image:
    mean = x.mean((0, 1), keepdims=True)
    return mean + factor * (x - mean)


def _brightness(x: Image, key: PRNGKeyArray, added: float) -> Image:
    """Raises HSV's value, which is the greatest channel, and keeps hue and saturation."""
    value = x.max(-1, keepdims=True)
    return jnp.where(value > 0, x / value, 1) * jnp.minimum(value + added, 1)


# Each corruption of one image, and its parameter at the five severities.
_TABLE: dict[str, tuple[Callable[..., Image], Sequence[Any]]] = {
    "gaussian_noise": (_gaussian_noise, (0.08, 0.12, 0.18, 0.26, 0.38)),
    "shot_noise": (_shot_noise, (60, 25, 12, 5, 3)),
    "impulse_noise": (_impulse_noise, (0.03, 0.06, 0.09, 0.17, 0.27)),
    "gaussian_blur": (_gaussian_blur, (1, 2, 3, 4, 6)),
    "defocus_blur": (_defocus_blur, ((3, 0.1), (4, 0.5), (6, 0.5), (8, 0.5), (10, 0.5))),
    "zoom_blur": (
        _zoom_blur,
        [range(100, *rest) for rest in ((111, 1), (116, 1), (121, 2), (126, 2), (131, 3))],
    ),
    "fog": (_fog, ((1.5, 2), (2, 2), (2.5, 1.7), (2.5, 1.5), (3, 1.4))),
    "frost": (_frost, ((1, 0.4), (0.8, 0.6), (0.7, 0.7), (0.65, 0.7), (0.6, 0.75))),
    "contrast": (_contrast, (0.4, 0.3, 0.2, 0.1, 0.05)),
    "brightness": (_brightness, (0.1, 0.2, 0.3, 0.4, 0.5)),
}
CORRUPTIONS = tuple(_TABLE)
"""The names that `corrupt` takes."""
