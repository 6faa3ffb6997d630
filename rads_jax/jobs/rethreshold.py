"""`rads rethreshold`: new decisions from the votes that `rads predict` saved."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rads_jax.errors import UsageError
from rads_jax.jobs.predict import COLUMNS, TABLE
from rads_jax.jobs.rules import Rule, promise, resolve_rule
from rads_jax.jobs.table_runs import VOTES_FILE, Summary, summarise
from rads_jax.report.review import PAGE, PREVIEWS, Review, write_review
from rads_jax.report.tables import write_csv
from rads_jax.runtime.files import RUN_RECORD, PathLike, claim
from rads_jax.runtime.journals import read_journal
from rads_jax.runtime.policy_files import Policy, load_policy

_NOT_OF_VOTES = ("format_version", "job", "images", "score", "threshold", "min_agreement")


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
