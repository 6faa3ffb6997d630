"""A study's tables as data, and as Markdown, LaTeX and CSV rows. Names stay text in each."""

import dataclasses
import re
import statistics
from collections.abc import Collection, Iterator, Sequence
from typing import Any

LEGEND = "Each entry is the mean ± the deviation over seeds, [their number], (the paper's value)."
CSV_COLUMNS = ("column", "mean", "deviation", "runs", "failed", "paper")

_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "±": r"$\pm$",
}


@dataclasses.dataclass(frozen=True)
class Entry:
    """One figure: its value for each seed, how many seeds gave none, and the paper's value."""

    values: Sequence[float]
    failed: int = 0
    paper: float | None = None


@dataclasses.dataclass(frozen=True)
class Table:
    """Rows of entries. Each row is led by its values of `keys`."""

    name: str
    caption: str
    keys: tuple[str, ...]
    columns: tuple[str, ...]
    rows: dict[tuple[str, ...], list[Entry]]


def as_markdown(table: Table) -> str:
    """A heading and a pipe table."""
    return pipe_table(table.caption, _text_rows(table))


def pipe_table(caption: str, rows: Sequence[Collection[Any]]) -> str:
    """A heading, and a table whose header is the first row."""
    header, *body = [[markdown_text("-" if x is None else str(x)) for x in row] for row in rows]
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body)]
    return "\n".join([f"## {markdown_text(caption)}", "", *lines])


def markdown_text(text: str) -> str:
    """`text` on one line, with nothing in it that Markdown would act on."""
    # Brackets make a link only when "(" follows at once, and "_" within a word is inert.
    return re.sub(r"[\\`*|<&~]|\](?=[(\[:])|\b_|_\b", r"\\\g<0>", " ".join(text.split()))


def as_latex(table: Table) -> str:
    """A float that needs no package. With graphicx, one that is too wide shrinks to fit."""
    escapes = str.maketrans(_LATEX)
    header, *rows = [" & ".join(x.translate(escapes) for x in row) for row in _text_rows(table)]
    caption = re.sub(r"^Table \d+: ", "", table.caption)
    return "\n".join([
        r"\begin{table*}",
        rf"\caption{{{f'{caption[0].upper()}{caption[1:]}. {LEGEND}'.translate(escapes)}}}",
        r"\centering\footnotesize\providecommand{\resizebox}[3]{#3}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{'l' * (len(table.keys) + len(table.columns))}}}",
        rf"\hline {header} \\ \hline",
        *(rf"{row} \\" for row in rows),
        r"\hline\end{tabular}}",
        r"\end{table*}",
    ])  # fmt: skip


def as_records(table: Table) -> Iterator[dict[str, Any]]:
    """One record for each entry, with `csv_keys` and `CSV_COLUMNS`."""
    for keys, entries in table.rows.items():
        for column, entry in zip(table.columns, entries, strict=True):
            figures = column, *_moments(entry), len(entry.values), entry.failed, entry.paper
            names = (*csv_keys(table), *CSV_COLUMNS)
            yield dict(zip(names, (table.caption, *keys, *figures), strict=True))


def csv_keys(table: Table) -> tuple[str, ...]:
    """The columns that say which row a record is of."""
    return "table", *(key.lower() for key in table.keys)


def _moments(entry: Entry) -> tuple[float | None, float | None]:
    values = entry.values
    mean = statistics.fmean(values) if values else None
    return mean, statistics.stdev(values) if len(values) > 1 else None


def _text_rows(table: Table) -> list[tuple[str, ...]]:
    rows = [(*keys, *map(_text, entries)) for keys, entries in table.rows.items()]
    return [(*table.keys, *table.columns), *rows]


def _text(entry: Entry) -> str:
    mean, deviation = _moments(entry)
    parts = [
        mean is not None and f"{mean:.3f}",
        deviation is not None and f"± {deviation:.3f}",
        mean is not None and f"[{len(entry.values)}]",
        entry.failed and f"{entry.failed} failed or unfinished",
        mean is None and not entry.failed and "-",
        entry.paper is not None and f"({entry.paper:.3f})",
    ]
    return " ".join(part for part in parts if isinstance(part, str))
