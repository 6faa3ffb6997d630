"""`rads report`: the paper's tables and figures, from a sweep's result files alone."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path

from rads_jax.report import typesetting
from rads_jax.report.results import REPORT, Runs, method_title, read_runs
from rads_jax.report.study_figures import Chart, save_chart, study_charts
from rads_jax.report.study_tables import Table, run_records, study_tables
from rads_jax.report.tables import write_csv
from rads_jax.runtime.files import PathLike, claim, write_text

PAGE = "report.md"

_INTRODUCTION = f"""# Results

{typesetting.LEGEND}
An area is under accuracy on the answered images, against the share abstained on. `agreement` is
Algorithm 1, which the paper calls TT-NSS. The paper (Mehra et al., WACV 2024) does not say how it
integrates, so comparisons with its values are approximate. As there, a table's area under
corruptions is the mean of each corruption's own. Curves and decisions pool them."""
_OWN_FILES = re.compile(r"(table\d|areas|decisions|runs)\.(csv|tex)|(figure\d+|scores)\.png")


def write_report(workdir: PathLike, out: PathLike | None = None) -> Path:
    """Writes `report.md`, each table as CSV and LaTeX, and each figure. Returns the first's path.

    Args:
        workdir: A sweep's. Only its `results/` is read.
        out: A new or empty folder, or an earlier report's. By default, `workdir/report`.
    """
    runs = read_runs(Path(workdir))
    tables, charts = study_tables(runs), study_charts(runs)
    folder = Path(workdir, REPORT) if out is None else Path(out)
    with claim(folder, {"job": "report"}):
        for path in folder.iterdir():
            if _OWN_FILES.fullmatch(path.name):  # Its results may be gone.
                path.unlink()
        if records := run_records(runs):
            write_csv(folder / "runs.csv", list(records[0]), records)
        for name, group in itertools.groupby(tables, lambda table: table.name):
            parts = list(group)
            columns = (*typesetting.csv_keys(parts[0]), *typesetting.CSV_COLUMNS)
            entries = (record for part in parts for record in typesetting.as_records(part))
            write_csv(folder / f"{name}.csv", columns, entries)
            write_text(folder / f"{name}.tex", "\n\n".join(map(typesetting.as_latex, parts)))
        for chart in charts:
            save_chart(chart, folder / f"{chart.name}.png")
        write_text(folder / PAGE, _page(runs, tables, charts))
    return folder / PAGE


def _page(runs: Runs, tables: Sequence[Table], charts: Sequence[Chart]) -> str:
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
                own = [f"{errors} images of {task} could not be judged."] * bool(errors)
                for note in (*test["metrics"]["notes"], *own):
                    notes.setdefault(note, {})[name] = None
    remarks = [f"{note} ({', '.join(tests)})" for note, tests in notes.items()]
    records = run_records(runs)
    rows = [*records[:1], *(record.values() for record in records)]
    return "\n\n".join([
        _INTRODUCTION,
        *_list("Cells that are not done", faults),
        *_list("Notes", remarks),
        *map(typesetting.as_markdown, tables),
        *([typesetting.pipe_table("Each run", rows)] if rows else []),
        *(f"![{chart.caption}]({chart.name}.png)" for chart in charts),
    ])  # fmt: skip


def _list(heading: str, lines: Sequence[str]) -> list[str]:
    items = "\n".join(f"- {typesetting.markdown_text(line)}" for line in lines)
    return [f"## {heading}", items] if lines else []
