"""`rads check-stylizer`: how much content a stylizer keeps, and how much style it moves."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import numpy as np

from rads_jax.data.folders import find_images
from rads_jax.data.images import require_images
from rads_jax.data.tables import LABELS, read_labels
from rads_jax.methods.decoder import remaining_distance
from rads_jax.models.classifier import Preprocessing
from rads_jax.runtime import shipped
from rads_jax.runtime.devices import PrecisionChoice
from rads_jax.runtime.files import PathLike
from rads_jax.runtime.model_files import load_model
from rads_jax.runtime.progress import Progress, silent
from rads_jax.runtime.style_files import load_encoder, load_stylizer
from rads_jax.style.bank import measure, style_bank
from rads_jax.style.views import stylize

# Every stylizer is measured with this encoder, whichever one it uses itself.
_JUDGE = "timm/vgg16.tv_in1k"


@dataclasses.dataclass(frozen=True)
class StylizerCheck:
    """The measures that `docs/stylizer.md` defines.

    Attributes:
        views: How many restyled images were measured.
        plain_top1: The model's accuracy on the images as they are.
        top1: Its accuracy on them restyled.
        style_moved: The mean of `moved_by_level`.
        moved_by_level: The share of the distance to the style that was closed, at relu1_1 to 4_1.
    """

    views: int
    plain_top1: float
    top1: float
    style_moved: float
    moved_by_level: tuple[float, ...]


def check_stylizer(
    images: PathLike,
    styles: PathLike,
    *,
    stylizer: PathLike = shipped.DEFAULT_STYLIZER,
    model: PathLike = shipped.DEFAULT_MODEL,
    rounds: int = 1,
    style_strength: float = 1.0,
    precision: PrecisionChoice = "auto",
    seed: int = 0,
    progress: Progress = silent,
) -> StylizerCheck:
    """Restyles each image in `images/labels.csv` with `rounds` of the images in `styles`.

    `precision` is the stylizer's. The networks that measure it always run in float32.
    """
    paintings = find_images(styles).paths
    classifier, judge = load_model(model), load_encoder(_JUDGE)
    labels = dict(sorted(read_labels(Path(images) / LABELS, len(classifier.class_names)).items()))
    restyler = load_stylizer(stylizer, precision=precision)

    whole = Preprocessing()
    # Cycling through one shuffle uses the styles as evenly as their number allows.
    order = np.resize(np.random.default_rng(seed).permutation(len(paintings)), len(labels) * rounds)
    partners = require_images((paintings[int(i)] for i in order), whole)
    contents = require_images((Path(images) / name for name in labels), whole)
    rows: list[Any] = []
    for done, (content, label) in enumerate(zip(contents, labels.values(), strict=True), 1):
        image = content[None]
        plain = measure(judge, image), classifier(image).argmax(-1) == label
        for _ in range(rounds):
            style = next(partners)[None]
            bank = style_bank(restyler, style)
            view = stylize(restyler, image, bank, style_strength=style_strength)[0]
            restyled = measure(judge, view), classifier(view).argmax(-1) == label
            rows.append(jax.device_get((plain, restyled, measure(judge, style))))
        progress("Measuring", done, len(labels))

    (before, plain_right), (after, right), target = jax.tree.map(
        lambda *x: np.concatenate(x), *rows
    )
    moved = 1 - np.asarray(remaining_distance(before, after, target))[1:]
    return StylizerCheck(
        len(rows),
        float(plain_right.mean()),
        float(right.mean()),
        float(moved.mean()),
        tuple(moved.tolist()),
    )
