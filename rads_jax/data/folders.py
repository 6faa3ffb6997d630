"""Finding the images in a folder as people really keep one."""

import contextlib
import dataclasses
import hashlib
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rads_jax.errors import UsageError
from rads_jax.runtime.files import RUN_RECORD, PathLike

_READABLE = ".jpg .jpeg .jpe .jfif .png .webp .bmp .tif .tiff .gif .avif .jp2 .ppm .pgm .pbm"
# Pictures all the same, so they get an error that says why, where other files are passed over.
_UNREADABLE = ".heic .heif .jxl .svg .psd .dng .cr2 .cr3 .nef .arw .raf .orf .rw2"
_SUFFIXES = frozenset(f"{_READABLE} {_UNREADABLE}".split())
_LITTER = frozenset(
    {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "lost+found"}
)
# Their paths are held in memory.
MAX_FILES = 2_000_000


@dataclasses.dataclass(frozen=True, repr=False)
class _Paths(Sequence[Path]):
    """Paths that are kept as text, in a tenth of the memory that a used `Path` takes."""

    texts: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, index: Any) -> Any:
        return (_Paths if isinstance(index, slice) else Path)(self.texts[index])


@dataclasses.dataclass(frozen=True)
class Listing:
    """The images under `root`, in a fixed order, and how many other files lie among them."""

    root: Path
    paths: Sequence[Path]
    skipped: int = 0

    def fingerprint(self, *, contents: bool = False) -> str:
        """Changes when an image is added, removed, renamed or rewritten.

        It goes by each file's status, or with `contents` by its bytes, which survives a copy.
        """
        digest = hashlib.sha256()
        for path in self.paths:
            digest.update(os.fsencode(path.relative_to(self.root)) + b"\0")
            with contextlib.suppress(OSError):  # The loader reports the file.
                status = path.stat()
                facts = f"{status.st_size} {status.st_mtime_ns} {status.st_mode}\0".encode()
                digest.update(path.read_bytes() if contents else facts)
        return digest.hexdigest()[:16]

    def folders_without_images(self) -> list[Path]:
        """Those that lie beside folders with images, as a class that is empty would."""
        used = {path.parent for path in self.paths} - {self.root}
        above = used.union(*(folder.parents for folder in used))
        beside = (
            path for parent in {folder.parent for folder in used} for path in parent.iterdir()
        )
        return sorted(p for p in beside if p not in above and p.is_dir() and not _is_ignored(p))


def find_images(source: PathLike) -> Listing:
    """Lists one file, or the images at any depth in a folder.

    Hidden files, operating-system litter and folders of our own results are left out.
    """
    root = Path(source)
    if not root.exists():
        raise UsageError(f"{root} does not exist. Give an image or a folder of images.")
    if not root.is_dir():
        return Listing(root.parent, (root,))
    files = list(map(str, itertools.islice(_walk(root, ()), MAX_FILES + 1)))
    if len(files) > MAX_FILES:
        raise UsageError(f"{root} holds more than {MAX_FILES:,} files. Give a part at a time.")
    paths = _Paths(tuple(x for x in files if is_image_name(Path(x)) or Path(x).is_dir()))
    if not paths:
        raise UsageError(f"{root} holds no images. Their names must end in one of: {_READABLE}")
    return Listing(root, paths, len(files) - len(paths))


def is_image_name(path: Path) -> bool:
    """Whether `path` ends as a picture's name does."""
    return path.suffix.lower() in _SUFFIXES


def _walk(folder: Path, entered: tuple[Path, ...]) -> Iterator[Path]:
    real = folder.resolve()
    if any(above.is_relative_to(real) for above in entered):
        return  # A link back up the tree.
    for path in map(folder.joinpath, sorted(entry.name for entry in folder.iterdir())):
        if _is_ignored(path):
            continue
        # A folder that cannot be entered may hold images, so it gets an error like one.
        if not path.is_dir() or not os.access(path, os.R_OK | os.X_OK):
            yield path
        else:
            yield from _walk(path, (*entered, real))


def _is_ignored(path: Path) -> bool:
    hidden = path.name.startswith(".") or path.name.lower() in _LITTER
    return hidden or os.path.lexists(path / RUN_RECORD)
