"""`rads evaluate`: how well each score abstains on labelled images, as they are or shifted."""

import contextlib
import functools
import hashlib
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rads_jax.data.examples import Example
from rads_jax.data.samples import Sample, find_test_images
from rads_jax.errors import RadsError, UsageError
from rads_jax.jobs.gate import Gate
from rads_jax.jobs.judging import judge
from rads_jax.jobs.rules import promise
from rads_jax.jobs.table_runs import JOURNAL, VOTES_FILE, fill_journal, finish_journal
from rads_jax.jobs.variants import WIKIART_STYLIZER, Variant, load_variant, parse_variant
from rads_jax.report.measures import Measures, measure_rows
from rads_jax.report.open_set_measures import measure_open_set
from rads_jax.report.review import Review, save_preview, write_review
from rads_jax.runtime.files import (
    RUN_FORMAT_VERSION,
    PathLike,
    check_output_folder,
    claim,
    write_json,
)
from rads_jax.runtime.journals import read_journal
from rads_jax.runtime.policy_files import Policy
from rads_jax.runtime.progress import Progress, silent

METRICS_FILE = "metrics.json"

# An image, and the name of the change that it gets.
type Case = tuple[Example, str]

_SAVED = (
    *("blank", "answers", "votes", "styles", "view_labels"),
    *("plain_probabilities", "mean_probabilities"),
)


def evaluate(
    labelled: PathLike,
    out: PathLike,
    model: Any,
    *,
    variant: str = "original",
    paintings: PathLike | None = None,
    frost: PathLike | None = None,
    variant_stylizer: PathLike = WIKIART_STYLIZER,
    every_corruption: bool = False,
    domains: str = "",
    benchmark: str = "",
    layout: str = "auto",
    per_class_and_domain: int = 0,
    per_class: int = 0,
    max_images: int = 0,
    review: bool = True,
    progress: Progress = silent,
    **options: Any,
) -> Measures:
    """Writes `votes.jsonl`, `review.html` and `metrics.json`, and returns the last. It resumes.

    Args:
        labelled: Class folders, domains of them, a data set, or a folder with `labels.csv`.
        out: A new or empty folder, or that of the same call.
        model: As for `Gate`.
        variant: `original`, `wikiart`, `severity-N`, or one corruption, as in `fog-3`.
        paintings: For `wikiart`, images or a bank.
        frost: Photographs of frost. Without them, `severity-N` has the nine other corruptions.
        variant_stylizer: Makes `wikiart`, always at full strength.
        every_corruption: Gives each image all of the corruptions, where by default they take turns.
        domains: Between commas. By default, those that the model was not trained on.
        benchmark: The name of a benchmark whose folders `labelled` holds.
        layout: What the top folders are: `auto`, `classes` or `domains`.
        per_class_and_domain: Samples at most so many images of each class in each domain.
        per_class: At most so many of each class, from the domains pooled.
        max_images: At most so many in all.
        review: Whether to write the page, and the small pictures that it shows.
        progress: Told of each image.
        **options: `Gate`'s. Its `seed` also fixes the sample and the variant.
    """
    folder, sample = Path(out), Sample(per_class_and_domain, per_class, max_images)
    parse_variant(variant)
    check_output_folder(folder)
    if options.get("early_exit"):
        raise UsageError("An evaluation needs every vote. Leave early_exit out.")
    gate = Gate(model, progress=progress, **options)
    settings = gate.record()
    found = find_test_images(
        labelled, gate.class_names, _sources(gate, options.get("styles") is not None),
        domains=domains, benchmark=benchmark, layout=layout,
        # A policy's promise covers every image that is accepted, whatever its class.
        others="unknown" if gate.open_set else "wrong" if gate.policy else "left out",
    )  # fmt: skip
    shift = load_variant(
        variant, gate.preprocessing.size, gate.seed, paintings=paintings, frost=frost,
        stylizer=variant_stylizer, precision=settings["precision"], progress=progress,
    )  # fmt: skip
    cases = _cases(sample.draw(found.examples, gate.seed), list(shift.changes), every_corruption)
    settings |= {"variant": shift.record, "images": _identity(cases)}

    votes, journal = folder / VOTES_FILE, folder / JOURNAL
    with claim(folder, {"job": "evaluate", **settings}):
        if not votes.exists():
            rows = functools.partial(_rows, gate, shift, cases, folder if review else None)
            fill_journal(journal, len(cases), rows, progress)
            finish_journal(journal)
        measures = measure_rows(read_journal(votes), *gate.rule)
        if not measures["images"]:
            raise RadsError(f"No image could be judged. Each row of {votes} gives the reason.")
        if gate.open_set:
            measures |= measure_open_set(read_journal(votes), gate.class_names, *gate.rule)
        # The votes do not depend on the rule, so another rule costs no inference.
        settings |= {"score": gate.score, "threshold": gate.threshold}
        notes = [*found.notes, *shift.notes(gate.stylizer.name if gate.stylizer else "")]
        notes += _breach(gate.policy, measures["decisions"]["accuracy"])
        metrics = {"format_version": RUN_FORMAT_VERSION, "settings": settings, "notes": notes}
        metrics |= {"promise": gate.policy.promise} if gate.policy else {}
        if review:
            page = Review(
                str(labelled),
                *gate.rule,
                " ".join([promise(gate.policy), *notes]),
                gate.class_names,
                gate.unknown,
                measures["curves"],
            )
            write_review(folder, page, _decided(gate, cases, read_journal(votes)))
        write_json(folder / METRICS_FILE, metrics | measures)
    return metrics | measures


def _sources(gate: Gate, styles_given: bool) -> Sequence[str]:
    """The domains that the model was trained on, as far as styles name them."""
    bank = getattr(gate.model, "bank", None)
    # An open-set model's given styles are its client's, and so of the very images to be tested.
    if bank is None and styles_given and not gate.open_set:
        bank = gate.bank
    return bank.domain_names if bank else ()


def _breach(policy: Policy | None, accuracy: float | None) -> list[str]:
    """A note, if more of the answers are wrong than the policy allows in the long run."""
    most = policy.target.get("max_error", 1) if policy else 1
    if accuracy is None or accuracy >= 1 - most:
        return []
    return [
        f"Here {1 - accuracy:.1%} of the answers are wrong, which is above the policy's target. A "
        "small set can be by chance. Otherwise, calibrate on images like these."
    ]


def _cases(examples: Sequence[Example], changes: Sequence[str], every: bool) -> list[Case]:
    """Grouped by change. Examples are in the order of their classes, so turns keep the balance."""
    step = 1 if every else len(changes)
    return [(x, change) for i, change in enumerate(changes) for x in examples[i % step :: step]]


def _identity(cases: Sequence[Case]) -> dict[str, Any]:
    """By content, so that a run resumes after its data has moved."""
    digest = hashlib.sha256()
    for example, change in cases:
        digest.update(json.dumps([example.domain, example.label, example.name, change]).encode())
        with contextlib.suppress(OSError):  # It gets an error row.
            digest.update(example.file.read_bytes())
    return {"count": len(cases), "fingerprint": digest.hexdigest()[:16]}


def _rows(
    gate: Gate, shift: Variant, cases: Sequence[Case], previews: Path | None, start: int
) -> Iterator[dict[str, Any]]:
    size, places = gate.batch_size_for(len(cases)), itertools.count(start)
    for name, change in shift.changes.items():
        examples = [example for example, its in cases[start:] if its == name]
        rows = judge(gate, [x.file for x in examples], size, change, previews=bool(previews))
        for x, row in zip(examples, rows, strict=True):
            if previews:
                save_preview(previews, next(places), row.previews)
            facts = {"path": x.name, "domain": x.domain, "corruption": name, "true_label": x.label}
            error = row.reason if row.decision == "error" else None
            yield facts | {"error": error} | {name: getattr(row, name) for name in _SAVED}


def _decided(
    gate: Gate, cases: Sequence[Case], rows: Iterable[dict[str, Any]]
) -> Iterator[dict[str, Any]]:
    """Saved rows, as the review page takes them."""
    for (example, change), row in zip(cases, rows, strict=True):
        file = example.file if isinstance(example.file, Path) else None
        row |= {"file": file, "group": change}
        if row["error"]:
            yield row | {"decision": "error", "reason": row["error"]}
        else:
            plain = row["answers"]["confidence"]
            row |= {
                "plain_label": plain["label"],
                "plain_confidence": None if gate.labels_only else plain["score"],
            }
            yield row | gate.rule.apply(row, gate.unknown)
