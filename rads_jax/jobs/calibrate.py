"""`rads calibrate`: a score and a threshold that come with a guarantee."""

import collections
import contextlib
import itertools
import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from jax.sharding import Mesh

from rads_jax.data.folders import find_images
from rads_jax.data.images import ImageError, ImageFile, digest
from rads_jax.data.samples import find_test_images
from rads_jax.errors import RadsError, UsageError
from rads_jax.jobs.certify import within_budget, within_error
from rads_jax.jobs.gate import Gate
from rads_jax.jobs.judging import judge
from rads_jax.jobs.table_runs import fill_journal
from rads_jax.models.inputs import Images
from rads_jax.report.health import check_health, view_measures
from rads_jax.runtime import container
from rads_jax.runtime.files import PathLike, check_new_file, working_towards
from rads_jax.runtime.journals import read_journal
from rads_jax.runtime.policy_files import Policy, save_policy
from rads_jax.runtime.progress import Progress, silent

# A file, and its true class if that is known.
type Case = tuple[ImageFile, str | None]

_SAVED = ("path", "reason", "blank", "answers", "plain_label", "view_labels")
_NOT_OPTIONS = {"policy", "threshold", "min_agreement", "early_exit"}
_RECOLOURED = 32

_log = logging.getLogger(__name__)


def calibrate(
    images: PathLike,
    model: Any,
    *,
    max_error: float | None = None,
    review_budget: float | None = None,
    significance: float = 0.05,
    score: str | None = None,
    out: PathLike | None = None,
    domains: str = "",
    layout: str = "auto",
    progress: Progress = silent,
    **options: Any,
) -> Policy:
    """Checks a gate's health, and finds its rule for one target.

    Args:
        images: Drawn like those that the gate will meet, and not trained on. For `max_error` they
            are labelled, as for `evaluate`.
        model: As for `Gate`.
        max_error: The most that may be wrong among the accepted images, as a share.
        review_budget: In its place, the most that may need review. It needs no labels.
        significance: The most probability that the promise is false.
        score: The only one to try. By default `max_error` tries all, and a budget the default one.
        out: A new file for the policy. The votes stay beside it until it is written.
        domains: As for `evaluate`.
        layout: As for `evaluate`.
        progress: Told of each image.
        **options: `Gate`'s, but for those that set a rule.

    Raises:
        RadsError: The health check failed, or these images cannot certify the target.
    """
    target = _target(max_error, review_budget, significance, options)
    if out is not None:
        check_new_file(Path(out))
    gate = Gate(model, score=score, progress=progress, **options)
    cases, notes = _cases(gate, images, max_error is not None, domains, layout)
    parts, size = gate.policy_parts(), gate.batch_size_for(len(cases))

    with working_towards(out, {"job": "calibrate"}, "*.jsonl") as folder:
        # Named by all that decides the votes, so that another target needs no new inference.
        journal = folder / f"{container.checksum({}, [parts, list(cases)])[:16]}.jsonl"
        files = [file for file, _ in cases.values()]
        fill_journal(journal, len(files), lambda n: _rows(gate, files[n:], size), progress)
        rows = [
            row | {"file": file} | ({} if label is None else {"true_label": label})
            for row, (file, label) in zip(read_journal(journal), cases.values(), strict=True)
        ]
        judged, failed = [x for x in rows if x["answers"]], [x for x in rows if not x["answers"]]
        for row in failed[:10]:
            _log.warning("Could not judge %s: %s", row["path"], row["reason"])
        if not judged:
            raise RadsError(f"No image could be judged. For the first: {failed[0]['reason']}.")
        health = _health(gate, judged, size, uses_views=score != "confidence")

        if max_error is None:
            rule, measured = within_budget(rows, gate.score, *target.values())
        else:
            scores = [score] if score else gate.scores
            rule, measured = within_error(judged, scores, gate.unknown, *target.values())
        measured = {"images": len(judged), "unjudged": len(failed), **measured, "notes": notes}
        policy = Policy(
            *rule,
            target,
            **json.loads(json.dumps({"measured": measured, "health": health, **parts})),
        )
        if out is not None:
            save_policy(policy, out)
    return policy


def _target(
    max_error: float | None, budget: float | None, significance: float, options: Mapping[str, Any]
) -> dict[str, float]:
    if strange := options.keys() & _NOT_OPTIONS:
        raise UsageError(f"calibrate finds the rule, from all the votes. Leave {min(strange)} out.")
    given = {"max_error": max_error, "review_budget": budget, "significance": significance}
    target = {name: value for name, value in given.items() if value is not None}
    if len(target) != 2:
        raise UsageError(
            "Give one target: max_error (--max-error) with labelled images, or review_budget "
            "(--review-budget)."
        )
    for name, value in target.items():
        if not 0 < value < 1:
            raise UsageError(f"{name} must be between 0 and 1, as 0.05 is for 5%, not {value}.")
    return target


def _cases(
    gate: Gate, images: PathLike, labelled: bool, domains: str, layout: str
) -> tuple[dict[str, Case], list[str]]:
    """By their bytes: copies of a file are no more evidence than the one file."""
    found: list[Case]
    if labelled:
        own_bank = getattr(gate.model, "bank", None)
        test = find_test_images(
            images, gate.class_names, own_bank.domain_names if own_bank else (),
            domains=domains, layout=layout, others="unknown" if gate.open_set else "wrong",
        )  # fmt: skip
        found, notes = [(x.file, x.label) for x in test.examples], test.notes
    elif domains or layout != "auto":
        raise UsageError("domains and layout are for labelled images. A budget takes all of them.")
    else:
        found, notes = [(path, None) for path in find_images(images).paths], []
    cases: dict[str, Case] = {}
    for file, label in found:
        key = str(file)
        with contextlib.suppress(ImageError):  # It gets an error row.
            key = digest(file)
        if cases.setdefault(key, (file, label))[1] != label:
            raise UsageError(f"{cases[key][0]} and {file} are one image in two classes. Keep one.")
    if copies := len(found) - len(cases):
        notes.append(f"Copies of a file count once, which leaves out {copies:,}.")
    for note in notes:
        _log.info(note)
    return dict(sorted(cases.items())), notes


def _rows(gate: Gate, files: Sequence[ImageFile], batch_size: int) -> Iterator[dict[str, Any]]:
    for row in judge(gate, files, batch_size, previews=True):
        yield {name: getattr(row, name) for name in _SAVED} | view_measures(row.previews)


def _health(
    gate: Gate, judged: Sequence[Mapping[str, Any]], batch_size: int, uses_views: bool
) -> dict[str, Any]:
    rows = [row for row in judged if not row["blank"]]
    if not rows:
        raise RadsError("Every image is blank. Calibrate on images like those that you will meet.")
    by_answer = collections.defaultdict(list)
    for row in rows:
        by_answer[row["plain_label"]].append(row)
    # From each answer in turn, so that a rare one is not missed.
    turns = itertools.chain(*itertools.zip_longest(*list(by_answer.values())[: _RECOLOURED // 2]))
    sample = list(itertools.islice(filter(None, turns), _RECOLOURED))
    again = judge(gate, [x["file"] for x in sample], batch_size, _other_colours, previews=True)
    pairs = [
        (x["plain_label"], y.plain_label) for x, y in zip(sample, again, strict=True) if y.answers
    ]
    health = check_health(rows, pairs, uses_views)  # type: ignore[arg-type]
    if failures := health.pop("failures"):
        raise RadsError(
            "\n".join(["The health check failed, so no policy was written.", *failures])
        )
    for warning in health["warnings"]:
        _log.warning(warning)
    return health


def _other_colours(images: Images, mesh: Mesh | None = None) -> Images:
    return images[..., [2, 0, 1]]
