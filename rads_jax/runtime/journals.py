"""JSON Lines files that grow a record at a time, and survive a crash between any two bytes."""

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any


def read_journal(path: Path) -> Iterator[dict[str, Any]]:
    """The records of a JSON Lines file, without a last line that a crash cut short."""
    if path.exists():
        with path.open("rb") as lines:
            yield from (json.loads(line) for line in lines if line.endswith(b"\n"))


@contextlib.contextmanager
def append_journal(path: Path, keep: int) -> Iterator[Callable[[Mapping[str, Any]], None]]:
    """Opens a JSON Lines file for more records after its first `keep`."""
    with path.open("ab+") as file:
        file.seek(0)
        file.truncate(sum(len(file.readline()) for _ in range(keep)))

        def write(record: Mapping[str, Any]) -> None:
            file.write(json.dumps(record).encode() + b"\n")
            file.flush()

        yield write
