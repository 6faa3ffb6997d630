"""`rads predict`: a decision for every image in a folder."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rads_jax.data.folders import find_images
from rads_jax.jobs.gate import Gate
from rads_jax.jobs.table_runs import Summary, fill_table, gate_record
from rads_jax.runtime import shipped
from rads_jax.runtime.files import PathLike, check_output_folder
from rads_jax.runtime.progress import Progress, silent

COLUMNS = (
    "path",
    "decision",
    "label",
    "agreement",
    "plain_label",
    "plain_confidence",
    "reason",
    "votes",
    "styles",
    "score",
)


def predict(
    images: PathLike,
    out: PathLike,
    *,
    model: PathLike = shipped.DEFAULT_MODEL,
    progress: Progress = silent,
    **options: Any,
) -> Summary:
    """Writes `out/decisions.csv`. `options` are `Gate`'s."""
    listing = find_images(images)
    check_output_folder(Path(out))
    gate = Gate(model, progress=progress, **options)
    settings = {"job": "predict", **gate_record(gate), **_rule_record(gate)}

    def rows_for(paths: Sequence[Path]) -> Iterator[dict[str, Any]]:
        return ({name: getattr(row, name) for name in COLUMNS} for row in gate.predict(paths))

    table = Path(out) / "decisions.csv"
    return fill_table(table, COLUMNS, listing, settings, rows_for, progress, _with_score)


def _rule_record(gate: Gate) -> dict[str, Any]:
    if gate.score == "agreement":
        return {"min_agreement": gate.threshold}
    return {"score": gate.score, "threshold": gate.threshold}


def _with_score(row: dict[str, Any]) -> dict[str, Any]:
    """Rows that version 0.1 left unfinished have no score, and were decided by agreement."""
    return {"score": row["agreement"]} | row
