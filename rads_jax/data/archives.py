"""Unpacking a zip or tar archive for as long as it is needed."""

import contextlib
import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from rads_jax.errors import RadsError, UsageError

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError)


@contextlib.contextmanager
def unpacked(source: Path) -> Iterator[Path]:
    """`source` if it is a folder, or else a temporary folder of the archive's contents."""
    if source.is_dir():
        yield source
        return
    if not source.is_file():
        raise UsageError(f"{source} does not exist. Give a folder, or a zip or tar archive.")
    with tempfile.TemporaryDirectory(prefix="rads-") as name:
        try:
            _unpack(source, Path(name))
        except UnicodeDecodeError:
            raise RadsError(
                f"{source} has names that are not UTF-8. Unpack it yourself, and give the folder."
            ) from None
        except _DAMAGE as error:
            raise RadsError(
                f"{source} cannot be unpacked: {error}. Give a whole zip or tar archive, without "
                "a password or links that lead out of it, or unpack it yourself."
            ) from None
        try:
            yield Path(name)
        except RadsError as error:
            # The temporary folder will be gone when the message is read.
            error.args = (str(error).replace(name, str(source)),)
            raise


def _unpack(source: Path, folder: Path) -> None:
    if tarfile.is_tarfile(source):
        with tarfile.open(source) as tar:
            _check_room(source, sum(member.size for member in tar), folder)
            tar.extractall(folder, filter="data")
    else:
        # macOS writes UTF-8 names without saying so.
        with zipfile.ZipFile(source, metadata_encoding="utf-8") as archive:
            _check_room(source, sum(member.file_size for member in archive.infolist()), folder)
            archive.extractall(folder)


def _check_room(source: Path, size: int, folder: Path) -> None:
    if size > shutil.disk_usage(folder).free:
        raise RadsError(
            f"{source} unpacks to {size / 1e9:.1f} GB, which does not fit in {folder.parent}. "
            "Set TMPDIR to a folder with more room."
        )
