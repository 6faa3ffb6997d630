"""`rads demo`: the default gate on scikit-image's photographs, clean and degraded."""

import dataclasses
import io
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image, ImageFilter

from rads_jax.data.images import load_image
from rads_jax.jobs.gate import Gate
from rads_jax.jobs.predict import COLUMNS
from rads_jax.jobs.predictions import Prediction
from rads_jax.report.sheets import as_pixels, save_png
from rads_jax.report.tables import write_csv
from rads_jax.report.vote_sheet import SheetRow, save_vote_sheet
from rads_jax.runtime.files import PathLike, claim
from rads_jax.runtime.progress import Progress, silent
from rads_jax.runtime.style_files import load_bank, load_stylizer
from rads_jax.style.views import stylize


def demo(out: PathLike = "demo", *, progress: Progress = silent) -> tuple[Path, list[Prediction]]:
    """Writes the pictures, `decisions.csv` and `sheet.png`. Gives the sheet's path and the rows."""
    folder = Path(out)
    with claim(folder, {"job": "demo"}):
        paths = _save_pictures(folder / "images")
        progress("Images", 0, len(paths))
        stylizer, bank = load_stylizer(precision="auto"), load_bank()
        gate = Gate(styles=bank, stylizer=stylizer)
        predictions, rows = [], []
        for path, row in zip(paths, gate.predict(paths), strict=True):
            image = load_image(path, gate.preprocessing)
            (views,) = stylize(stylizer, image[None], bank[list(row.styles)])
            agreeing = row.votes.get(str(row.label), 0)
            verdict = f"{row.label}\n{agreeing} of {gate.num_styles} votes\nscore {row.score:.3f}"
            rows.append(
                SheetRow(
                    name=path.stem.replace("-", ", "),
                    image=image,
                    plain=f"{row.plain_label} {row.plain_confidence:.0%}",
                    views=as_pixels(views),
                    view_labels=row.view_labels,
                    label=str(row.label),
                    decision=row.decision,
                    verdict=verdict,
                )
            )
            predictions.append(row)
            progress("Images", len(rows), len(paths))
        write_csv(folder / "decisions.csv", COLUMNS, map(dataclasses.asdict, predictions))
        save_vote_sheet(rows, folder / "sheet.png")
    return folder / "sheet.png", predictions


def _save_pictures(folder: Path) -> list[Path]:
    cat, coffee, rocket = skimage.data.chelsea(), skimage.data.coffee(), skimage.data.rocket()
    pictures = {
        "cat-clean": cat,
        "cat-noisy": _noisy(cat),
        "coffee-clean": coffee,
        "coffee-blurred": _blurred(coffee),
        "rocket-clean": rocket,
        "rocket-compressed": _compressed(rocket),
    }
    folder.mkdir(exist_ok=True)
    for name, pixels in pictures.items():
        save_png(pixels, folder / f"{name}.png")
    return [folder / f"{name}.png" for name in pictures]


def _noisy(pixels: np.ndarray) -> np.ndarray:
    noise = np.random.default_rng(0).normal(0, 0.38, pixels.shape)
    return as_pixels(np.clip(pixels / 255 + noise, 0, 1))


def _blurred(pixels: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(10)))


def _compressed(pixels: np.ndarray) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=2)
    return np.asarray(Image.open(file))
