"""Jobs that give one row for each image: they stream, resume, and never look finished early."""

import collections
import csv
import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rads_jax.data.folders import Listing
from rads_jax.errors import UsageError
from rads_jax.jobs.gate import Gate
from rads_jax.models.classifier import Classifier
from rads_jax.report.tables import write_csv
from rads_jax.runtime.files import append_journal, claim, read_journal
from rads_jax.runtime.model_files import pack_model
from rads_jax.runtime.progress import Progress
from rads_jax.runtime.style_files import pack_bank, pack_stylizer
from rads_jax.style.bank import StyleBank
from rads_jax.style.stylizer import Stylizer

JOURNAL = "unfinished.jsonl"


@dataclasses.dataclass(frozen=True)
class Summary:
    """A finished table.

    Attributes:
        table: The CSV file.
        counts: How many rows have each value of its second column.
        skipped: Files among the images that are not images by their names.
        reused: Rows that an earlier run of the same command had finished.
    """

    table: Path
    counts: Mapping[str, int]
    skipped: int
    reused: int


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


def gate_record(gate: Gate) -> dict[str, Any]:
    """Every setting that decides an image's votes, for a gate with one of our own models."""
    if not isinstance(gate.model, Classifier):
        raise UsageError("Give the model as a name, a file, or what `load_model` returns.")
    named = dataclasses.replace(
        gate.model, class_names=gate.class_names, preprocessing=gate.preprocessing
    )
    record = {"model": {"origin": gate.model.origin, "checksum": pack_model(named).checksum()}}
    if gate.stylizer is None or gate.bank is None:
        return record | {"num_styles": 0, "seed": gate.seed, "precision": named.network.precision}
    return record | restyling_record(
        gate.stylizer, gate.bank, gate.num_styles, gate.style_strength, gate.seed
    )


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
) -> Summary:
    """Writes `table` with `rows_for` each image, continuing an earlier run with these settings.

    `upgrade` brings a row that an older version left to today's columns.
    """
    total = len(listing.paths)
    images = {"folder": str(listing.root), "count": total, "fingerprint": listing.fingerprint()}
    journal = table.with_name(JOURNAL)
    with claim(table.parent, {**settings, "images": images}):
        reused = total
        if not table.exists():
            reused = fill_journal(journal, total, lambda n: rows_for(listing.paths[n:]), progress)
            write_csv(table, columns, map(upgrade, read_journal(journal)))
        journal.unlink(missing_ok=True)
        with table.open(encoding="utf-8", errors="replace", newline="") as file:
            counts = collections.Counter(row.get(columns[1], "") for row in csv.DictReader(file))
    return Summary(table, counts, listing.skipped, reused)
