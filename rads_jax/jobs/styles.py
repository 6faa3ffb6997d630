"""`rads styles`: a style bank from folders of source images."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from rads_jax.data.folders import find_images, is_image_name
from rads_jax.data.images import ImageFile, require_images
from rads_jax.errors import UsageError
from rads_jax.models.classifier import Preprocessing
from rads_jax.runtime import shipped
from rads_jax.runtime.devices import PrecisionChoice
from rads_jax.runtime.files import PathLike, check_new_file, working_towards
from rads_jax.runtime.progress import Progress, silent
from rads_jax.runtime.style_files import (
    load_bank,
    load_stylizer,
    pack_bank,
    pack_stylizer,
    save_bank,
)
from rads_jax.style.bank import StyleBank, labelled_bank, measure
from rads_jax.style.stylizer import Stylizer

MAX_STYLES = 256


def make_bank(
    images: Sequence[PathLike],
    out: PathLike,
    *,
    stylizer: PathLike = shipped.DEFAULT_STYLIZER,
    max_styles: int = MAX_STYLES,
    size: int = 224,
    precision: PrecisionChoice = "auto",
    progress: Progress = silent,
) -> StyleBank:
    """Saves the bank of `images`, where each folder is one domain, as the new file `out`."""
    check_new_file(Path(out))
    with working_towards(out, {"job": "styles"}):
        restyler = load_stylizer(stylizer, precision=precision)
        bank = bank_from_files(restyler, images, size, max_styles, progress)
        save_bank(bank, out)
    return bank


def resolve_styles(
    styles: StyleBank | PathLike, stylizer: Stylizer, size: int, progress: Progress = silent
) -> StyleBank:
    """The bank that `styles` is, names or holds, or else the bank of its images."""
    if isinstance(styles, StyleBank):
        bank = styles
    elif (path := shipped.resolve(styles)).is_file() and not is_image_name(path):
        bank = load_bank(path)
    else:
        bank = bank_from_files(stylizer, [styles], size, MAX_STYLES, progress)
    bank.check_encoder(stylizer)
    return bank


def bank_from_files(
    stylizer: Stylizer, domains: Sequence[PathLike], size: int, max_styles: int, progress: Progress
) -> StyleBank:
    """The bank of folders, each a domain, and of loose files."""
    sources: dict[str, list[Path]] = {}
    folders = [Path(domain).resolve() for domain in domains if Path(domain).is_dir()]
    if len({folder.name for folder in folders}) < len(folders):
        raise UsageError("Each folder is a domain, so no two may have the same name. Rename one.")
    for domain in domains:
        # Loose files share one domain, which keeps their names out of the bank.
        name = Path(domain).resolve().name if Path(domain).is_dir() else "files"
        sources.setdefault(name, []).extend(find_images(domain).paths)
    return sample_bank(stylizer, sources, size, max_styles, progress)


def sample_bank(
    stylizer: Stylizer,
    sources: Mapping[str, Sequence[ImageFile]],
    size: int,
    max_styles: int,
    progress: Progress,
) -> StyleBank:
    """Measures a fixed sample of at most `max_styles` images in each domain, and each only once."""
    chosen = []
    for name, paths in sources.items():
        sample = np.random.default_rng(0).permutation(len(paths))[:max_styles]
        chosen += [(name, paths[i]) for i in sorted(sample.tolist())]

    styles = {}
    images = require_images((path for _, path in chosen), Preprocessing(size=size))
    for done, ((name, _), pixels) in enumerate(zip(chosen, images, strict=True), 1):
        digest = hashlib.sha256(pixels.tobytes()).digest()
        if digest not in styles:  # Copies of one picture would vote as if they were independent.
            styles[digest] = name, jax.device_get(measure(stylizer.encoder, pixels[None]))
        progress("Styles", done, len(chosen))
    labels, measured = zip(*styles.values(), strict=True)
    levels = jax.device_put(jax.tree.map(lambda *rows: np.concatenate(rows), *measured))
    return labelled_bank(stylizer.encoder, levels, labels)


def restyling_record(
    stylizer: Stylizer, bank: StyleBank, num_styles: int, style_strength: float, seed: int
) -> dict[str, Any]:
    """Every setting that decides an image's views."""
    return {
        "stylizer": {"name": stylizer.name, "checksum": pack_stylizer(stylizer).checksum()},
        "styles": {"count": len(bank), "checksum": pack_bank(bank).checksum()},
        "num_styles": num_styles,
        "style_strength": style_strength,
        "seed": seed,
        "precision": stylizer.encoder.network.precision,
    }
