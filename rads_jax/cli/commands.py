"""Each command calls its job and prints a summary. Jobs are imported only when they run."""

import dataclasses
import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rads_jax.cli import summaries
from rads_jax.errors import UsageError
from rads_jax.runtime.progress import Progress, silent

if TYPE_CHECKING:
    from rads_jax.jobs.table_runs import Summary

# What to print, and the exit code.
type Result = tuple[str, int]

_DONE, _FAILED, _SOME_ERRORS = 0, 1, 3


def _demo(progress: Progress, **options: Any) -> Result:
    from rads_jax.jobs.demo import demo

    sheet, rows = demo(progress=progress, **options)
    lines = [f"{'picture':19}{'decision':10}{'score':7}{'agreement':11}{'label':22}plain answer"]
    lines += [
        f"{Path(row.path).stem:19}{row.decision:10}{row.score:<7.3f}{row.agreement:<11.1f}"
        f"{row.label:22}{row.plain_label} ({row.plain_confidence:.0%})"
        for row in rows
    ]
    lines += ["", f"Open {sheet}. For your own pictures: rads predict FOLDER --out out"]
    return "\n".join(lines), _DONE


def _predict(progress: Progress, **options: Any) -> Result:
    from rads_jax.jobs.predict import predict

    return _decisions(predict(progress=progress, **options))


def _rethreshold(progress: Progress, **options: Any) -> Result:
    from rads_jax.jobs.rethreshold import rethreshold

    return _decisions(rethreshold(**options))


def _calibrate(progress: Progress, **options: Any) -> Result:
    from rads_jax.jobs.calibrate import calibrate

    policy = calibrate(progress=progress, **options)
    code = _SOME_ERRORS if policy.measured["unjudged"] else _DONE
    return summaries.calibration(policy, options["out"]), code


def _evaluate(progress: Progress, **options: Any) -> Result:
    shifting = options.keys() & {"paintings", "variant_stylizer", "frost", "every_corruption"}
    if shifting and "variant" not in options:
        raise UsageError(f"--{min(shifting).replace('_', '-')} does nothing without --variant.")
    from rads_jax.jobs.evaluate import evaluate

    metrics = evaluate(progress=progress, **options)
    return summaries.evaluation(metrics, options["out"]), _SOME_ERRORS if metrics[
        "errors"
    ] else _DONE


def _stylize(progress: Progress, **options: Any) -> Result:
    from rads_jax.jobs.stylize import stylize_files

    return _table(stylize_files(progress=progress, **options), ("done", "error"))


def _styles(progress: Progress, **options: Any) -> Result:
    from rads_jax.jobs.styles import make_bank

    bank = make_bank(progress=progress, **options)
    return f"Wrote {options['out']}: {len(bank)} styles from {', '.join(bank.domain_names)}.", _DONE


def _inspect(progress: Progress, **options: Any) -> Result:
    from rads_jax.jobs.inspect import inspect

    header, table = inspect(**options)
    return f"{json.dumps(header, indent=2, ensure_ascii=False)}\n{table}".rstrip(), _DONE


def _train(
    progress: Progress,
    config: str,
    workdir: str,
    overrides: dict[str, str],
    distributed: bool = False,
    **addresses: Any,
) -> Result:
    from rads_jax.runtime import hosts
    from rads_jax.runtime.configs import load_config

    resolved = load_config(config, overrides)  # A misspelt key should not wait for Orbax to import.
    if distributed or addresses:
        hosts.join(**addresses)
    from rads_jax.jobs.train import train

    trained = train(resolved, workdir, progress=progress if hosts.is_lead() else silent)
    if not hosts.is_lead():
        return "Done. Process 0 has the results.", _DONE
    return "\n".join([*summaries.accuracies(trained.results), f"Wrote {trained.model}."]), _DONE


def _sweep(progress: Progress, config: str, overrides: dict[str, str], **options: Any) -> Result:
    from rads_jax.runtime.configs import load_config

    resolved = load_config(config, overrides)
    from rads_jax.jobs.sweep import sweep

    statuses = sweep(resolved, progress=progress, **options)
    text = summaries.cells(statuses)
    if options.get("dry_run"):
        return text, _DONE
    text += f"\nFor the tables: rads report {options['workdir']}"
    if any(status.startswith("failed") for status in statuses.values()):
        return text, _FAILED
    return text, _SOME_ERRORS if "done with errors" in statuses.values() else _DONE


def _report(progress: Progress, **options: Any) -> Result:
    from rads_jax.jobs.report import write_report

    return f"Wrote {write_report(**options)}, with CSV, LaTeX and figures beside it.", _DONE


def _vendor(
    progress: Progress, overrides: dict[str, str], config: str = "default", **options: Any
) -> Result:
    from rads_jax.jobs.recipes import load_recipe
    from rads_jax.jobs.vendor import vendor

    _, report = vendor(config=load_recipe(config, overrides), progress=progress, **options)
    return summaries.vendor(report, options["out"]), _DONE


def _rank(progress: Progress, **options: Any) -> Result:
    from rads_jax.jobs.adapt import rank

    return summaries.ranking(rank(progress=progress, **options), options["models"]), _DONE


def _adapt(
    progress: Progress, overrides: dict[str, str], config: str = "default", **options: Any
) -> Result:
    from rads_jax.jobs.adapt import adapt
    from rads_jax.jobs.recipes import load_recipe

    _, report = adapt(config=load_recipe(config, overrides), progress=progress, **options)
    return summaries.adaptation(report, options["out"]), _DONE


def _prepare(progress: Progress, **options: Any) -> Result:
    from rads_jax.jobs.prepare import prepare

    done = prepare(progress=progress, **options)
    counts = ", ".join(f"{count:,} images in {name}" for name, count in done.domains.items())
    classes = f"{len(done.class_names)} classes: {', '.join(done.class_names)}."
    return "\n".join([*done.notes, classes, f"Wrote {options['out']}: {counts}."]), _DONE


def _check_stylizer(progress: Progress, **options: Any) -> Result:
    from rads_jax.jobs.check_stylizer import check_stylizer

    check = dataclasses.asdict(check_stylizer(progress=progress, **options))
    rounded = json.loads(json.dumps(check), parse_float=lambda text: round(float(text), 4))
    return json.dumps(rounded, indent=2), _DONE


def _import_adain(progress: Progress, encoder: str, decoder: str, out: str) -> Result:
    from rads_jax.runtime.files import check_new_file
    from rads_jax.runtime.style_files import import_adain, save_stylizer

    check_new_file(Path(out))
    save_stylizer(import_adain(encoder, decoder), out)
    return f"Wrote {out}.", _DONE


def _decisions(summary: Summary) -> Result:
    unknown = ("unknown",) if "unknown" in summary.counts else ()
    text, code = _table(summary, ("accept", "abstain", *unknown, "error"))
    lines = [text, summary.promise, *summaries.page(summary.table.parent)]
    return "\n".join(filter(None, lines)), code


def _table(summary: Summary, kinds: tuple[str, ...]) -> Result:
    return summaries.table(summary, kinds), _SOME_ERRORS if summary.counts.get("error") else _DONE


COMMANDS: dict[str, Callable[..., Result]] = {
    "demo": _demo,
    "predict": _predict,
    "rethreshold": _rethreshold,
    "calibrate": _calibrate,
    "evaluate": _evaluate,
    "stylize": _stylize,
    "styles": _styles,
    "inspect": _inspect,
    "data": _prepare,
    "train": _train,
    "sweep": _sweep,
    "report": _report,
    "vendor": _vendor,
    "rank": _rank,
    "adapt": _adapt,
    "check-stylizer": _check_stylizer,
    "import-adain": _import_adain,
}
