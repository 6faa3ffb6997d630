"""`rads report`: the paper's tables and figures, from a sweep's result files alone."""

import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rads_jax.report import typesetting
from rads_jax.report.charts import Chart, save_chart
from rads_jax.report.open_set_study import open_set_charts, open_set_tables
from rads_jax.report.results import REPORT, is_open_set
from rads_jax.report.runs import Runs, method_title, read_runs, unlike_methods
from rads_jax.report.study_figures import study_charts
from rads_jax.report.study_tables import run_records, study_tables
from rads_jax.report.tables import write_csv
from rads_jax.runtime.files import PathLike, claim, write_text

PAGE = "report.md"

_SMOOTHING = """\
An area is under accuracy on the answered images, against the share abstained on. `agreement` is
Algorithm 1, which the paper calls TT-NSS. The paper (Mehra et al., WACV 2024) does not say how it
integrates, so comparisons with its values are approximate. As there, a table's area under
corruptions is the mean of each corruption's own. Curves and decisions pool them. Algorithm 1
cannot rank unanimous votes, so its curve is flat over those, and Figure 4 ends where they begin."""
_OPEN_SET = """\
OS\\* is the mean accuracy of the known classes, UNK the share of the unknown images that is called
so, OS the mean over those classes and unknown, and HOS the harmonic mean of OS\\* and UNK. A model
is scored on the images that it was adapted to, as in Kundu et al. (CVPR 2020)."""
_OWN_FILES = re.compile(
    r"(table\d|areas|decisions|runs|open_set)\.(csv|tex)|(figure\d+|scores|open_set_\w+)\.png"
)


def write_report(workdir: PathLike, out: PathLike | None = None) -> Path:
    """Writes `report.md`, each table as CSV and LaTeX, and each figure. Returns the first's path.

    Args:
        workdir: A sweep's. Only its `results/` is read.
        out: A new or empty folder, or an earlier report's. By default, `workdir/report`.
    """
    runs = read_runs(Path(workdir))
    adapted = {key: results for key, results in runs.items() if is_open_set(results[0])}
    smoothed = {key: results for key, results in runs.items() if key not in adapted}
    tables = [*(study_tables(smoothed) if smoothed else ()), *open_set_tables(adapted)]
    charts, records = [*study_charts(smoothed), *open_set_charts(adapted)], run_records(smoothed)
    folder = Path(workdir, REPORT) if out is None else Path(out)
    with claim(folder, {"job": "report"}):
        for path in folder.iterdir():
            if _OWN_FILES.fullmatch(path.name):  # Its results may be gone.
                path.unlink()
        if records:
            write_csv(folder / "runs.csv", list(records[0]), records)
        for name, group in itertools.groupby(tables, lambda table: table.name):
            parts = list(group)
            columns = (*typesetting.csv_keys(parts[0]), *typesetting.CSV_COLUMNS)
            entries = (record for part in parts for record in typesetting.as_records(part))
            write_csv(folder / f"{name}.csv", columns, entries)
            write_text(folder / f"{name}.tex", "\n\n".join(map(typesetting.as_latex, parts)))
        for chart in charts:
            save_chart(chart, folder / f"{chart.name}.png")
        write_text(folder / PAGE, _page(runs, tables, charts, records, unlike_methods(smoothed)))
    return folder / PAGE


def _page(
    runs: Runs,
    tables: Sequence[typesetting.Table],
    charts: Sequence[Chart],
    records: Sequence[Mapping[str, Any]],
    warnings: Sequence[str],
) -> str:
    faults, notes = [], dict[str, dict[str, None]]()
    for (task, method), results in runs.items():
        for result in results:
            for why in dict.fromkeys(result["missing"].values()):
                tests = ", ".join(name for name, its in result["missing"].items() if its == why)
                faults.append(
                    f"{task}, {method_title(method)}, seed {result['seed']} ({tests}): {why}"
                )
            for name, test in result["tests"].items():
                errors = test["metrics"]["errors"]
                own = [f"Images of {task} that could not be judged: {errors}."] * bool(errors)
                for note in (*test["metrics"]["notes"], *own):
                    notes.setdefault(note, {})[name] = None
    remarks = [f"{note} ({', '.join(tests)})" for note, tests in notes.items()]
    kinds = sorted({is_open_set(results[0]) for results in runs.values()})
    rows = [*records[:1], *(record.values() for record in records)]
    return "\n\n".join([
        f"# Results\n\n{typesetting.LEGEND}",
        *(_OPEN_SET if open_set else _SMOOTHING for open_set in kinds),
        *_list("Cells that were started and are not done", faults),
        *_list("Notes", [*warnings, *remarks]),
        *map(typesetting.as_markdown, tables),
        *([typesetting.pipe_table("Each run", rows)] if rows else []),
        *(f"![{chart.caption}]({chart.name}.png)" for chart in charts),
    ])  # fmt: skip


def _list(heading: str, lines: Sequence[str]) -> list[str]:
    items = "\n".join(f"- {typesetting.markdown_text(line)}" for line in lines)
    return [f"## {heading}", items] if lines else []
