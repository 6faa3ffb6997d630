"""`rads stylize`: saves restyled views of every image in a folder."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from rads_jax.data.batches import map_images
from rads_jax.data.folders import find_images
from rads_jax.data.images import ImageError, ImageFile
from rads_jax.jobs.styles import resolve_styles, restyling_record
from rads_jax.jobs.table_runs import Summary, fill_table
from rads_jax.models.classifier import Preprocessing
from rads_jax.models.inputs import as_floats
from rads_jax.report.sheets import as_pixels, save_png
from rads_jax.runtime import shipped
from rads_jax.runtime.devices import PrecisionChoice, seeded_key
from rads_jax.runtime.files import PathLike, check_output_folder
from rads_jax.runtime.parallel import batch_mesh, parallel, replicate
from rads_jax.runtime.progress import Progress, silent
from rads_jax.runtime.style_files import load_stylizer
from rads_jax.smoothing.selection import draw_styles
from rads_jax.style.views import check_share, stylize

COLUMNS = ("path", "status", "views", "styles", "reason")
_VIEWS_IN_MEMORY = 16


def stylize_files(
    images: PathLike,
    out: PathLike,
    *,
    styles: PathLike = shipped.DEFAULT_BANK,
    stylizer: PathLike = shipped.DEFAULT_STYLIZER,
    num_styles: int | None = None,
    style_strength: float = 1.0,
    size: int = 224,
    seed: int = 0,
    precision: PrecisionChoice = "auto",
    progress: Progress = silent,
) -> Summary:
    """Writes `out/views/<image>/<style>.png`, and `out/views.csv` with a row for each image."""
    listing, folder, key = find_images(images), Path(out), seeded_key(seed)
    check_output_folder(folder)
    check_share("style_strength", style_strength)
    restyler = load_stylizer(stylizer, precision=precision)
    bank = resolve_styles(styles, restyler, size, progress)
    count = min(10, len(bank)) if num_styles is None else num_styles
    bank.check_count(count)
    settings = restyling_record(restyler, bank, count, style_strength, seed)
    # One image at a time with its styles spread: saving the PNGs is the slower half anyway.
    restyler, spread = replicate(restyler, batch_mesh(1)), parallel(stylize)

    def restyle(paths: Sequence[Path], pixels: np.ndarray) -> Iterator[dict[str, Any]]:
        chosen = jax.device_get(draw_styles(key, as_floats(pixels), bank.domains, count))[
            0
        ].tolist()
        target = folder / "views" / paths[0].relative_to(listing.root)
        target.mkdir(parents=True, exist_ok=True)
        for start in range(0, count, _VIEWS_IN_MEMORY):
            some = chosen[start : start + _VIEWS_IN_MEMORY]
            (views,) = np.asarray(
                spread(restyler, pixels, bank[some], style_strength=style_strength)
            )
            if not np.isfinite(views).all():
                yield _failure(paths[0], "the stylizer's output is not finite")
                return
            for style, view in zip(some, as_pixels(views), strict=True):
                save_png(view, target / f"{style:03}.png")
        yield dict(zip(COLUMNS, (str(paths[0]), "done", str(target), chosen, ""), strict=True))

    def rows_for(paths: Sequence[Path]) -> Iterator[dict[str, Any]]:
        for row in map_images(restyle, paths, Preprocessing(size=size), batch_size=1):
            yield _failure(row.path, row.reason) if isinstance(row, ImageError) else row

    settings = {"job": "stylize", "size": size, **settings}
    return fill_table(folder / "views.csv", COLUMNS, listing, settings, rows_for, progress)


def _failure(path: ImageFile, reason: str) -> dict[str, Any]:
    return dict(zip(COLUMNS, (str(path), "error", "", [], reason), strict=True))
