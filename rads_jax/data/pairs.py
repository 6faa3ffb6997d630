"""Batches of content and style crops for training a decoder."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import grain
import numpy as np
from PIL import Image, ImageFilter

from rads_jax.data.images import open_picture
from rads_jax.data.streams import own_batches


def pair_batches(
    photos: Sequence[Path],
    paintings: Sequence[Path],
    start: int,
    batch_size: int,
    *,
    size: int,
    crop: tuple[float, float],
    photo_style_share: float,
    drawing_share: float,
    seed: int,
) -> Iterator[dict[str, np.ndarray]]:
    """This process's rows of endless `content` and `style` batches, uint8 `[rows, size, size, 3]`.

    Args:
        photos: The content.
        paintings: The styles.
        start: The first batch's index. A batch does not depend on where the run began.
        batch_size: Pairs in a batch.
        size: The side of each image.
        crop: The least and greatest side of a crop, as shares of a picture's shorter side.
        photo_style_share: How often a photograph stands in for a painting.
        drawing_share: How often a crop becomes a line drawing or a cartoon.
        seed: Fixes the order and every random choice.
    """

    def prepare(path: Path, rng: np.random.Generator) -> np.ndarray:
        picture = _random_crop(open_picture(path, round(size / crop[0])), size, crop, rng)
        pixels = _drawing(picture, rng) if rng.random() < drawing_share else np.asarray(picture)
        return pixels[:, ::-1] if rng.random() < 0.5 else pixels

    def pair(photo: Path, rng: np.random.Generator) -> dict[str, np.ndarray]:
        styles = photos if rng.random() < photo_style_share else paintings
        style = styles[int(rng.integers(len(styles)))]
        return {"content": prepare(photo, rng), "style": prepare(style, rng)}

    pairs = grain.MapDataset.source(photos).seed(seed).shuffle().repeat().random_map(pair)
    return own_batches(pairs, start, batch_size)


def _random_crop(
    picture: Image.Image, size: int, crop: tuple[float, float], rng: np.random.Generator
) -> Image.Image:
    side = min(picture.size) * rng.uniform(*crop)
    left, top = rng.uniform(0, picture.width - side), rng.uniform(0, picture.height - side)
    box = (left, top, left + side, top + side)
    return picture.resize((size, size), Image.Resampling.BILINEAR, box)


def _drawing(picture: Image.Image, rng: np.random.Generator) -> np.ndarray:
    """Outlines over white or over flat colours: what photographs and paintings never show."""
    scale = rng.uniform(0.8, 2)
    fine, coarse = (
        np.asarray(picture.convert("L").filter(ImageFilter.GaussianBlur(radius)), np.float32)
        for radius in (scale, 1.8 * scale)
    )
    ink = np.clip((coarse - fine - rng.uniform(2, 7)) / 2, 0, 1)[..., None]
    paper = np.full((*ink.shape[:2], 3), 255, np.float32)
    if rng.random() < 0.5:
        flat = picture.filter(ImageFilter.GaussianBlur(2 * scale)).quantize(5)
        # One of the colours stays white, as a cartoon's background does.
        painted = np.asarray(flat) != rng.integers(5)
        paper[painted] = np.asarray(flat.convert("RGB"))[painted]
    return (paper * (1 - ink)).astype(np.uint8)
