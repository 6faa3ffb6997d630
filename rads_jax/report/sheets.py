"""Contact sheets of restyled images."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from rads_jax.runtime.files import atomic


def as_pixels(images: ArrayLike) -> np.ndarray:
    """Floats in [0, 1] as uint8."""
    return np.rint(np.asarray(images) * 255).astype(np.uint8)


def save_png(pixels: np.ndarray, path: Path) -> None:
    """Saves uint8 `[height, width, 3]`, whole or not at all."""
    with atomic(path) as draft:
        Image.fromarray(pixels).save(draft, "PNG", compress_level=1)


def save_preview(images: np.ndarray, styles: np.ndarray, views: np.ndarray, path: Path) -> None:
    """Saves a grid: the styles along the top, the images down the side, and each view between."""
    top = np.concatenate([np.full_like(styles[:1], 255), styles])
    rows = np.concatenate([top[None], np.concatenate([images[:, None], as_pixels(views)], 1)])
    save_png(np.vstack([np.hstack(list(row)) for row in rows]), path)
