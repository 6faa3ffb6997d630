"""The paper's augmentation: a crop, a flip, colour jitter, and now and then grey."""

import dataclasses
import math

import numpy as np
from PIL import Image

from rads_jax.runtime.configs import check_rules

_LUMA = np.array([0.299, 0.587, 0.114])
_TO_GREY = np.outer(np.ones(3), _LUMA)
_WIDEST = 4 / 3
# The cross product with the axis of greys, about which hue turns.
_AROUND_GREY = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """How much a training image is varied.

    Attributes:
        min_area: The least share of a picture that a crop keeps.
        flip: How often it is mirrored.
        jitter: Brightness, contrast and saturation are each scaled by up to this much either way.
        hue: Hue turns by up to this share of a full circle either way.
        grey: How often all colour is removed.
    """

    min_area: float = 0.8
    flip: float = 0.5
    jitter: float = 0.4
    hue: float = 0.4
    grey: float = 0.1

    def __post_init__(self) -> None:
        values = dataclasses.asdict(self)
        rules = {key: (0 <= value <= 1, "from 0 to 1") for key, value in values.items()}
        rules["min_area"] = (0 < self.min_area <= 1, "above 0 and at most 1")
        check_rules(values, rules, "augment.")

    def __call__(self, picture: Image.Image, size: int, rng: np.random.Generator) -> np.ndarray:
        """`picture`, varied, as uint8 `[size, size, 3]`."""
        picture = picture.resize((size, size), Image.Resampling.BILINEAR, self._box(picture, rng))
        if rng.random() < self.flip:
            picture = picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        return np.asarray(picture.convert("RGB", self._colours(picture, rng)))

    def _box(
        self, picture: Image.Image, rng: np.random.Generator
    ) -> tuple[float, float, float, float]:
        """A crop of the picture as the model sees it, which is stretched to a square."""
        area = rng.uniform(self.min_area, 1)
        ratio = min(_WIDEST, 1 / area) ** rng.uniform(-1, 1)
        width, height = (min(1, math.sqrt(area * r)) for r in (ratio, 1 / ratio))
        left, top = rng.uniform(0, 1 - width), rng.uniform(0, 1 - height)
        right, bottom = min(1, left + width), min(1, top + height)
        x, y = picture.size
        return left * x, top * y, right * x, bottom * y

    def _colours(self, picture: Image.Image, rng: np.random.Generator) -> tuple[float, ...]:
        """All the colour changes as one affine map, so that the pixels are passed over once."""
        brightness, contrast, saturation = (1 + rng.uniform(-self.jitter, self.jitter, 3)).tolist()
        angle = 2 * math.pi * rng.uniform(-self.hue, self.hue)
        turn = np.eye(3) + math.sin(angle) * _AROUND_GREY
        turn += (1 - math.cos(angle)) * _AROUND_GREY @ _AROUND_GREY
        if rng.random() < self.grey:
            saturation = 0.0
        matrix = (saturation * np.eye(3) + (1 - saturation) * _TO_GREY) @ turn
        mean = _LUMA @ np.asarray(picture.reduce(picture.size))[0, 0]
        affine = np.column_stack([contrast * matrix, np.full(3, (1 - contrast) * mean)])
        return tuple((brightness * affine).ravel().tolist())
