"""`rads predict` and `rads rethreshold`: a decision for every image in a folder."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from rads_jax.data.folders import find_images
from rads_jax.errors import UsageError
from rads_jax.jobs.gate import Gate
from rads_jax.jobs.judging import judge
from rads_jax.jobs.rules import Rule, promise, resolve_rule
from rads_jax.jobs.table_runs import VOTES_FILE, Summary, fill_table, finish_journal, summarise
from rads_jax.report.review import PAGE, PREVIEWS, Review, save_preview, write_review
from rads_jax.report.tables import write_csv
from rads_jax.runtime import shipped
from rads_jax.runtime.files import RUN_RECORD, PathLike, check_output_folder, claim, read_journal
from rads_jax.runtime.policy_files import Policy, load_policy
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
_NOT_OF_VOTES = ("format_version", "job", "images", "score", "threshold", "min_agreement")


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


def rethreshold(
    results: PathLike,
    out: PathLike,
    *,
    policy: Policy | PathLike | None = None,
    score: str | None = None,
    threshold: float | None = None,
    min_agreement: float | None = None,
) -> Summary:
    """Decides again from the votes that `predict` saved in `results`, with no model or image.

    It writes `decisions.csv` and `review.html` in `out`, which is a new or empty folder. The other
    arguments are `Gate`'s. A score or threshold that is not given stays as it was.
    """
    source, folder = Path(results), Path(out)
    record = _finished_record(source)
    before = resolve_rule(record.get("min_agreement"), record.get("score"), record.get("threshold"))
    loaded = None if policy is None else load_policy(policy)
    rule = resolve_rule(min_agreement, score, threshold, loaded, before)
    if loaded:
        loaded.check({key: x for key, x in record.items() if key not in _NOT_OF_VOTES})
    first = next(
        (row for row in read_journal(source / VOTES_FILE) if row["label"] is not None), None
    )
    _check_answers(source, first, rule)

    def rows() -> Iterator[dict[str, Any]]:
        for row in read_journal(source / VOTES_FILE):
            yield row if row["label"] is None else row | rule.apply(row, row["unknown"])

    votes = {key: x for key, x in record.items() if key not in _NOT_OF_VOTES or key == "images"}
    with claim(folder, {"job": "rethreshold", **votes, **rule.record()}):
        page = Review(
            record["images"]["folder"],
            *rule,
            promise(loaded),
            (),
            first["unknown"] if first else None,
        )
        previews = os.path.relpath((source / PREVIEWS).resolve(), folder.resolve())
        if (source / PAGE).exists():
            write_review(folder, page._replace(previews=previews), rows())
        write_csv(folder / TABLE, COLUMNS, rows())
        return summarise(folder / TABLE, "decision")._replace(promise=promise(loaded))


def _finished_record(folder: Path) -> dict[str, Any]:
    if not all((folder / name).is_file() for name in (RUN_RECORD, VOTES_FILE, TABLE)):
        raise UsageError(
            f"{folder} holds no finished votes of `rads predict`. Give that command's --out. For "
            "an evaluation, run `rads evaluate` again in its own folder."
        )
    record = json.loads((folder / RUN_RECORD).read_text())
    if record.get("early_exit"):
        raise UsageError(
            f"{folder} was made with --early-exit, so it lacks votes that another rule needs. "
            "Predict again without it."
        )
    return record


def _check_answers(source: Path, row: Mapping[str, Any] | None, rule: Rule) -> None:
    if row is None:
        return
    scores = [*row.get("answers", ())] if row["plain_confidence"] is not None else ["agreement"]
    if rule.score not in scores:
        raise UsageError(
            f"{source} has no score {rule.score}. It has: {', '.join(scores) or 'none'}. "
            "Choose among those, or predict again."
        )


def _upgraded(row: dict[str, Any]) -> dict[str, Any]:
    """Rows that earlier versions left unfinished lack keys. Version 0.1 decided by agreement."""
    return {"score": row["agreement"], "blank": row["reason"] == "the picture is blank"} | row
