"""Writing results so that a crash, a rerun or a second writer loses nothing."""

import contextlib
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from rads_jax.errors import RadsError, UsageError
from rads_jax.runtime.settings import differences

type PathLike = str | os.PathLike[str]

RUN_RECORD = "rads-run.json"
RUN_FORMAT_VERSION = 1

_GO_BACK = "Give the earlier values to continue it, or delete it, or write elsewhere."


class BusyError(RadsError):
    """Another process holds the folder."""


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a hidden path to write, which becomes `path` only once it is whole and on disk."""
    draft = path.with_name(f".{os.getpid()}.{path.name[-100:]}")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    """Saves `value`, whole or not at all."""
    text = json.dumps(value, indent=2)
    # A list of numbers reads best on one line. No JSON string holds a raw line break.
    write_text(path, re.sub(r'\[\n([^][{}"]*)\]', lambda x: f"[{' '.join(x[1].split())}]", text))


def write_text(path: Path, text: str) -> None:
    """Saves `text` and a last line break as UTF-8, whole or not at all."""
    with atomic(path) as draft:
        draft.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")


def check_new_file(path: Path) -> None:
    """Makes sure, before any computing, that `path` is free and can be written."""
    if os.path.lexists(path):
        raise UsageError(f"{path} already exists. Delete it, or choose another name.")
    check_writable(path.parent)
    path.parent.mkdir(parents=True, exist_ok=True)


def check_output_folder(folder: Path, ours: Collection[str] = ()) -> None:
    """Makes sure, before any computing, that `folder` can be written and is new, empty or ours."""
    check_writable(folder)
    names = [path.name for path in folder.iterdir()] if folder.is_dir() else []
    if RUN_RECORD not in names and any(x[0] != "." and x not in ours for x in names):
        raise UsageError(f"{folder} already holds other files. Choose a new or empty folder.")


def check_writable(folder: Path) -> None:
    """Raises `UsageError` unless `folder` is, or can be made as, a local one that takes files."""
    if re.fullmatch(r"\w{2,}:", next(iter(folder.parts), "")):  # `Path` makes gs://a into gs:/a.
        raise UsageError(
            f"{folder.parts[0]}// is an address. Write to a local path, or a mounted bucket's."
        )
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise UsageError(f"{nearest} is a file, where a folder is needed. Choose another path.")
    if not os.access(nearest, os.W_OK):
        raise UsageError(f"{nearest} is read-only. Choose another folder.")


@contextlib.contextmanager
def claim(
    folder: Path, settings: Mapping[str, Any], has_work: Callable[[], bool] = lambda: True
) -> Iterator[None]:
    """Holds `folder` for the one run that `settings` describe, whether new or resumed.

    Another run of the same job is replaced, unless it `has_work` that would be lost.

    Raises:
        RadsError: The folder is in use, or holds anything but that same run.
    """
    check_output_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise BusyError(
            f"Another process is writing to {folder}. Wait for it, or choose another folder."
        ) from None
    try:
        _record(folder, settings, has_work)
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def working_towards(
    out: PathLike | None, settings: Mapping[str, Any], work: str = "*/checkpoints/*"
) -> Iterator[Path]:
    """Holds a folder beside the new file `out`. It stays if a run is stopped, or has `work`."""
    if out is None:
        with tempfile.TemporaryDirectory() as temporary:
            yield Path(temporary)
        return
    folder = Path(f"{out}.unfinished")

    def has_work() -> bool:
        return any(folder.glob(work))

    with claim(folder, settings, has_work):
        try:
            check_new_file(Path(out))  # Another writer may have finished since the caller looked.
            yield folder
        finally:
            stopped = isinstance(sys.exception(), KeyboardInterrupt)
            if Path(out).exists() or not (stopped or has_work()):
                shutil.rmtree(folder)


def share(folder: Path, job: str, ours: Collection[str]) -> None:
    """Makes `folder`, which may hold `ours`, that of `job`, whose processes each claim a part."""
    check_output_folder(folder, ours)
    folder.mkdir(parents=True, exist_ok=True)
    _record(folder, {"job": job}, lambda: True)


def _record(folder: Path, settings: Mapping[str, Any], has_work: Callable[[], bool]) -> None:
    record, versioned = folder / RUN_RECORD, {"format_version": RUN_FORMAT_VERSION, **settings}
    if not record.exists() or _is_new_run(record, versioned, has_work):
        write_json(record, versioned)


def _is_new_run(record: Path, settings: dict[str, Any], has_work: Callable[[], bool]) -> bool:
    try:
        before = dict(json.loads(record.read_text()))
    except ValueError, TypeError:
        remedy = "Choose another folder, or delete this one to start again."
        raise RadsError(f"{record} is damaged. {remedy}") from None
    changed = differences(before, settings)
    # Between different jobs or formats, every other difference is noise.
    foreign = {key: changed[key] for key in ("job", "format_version") if key in changed}
    changes = [f"{key} was {a!r} and is now {b!r}" for key, (a, b) in (foreign or changed).items()]
    remedy = "Choose another folder." if foreign else _GO_BACK
    if foreign or (changes and has_work()):
        raise UsageError(f"{record.parent} holds a different run: {'; '.join(changes)}. {remedy}")
    return bool(changes)
