"""Jobs that give one row for each image: they stream, resume, and never look finished early."""

import collections
import csv
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rads_jax.data.folders import Listing
from rads_jax.report.tables import write_csv
from rads_jax.runtime.files import claim
from rads_jax.runtime.journals import append_journal, read_journal
from rads_jax.runtime.progress import Progress

JOURNAL, VOTES_FILE = "unfinished.jsonl", "votes.jsonl"


class Summary(NamedTuple):
    """A finished table.

    Attributes:
        table: The CSV file.
        counts: How many rows have each value of its second column.
        skipped: Files among the images that are not images by their names.
        reused: Rows that an earlier run of the same command had finished.
        promise: What may be said of the accepted images.
    """

    table: Path
    counts: Mapping[str, int]
    skipped: int = 0
    reused: int = 0
    promise: str = ""


def fill_journal(
    journal: Path,
    total: int,
    rows_from: Callable[[int], Iterable[Mapping[str, Any]]],
    progress: Progress,
) -> int:
    """Brings `journal` to `total` rows, and returns how many it had."""
    reused = sum(1 for _ in read_journal(journal))
    progress("Images", reused, total)
    with append_journal(journal, keep=reused) as append:
        for done, row in enumerate(rows_from(reused), reused + 1):
            append(row)
            progress("Images", done, total)
    return reused


def fill_table(
    table: Path,
    columns: Sequence[str],
    listing: Listing,
    settings: Mapping[str, Any],
    rows_for: Callable[[Sequence[Path]], Iterable[Mapping[str, Any]]],
    progress: Progress,
    upgrade: Callable[[dict[str, Any]], dict[str, Any]] = dict,
    finish: Callable[[Path], None] = lambda journal: journal.unlink(missing_ok=True),
) -> Summary:
    """Writes `table` with `rows_for` each image, continuing an earlier run with these settings.

    `upgrade` brings a row that an older version left to today's columns. Once the table is there,
    `finish` is given the journal, which an earlier run may have dealt with.
    """
    total = len(listing.paths)
    images = {"folder": str(listing.root), "count": total, "fingerprint": listing.fingerprint()}
    journal = table.with_name(JOURNAL)
    with claim(table.parent, {**settings, "images": images}):
        reused = total
        if not table.exists():
            reused = fill_journal(journal, total, lambda n: rows_for(listing.paths[n:]), progress)
            write_csv(table, columns, map(upgrade, read_journal(journal)))
        finish(journal)
        return summarise(table, columns[1])._replace(skipped=listing.skipped, reused=reused)


def finish_journal(journal: Path) -> Path:
    """Keeps a journal that is complete as the saved votes, and gives their path."""
    votes = journal.with_name(VOTES_FILE)
    if journal.exists():
        with journal.open("rb+") as written:
            os.fsync(written.fileno())
        journal.replace(votes)
    return votes


def summarise(table: Path, column: str) -> Summary:
    """Counts the rows of a finished table by `column`."""
    with table.open(encoding="utf-8", errors="replace", newline="") as file:
        return Summary(table, collections.Counter(x.get(column, "") for x in csv.DictReader(file)))
