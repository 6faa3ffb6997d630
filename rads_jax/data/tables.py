"""Small text files that users write: labels, class names and split lists."""

import csv
import re
from pathlib import Path, PureWindowsPath

from rads_jax.errors import UsageError

LABELS = "labels.csv"
MAX_BYTES = 50_000_000


def read_labels(path: Path, classes: int) -> dict[str, int]:
    """A table with the columns `file` and `class_index`, for a model with so many `classes`."""
    lines = _lines(path)
    tables = (_rows(path, lines, delimiter) for delimiter in ",;\t")
    for rows in tables:
        header = [cell.lower() for cell in rows[0][1]] if rows else []
        if header.count("file") == header.count("class_index") == 1:
            break
    else:
        raise UsageError(
            f"{path} must start with a row that names the columns file and class_index."
        )
    labels: dict[str, int] = {}
    for number, cells in rows[1:]:
        row = dict(zip(header, cells, strict=False))
        name, index = row.get("file", ""), row.get("class_index", "")
        if not name or not index.isdecimal() or any(cells[len(header) :]):
            raise UsageError(
                f"{path}, line {number}: expected a file name and a whole number, not {cells}."
            )
        if int(index) >= classes:
            raise UsageError(
                f"{path}, line {number}: the class is {index}, and the model's run from 0 to "
                f"{classes - 1}. Give the model that the labels are for."
            )
        if name in labels:
            raise UsageError(f"{path}, line {number}: {name} is listed twice. Keep one row.")
        labels[name] = int(index)
    if not labels:
        raise UsageError(f"{path} lists no images. Add a row for each.")
    return labels


def read_class_names(path: Path) -> tuple[str, ...]:
    """Names in the order of the logits: one on each line, or all on one line between semicolons."""
    rows = [(n, [c for c in cells if c]) for n, cells in _rows(path, _lines(path), ";")]
    for number, cells in rows:
        if len(cells) > 1 and len(rows) > 1:
            raise UsageError(f"{path}, line {number}: expected one class name, not {cells}.")
    # A spreadsheet ends each line with a comma for every empty column.
    names = tuple(name for _, cells in rows for cell in cells if (name := cell.rstrip(", ")))
    names = names[1:] if names and names[0].lower().replace(" ", "_") == "class_name" else names
    if not names:
        raise UsageError(f"{path} names no class. Give one name on each line.")
    if len(names) > 1 and all(re.match(r"\d+[,\t]", name) for name in names[-2:]):
        raise UsageError(f"{path} has a column of numbers, as in {names[-1]!r}. Give names alone.")
    return names


def read_split_list(path: Path) -> list[tuple[str, ...]]:
    """The parts of each path in lines like `cartoon/dog/pic_056.jpg 1`. Its number is not used."""
    names = (re.sub(r"[\s,;]+\d+$", "", line.strip()) for line in _lines(path))
    return [PureWindowsPath(name).parts for name in names if name.strip(",;")]


def _lines(path: Path) -> list[str]:
    if not path.is_file():
        raise UsageError(f"{path} is not a file. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise UsageError(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB.")
    try:
        with path.open(encoding="utf-8-sig") as file:
            return list(file)
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _rows(path: Path, lines: list[str], delimiter: str) -> list[tuple[int, list[str]]]:
    """The rows that hold anything, with their line numbers."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}: {error}. Check its quotes.") from None
    return [(number, cells) for number, cells in rows if any(cells)]
