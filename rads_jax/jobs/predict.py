"""`rads predict`: a decision for every image in a folder."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rads_jax.data.folders import find_images
from rads_jax.jobs.gate import Gate
from rads_jax.jobs.judging import judge
from rads_jax.jobs.rules import promise
from rads_jax.jobs.table_runs import Summary, fill_table, finish_journal
from rads_jax.report.review import Review, save_preview, write_review
from rads_jax.runtime import shipped
from rads_jax.runtime.files import PathLike, check_output_folder
from rads_jax.runtime.journals import read_journal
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
TABLE = "decisions.csv"

_SAVED = (*COLUMNS, "blank", "answers", "view_labels")


def predict(
    images: PathLike,
    out: PathLike,
    *,
    model: Any = shipped.DEFAULT_MODEL,
    review: bool = True,
    progress: Progress = silent,
    **options: Any,
) -> Summary:
    """Writes `decisions.csv`, `votes.jsonl` and the page `review.html` in `out`. It resumes.

    Args:
        images: An image, or a folder that is searched at any depth.
        out: A new or empty folder, or that of the same call.
        model: As for `Gate`.
        review: Whether to write the page, and the small pictures that it shows.
        progress: Told of each image.
        **options: `Gate`'s.
    """
    listing, folder = find_images(images), Path(out)
    check_output_folder(folder)
    gate = Gate(model, progress=progress, **options)
    settings = {"job": "predict", **gate.record(), **gate.rule.record()}
    settings |= {"early_exit": True} if gate.early_exit else {}

    def rows_for(paths: Sequence[Path]) -> Iterator[dict[str, Any]]:
        rows = judge(gate, paths, gate.batch_size_for(len(paths)), previews=review)
        for index, row in enumerate(rows, len(listing.paths) - len(paths)):
            save_preview(folder, index, row.previews)
            more = {"file": str(Path(row.path).absolute()), "unknown": gate.unknown}
            yield {name: getattr(row, name) for name in _SAVED} | more

    def finish(journal: Path) -> None:
        votes = finish_journal(journal)
        if review and votes.exists():  # Version 0.3 kept no votes.
            page = Review(
                str(images),
                *gate.rule,
                promise(gate.policy),
                gate.class_names,
                gate.unknown,
                fixed=gate.early_exit,
            )
            write_review(folder, page, map(_upgraded, read_journal(votes)))

    summary = fill_table(
        folder / TABLE, COLUMNS, listing, settings, rows_for, progress, _upgraded, finish
    )
    return summary._replace(promise=promise(gate.policy) if gate.bank or gate.threshold else "")


def _upgraded(row: dict[str, Any]) -> dict[str, Any]:
    """Rows that earlier versions left unfinished lack keys. Version 0.1 decided by agreement."""
    return {"score": row["agreement"], "blank": row["reason"] == "the picture is blank"} | row
