"""What counts as a batch of images: NHWC RGB, as uint8 or as floats in [0, 1]."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Shaped

from rads_jax.errors import UsageError

type Images = Shaped[Array | np.ndarray, "batch height width 3"]

# Resizing and mixing overshoot [0, 1] by rounding alone.
_SLACK = 1e-3


def check_images(images: Images, min_size: int = 1) -> None:
    """Raises `UsageError` unless `images` is a batch of images.

    Traced values cannot be read, so under a transformation only the shape and type are checked.
    """
    if not isinstance(images, np.ndarray | jax.Array):
        raise UsageError(f"images must be a NumPy or JAX array, not {type(images).__name__}.")
    if images.ndim != 4 or images.shape[-1] != 3:
        raise UsageError(
            f"images must have shape [batch, height, width, 3], not {list(images.shape)}. "
            "Give one image as image[None], and NCHW as images.transpose(0, 2, 3, 1)."
        )
    if not len(images):
        raise UsageError("images is empty. Give at least one image.")
    if min(images.shape[1:3]) < min_size:
        raise UsageError(
            f"images are {images.shape[1]}x{images.shape[2]} pixels. "
            f"Resize them to at least {min_size}x{min_size}."
        )
    if images.dtype == np.uint8:
        return
    if not jnp.issubdtype(images.dtype, jnp.floating):
        raise UsageError(f"images must be uint8 or floats in [0, 1], not {images.dtype}.")
    if isinstance(images, jax.core.Tracer):
        return
    with jax.ensure_compile_time_eval():
        # On a CPU, XLA's min and max can pass over a NaN.
        finite = bool(images.__array_namespace__().isfinite(images).all())
        low, high = float(images.min()), float(images.max())
    if not finite:
        raise UsageError("images hold NaN or infinity. Remove or repair those images.")
    if low < -_SLACK or high > 1 + _SLACK:
        raise UsageError(
            f"float images must lie in [0, 1], but these span [{low:.3g}, {high:.3g}]. "
            "Divide 0-255 values by 255, and leave normalisation to the model."
        )


def as_floats(images: Images) -> Float[Array, "batch height width 3"]:
    """`images` as float32 in [0, 1]."""
    floats = jnp.asarray(images).astype(jnp.float32)
    return floats / 255 if images.dtype == np.uint8 else floats


def in_range(images: Float[Array, "batch height width 3"]) -> Bool[Array, " batch"]:
    """Which images are finite and within [0, 1]: the check that compiled code can make."""
    return ((images >= -_SLACK) & (images <= 1 + _SLACK)).all((1, 2, 3))
