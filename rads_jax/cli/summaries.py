"""What the commands print when they finish."""

import collections
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rads_jax.jobs.table_runs import Summary
    from rads_jax.runtime.policy_files import Policy


def table(summary: Summary, kinds: tuple[str, ...]) -> str:
    """How many rows of a finished table are of each of `kinds`."""
    counts = ", ".join(f"{summary.counts.get(kind, 0)} {kind}" for kind in kinds)
    lines = [f"{summary.table}: {counts}."]
    if summary.reused:
        lines.append(f"Rows kept from an earlier run of this command: {summary.reused}.")
    if summary.skipped:
        lines.append(f"Files passed over for not having an image's name: {summary.skipped}.")
    if summary.counts.get("error"):
        lines.append("The reason column says what is wrong with each error.")
    return "\n".join(lines)


def page(folder: Path) -> list[str]:
    """Where the review page is, if there is one."""
    path = folder / "review.html"
    return [f"To look through the images, open {path}."] if path.exists() else []


def calibration(policy: Policy, out: str) -> str:
    """The health check's figures, each score's best rule, and the promise."""
    health, measured, count = policy.health, policy.measured, policy.measured["images"]
    lines = [f"The health check passed{', with a warning' if health['warnings'] else ''}."]
    if health.get("restyled_accuracy") is not None:
        lines[0] += (
            f" The model is right on {health['plain_accuracy']:.1%} of the images, and on "
            f"{health['restyled_accuracy']:.1%} of their views."
        )
    if "scores" in measured:
        lines.append(f"  {'score':12}{'threshold':11}{'accepted':10}{'wrong':8}bound")
        for score, its in measured["scores"].items():
            lines.append(f"  {score:12}" + (_trial(its, count) if its else "cannot certify"))
        outcome = f"accepts {measured['accepted']:,}"
    else:
        outcome = f"abstains on {measured['abstained']:,}"
    lines.append(
        f"Wrote {out}: {policy.score} at {policy.threshold:.4g}, which {outcome} of these "
        f"{count:,} images."
    )
    if measured["unjudged"]:
        fate = "Left out" if "scores" in measured else "Counted as needing review"
        lines.append(f"{fate} for errors: {measured['unjudged']:,}.")
    return "\n".join([*lines, policy.promise])


def _trial(trial: Mapping[str, Any], count: int) -> str:
    return (
        f"{trial['threshold']:<11.4g}{trial['accepted'] / count:<10.1%}"
        f"{trial['errors'] / trial['accepted']:<8.1%}{trial['bound']:.1%}"
    )


def accuracies(results: dict[str, Any]) -> list[str]:
    """Lines on a trained classifier's results."""
    if not results:
        return []
    rows = [("source validation", results["validation"]), *results["targets"]["domains"].items()]
    if len(rows) > 2:
        rows.append(("targets, pooled", results["targets"]["pooled"]))
    lines = [
        f"  {name:20}{row['accuracy']:.3f} of {row['images']:,} images"
        for name, row in rows
        if row["images"]
    ]
    if left_out := results["targets"]["pooled"]["of_other_classes"]:
        lines.append(f"Target images left out for being of other classes: {left_out:,}.")
    heading = [f"Plain accuracy at step {results['step']:,}:"] if lines else []
    return [*results["notes"], *heading, *lines]


def evaluation(metrics: Mapping[str, Any], out: str) -> str:
    """The pooled figures of `metrics.json`."""
    settings, decisions, unanimous = (metrics[x] for x in ("settings", "decisions", "unanimous"))
    domains = f" of {', '.join(metrics['domains'])}" if len(metrics["domains"]) > 1 else ""
    lines = [
        *metrics["notes"],
        f"{metrics['images']:,} images{domains}, variant {settings['variant']['name']}:",
        f"  {'score':12}{'accuracy':10}{'area (95% interval)':22}{'against confidence':20}AUGRC",
    ]
    for score, area in metrics["auc"].items():
        interval = "{:.3f} ({:.3f}-{:.3f})".format(area, *metrics["auc_interval"][score])
        gain = "{:+.3f} to {:+.3f}".format(*metrics["auc_gain_interval"][score])
        lines.append(
            f"  {score:12}{metrics['accuracy'][score]:<10.3f}{interval:22}"
            f"{'' if score == 'confidence' else gain:20}{metrics['augrc'][score]:.3f}"
        )
    if len(metrics["corruptions"]) > 1:
        areas = (f"{name} {area:.3f}" for name, area in metrics["corruption_mean"]["auc"].items())
        lines.append(
            f"The mean of the corruptions' own areas, as in the paper: {', '.join(areas)}."
        )
    if settings["num_styles"] or settings["threshold"]:
        lines.append(
            f"With {settings['score']} at {settings['threshold']}, {decisions['coverage']:.1%} are "
            f"{'answered' if 'hos' in metrics else 'accepted'}. "
            + metrics.get("promise", "The threshold is not calibrated.")
        )
    if settings["num_styles"] and decisions["accuracy"] is not None:
        lines.append(
            f"Of those, {decisions['accuracy']:.1%} are right, against "
            f"{decisions['confidence_accuracy']:.1%} of as many by confidence."
        )
    if unanimous["error"] is not None:
        lines.append(
            f"The votes are unanimous on {unanimous['share']:.1%}, and wrong on "
            f"{unanimous['error']:.1%} of those."
        )
    if "hos" in metrics:
        lines.append(_open_set("All images", metrics))
        if settings["num_styles"]:
            lines.append(_open_set("Without restyling", metrics["plain"]))
        if decisions["coverage"] < 1:
            lines.append(_open_set("The answered", metrics["answered"]))
    if metrics["errors"]:
        lines.append(f"Left out for errors, which votes.jsonl explains: {metrics['errors']:,}.")
    lines.append(f"Wrote {Path(out, 'metrics.json')}, and votes.jsonl beside it.")
    return "\n".join([*lines, *page(Path(out))])


def cells(statuses: Mapping[str, str]) -> str:
    """Each of a sweep's cells with its status, and how many have each."""
    width = max(map(len, statuses), default=0) + 2
    counts = collections.Counter(status.partition(":")[0] for status in statuses.values())
    totals = ", ".join(f"{count} {status}" for status, count in counts.items()) or "none"
    return "\n".join([*(f"{x:{width}}{its}" for x, its in statuses.items()), f"Cells: {totals}."])


def vendor(report: Mapping[str, Any], out: str) -> str:
    """How a vendor's model does on its own held-out images."""
    return (
        f"Of {report['held_out']:,} held-out images, {report['accuracy']:.1%} get their class and "
        f"{report['called_unknown']:.1%} are called unknown.\n"
        f"Wrote {out}, with {len(report['images'])} classes. To see all that it holds: "
        f"rads inspect {out} --arrays"
    )


def ranking(rows: Sequence[Mapping[str, Any]], models: Sequence[str]) -> str:
    """Vendors' models, the most inheritable first."""
    lines = ["inheritability  called unknown  classes  model"]
    lines += [
        f"{row['inheritability']:<16.3f}{row['unknown']:<16.1%}{len(row['classes']):<9}"
        f"{models[row['index']]}"
        for row in rows
    ]
    advice = "Higher is better, only among models of the same classes, backbone and recipe."
    return "\n".join([*lines, advice])


def adaptation(report: Mapping[str, Any], out: str) -> str:
    """What adapting changed."""
    width = max(map(len, report["before"])) + 2
    lines = [
        f"{report['images']:,} different images; inheritability {report['inheritability']:.3f}.",
        f"  {'answer':{max(width, 8)}}before   after",
        *(
            f"  {name:{max(width, 8)}}{count:>6,}{report['after'][name]:>8,}"
            for name, count in report["before"].items()
        ),
    ]
    if report["kept"]:
        return "\n".join(
            [*lines, f"Wrote {out} as the vendor's model, unchanged: {report['kept']}."]
        )
    changes = f"Answers changed: {report['changed']:,}. Without labels, the accuracy is not known."
    return "\n".join([*lines, changes, f"Wrote {out}."])


def _open_set(heading: str, scores: Mapping[str, Any]) -> str:
    names = {"OS": "os", "OS*": "os_star", "UNK": "unk", "HOS": "hos"}
    parts = (f"{x} {scores[key]:.3f}" for x, key in names.items() if scores[key] is not None)
    return f"{heading}: {', '.join(parts) or 'none'}."
