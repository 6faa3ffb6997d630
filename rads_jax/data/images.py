"""The one image loader: a file in, the picture that a viewer would show out."""

import contextlib
import dataclasses
import hashlib
import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from rads_jax.errors import RadsError
from rads_jax.models.classifier import Preprocessing
from rads_jax.runtime.files import PathLike
from rads_jax.runtime.progress import Progress

MAX_PIXELS = 120_000_000

# Named, because some of Pillow's other readers start outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "JPEG2000", "PPM")
_WORKERS = min(8, os.process_cpu_count() or 1)


@dataclasses.dataclass(frozen=True, slots=True)
class Packed:
    """An image file that is kept inside a data set."""

    name: str
    read_bytes: Callable[[], bytes]

    def __str__(self) -> str:
        return self.name


type ImageFile = Path | Packed


class ImageError(RadsError):
    """A file could not be read as a picture."""

    def __init__(self, path: ImageFile, reason: str) -> None:
        super().__init__(f"{path}: {reason}")
        self.path, self.reason = path, reason


def load_image(path: PathLike | Packed, preprocessing: Preprocessing) -> np.ndarray:
    """The picture in `path`, resized for a model: uint8 `[size, size, 3]`."""
    file = path if isinstance(path, Packed) else Path(path)
    return resize(open_picture(file, preprocessing.size), preprocessing)


def load_images(
    paths: Iterable[ImageFile], preprocessing: Preprocessing, ahead: int = 32
) -> Iterator[np.ndarray | ImageError]:
    """Each file's pixels or its error, in order, decoded on threads at most `ahead` in advance."""

    def attempt(path: ImageFile) -> np.ndarray | ImageError:
        try:
            return load_image(path, preprocessing)
        except ImageError as error:
            return ImageError(error.path, error.reason)  # Without a traceback that holds pixels.

    pool = ThreadPoolExecutor(_WORKERS)
    try:
        yield from pool.map(attempt, paths, buffersize=ahead)
    finally:
        pool.shutdown(cancel_futures=True)


def require_images(
    paths: Iterable[ImageFile], preprocessing: Preprocessing
) -> Iterator[np.ndarray]:
    """As `load_images`, for work that needs every file: at the end, it names those that failed."""
    errors = []
    for loaded in load_images(paths, preprocessing):
        if isinstance(loaded, ImageError):
            errors.append(loaded)
        elif not errors:
            yield loaded
    if errors:
        lines = [
            f"{len(errors)} of the images cannot be read. Remove or replace them:",
            *errors[:20],
        ]
        raise RadsError("\n  ".join(map(str, lines)))


def check_readable(paths: Sequence[ImageFile], task: str, progress: Progress) -> None:
    """Reads every file, so that a bad one is named now and not hours into training."""
    for done, _ in enumerate(require_images(paths, Preprocessing(size=16)), 1):
        progress(task, done, len(paths))


def digest(file: ImageFile) -> str:
    """Identifies a file by its bytes."""
    try:
        return hashlib.sha256(file.read_bytes()).hexdigest()[:32]
    except OSError as error:
        raise ImageError(file, _explain(file, error)) from None


def open_picture(path: ImageFile, size: int) -> Image.Image:
    """The first frame of `path`: upright, sRGB, over white. It will be shrunk to about `size`."""
    try:
        with Image.open(_source(path), formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            # JPEG decodes faster at a fraction of its size. Twice the need keeps the filter's look.
            image.draft(None, (2 * size, 2 * size))
            image.load()
            # Viewers ignore faulty EXIF. Pillow turns the picture before it rewrites the tags.
            with contextlib.suppress(Exception):
                ImageOps.exif_transpose(image, in_place=True)
            return _as_rgb(image)
    except ImageError:
        raise
    except Exception as error:  # Damaged files make Pillow raise nearly any type.
        raise ImageError(path, _explain(path, error)) from error


def resize(picture: Image.Image, preprocessing: Preprocessing) -> np.ndarray:
    """`picture` as uint8 `[size, size, 3]`."""
    box = None
    if preprocessing.crop:
        side = min(picture.size) * preprocessing.crop
        left, top = (picture.width - side) / 2, (picture.height - side) / 2
        box = (left, top, left + side, top + side)
    resample = Image.Resampling[preprocessing.interpolation.upper()]
    return np.asarray(picture.resize((preprocessing.size, preprocessing.size), resample, box))


def _source(path: ImageFile) -> Path | io.BytesIO:
    if isinstance(path, Packed):
        return io.BytesIO(path.read_bytes())
    if path.is_dir():
        raise ImageError(path, "a folder, whose images could not be listed")
    if path.stat().st_size == 0 or not path.is_file():
        raise ImageError(path, "the file is empty" if path.is_file() else "not a regular file")
    return path


def _as_rgb(image: Image.Image) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):
        image = _as_8_bit(image)
    alpha = None
    if image.has_transparency_data:
        image = image.convert("LA" if image.mode in ("1", "L", "LA") else "RGBA")
        alpha = image.getchannel("A")
    if image.mode not in ("L", "RGB", "CMYK"):
        image = image.convert("L" if image.mode in ("1", "LA") else "RGB")
    if profile:
        # Viewers ignore a profile that is broken or does not match the pixels.
        with contextlib.suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            image = (
                ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
                or image
            )
    image = image.convert("RGB")
    if alpha is not None:
        image.paste("white", mask=ImageOps.invert(alpha))
    return image


def _as_8_bit(image: Image.Image) -> Image.Image:
    """Scales 16-bit or floating-point grey, which `convert` would clip."""
    values = np.asarray(image)
    white = 1 if image.mode == "F" else 65535
    if not (values.min() >= 0 and values.max() <= white):
        raise ValueError(f"its values are not within 0 to {white}; save it with 8 or 16 bits")
    grey = Image.fromarray(np.rint(values * np.float32(255 / white)).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey


def _explain(path: ImageFile, error: Exception) -> str:
    if isinstance(error, Image.DecompressionBombError):
        return f"larger than the limit of {MAX_PIXELS // 10**6} megapixels; shrink it"
    if isinstance(error, UnidentifiedImageError):
        if path.name.lower().endswith((".heic", ".heif")):
            return "there is no HEIC decoder; convert it to JPEG"
        return f"not an image in a format that can be read ({', '.join(_FORMATS)})"
    if isinstance(error, OSError) and error.strerror:
        return f"cannot be read: {error.strerror.lower()}"
    return f"cannot be decoded: {error}"
