"""CSV that is safe to open in a spreadsheet."""

import csv
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rads_jax.runtime.files import atomic

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Writes UTF-8 CSV, whole or not at all. Lists and mappings become JSON."""
    with (
        atomic(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows([_cell(column, row[column]) for column in columns] for row in rows)


def _cell(column: str, value: Any) -> Any:
    if isinstance(value, float):
        return round(value, 6)
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False) if value else ""
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        # A path keeps its meaning behind "./". For other text, a quote marks it as text.
        return f"./{value}" if column in ("path", "views") else f"'{value}"
    return value
