"""One table, written three ways: for the page, as CSV and as LaTeX."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl

from fortinids.internal.text import printable
from fortinids.io.writing import spreadsheet_safe
from fortinids.report.intervals import INTERVAL_NOTE, Estimate

Cell = str | Estimate | None

_FORMATS = {"rate": (100, ".2f"), "count": (1, ",.0f"), "number": (1, ".2f")}
_SMALLEST_P = 0.001
_LATEX = {
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}",
    "*": "{*}", "\n": " ",
} | {mark: "\\" + mark for mark in "&%$#_{}"}  # fmt: skip


@dataclass(frozen=True)
class Column:
    heading: str
    kind: Literal["text", "rate", "count", "number", "p-value"] = "rate"
    bar: Literal["good", "bad"] | None = None
    """On the page, draw the rate as a bar too: of something wanted, or unwanted."""

    def formatted(self, value: Estimate) -> tuple[str, str | None]:
        """The mean and its interval as text, with rates in percent."""
        if self.kind == "p-value":
            return f"<{_SMALLEST_P}" if value.mean < _SMALLEST_P else f"{value.mean:.3f}", None
        scale, spec = _FORMATS[self.kind]
        mean, low, high = (format(scale * number, spec) for number in (value.mean, *value.ends))
        return mean, f"[{low}, {high}]" if value.interval else None


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    interval_note: str = f"Means over seeds. In brackets are {INTERVAL_NOTE}"
    """The footnote in LaTeX, if any cell has an interval."""

    def bar_limit(self, place: int) -> float:
        """Where a column's bars end. Those of unwanted rates are stretched to be seen."""
        if self.columns[place].bar == "good":
            return 1
        means = [cell.mean for row in self.rows if isinstance(cell := row[place], Estimate)]
        return next(end for end in (0.05, 0.1, 0.25, 0.5, 1) if end >= max(means, default=0))

    def to_csv(self) -> str:
        """The table as CSV. Rates are fractions, each followed by the ends of its interval."""
        data: dict[str, list[object]] = {}
        for place, column in enumerate(self.columns):
            cells, name = [row[place] for row in self.rows], column.heading
            while name in data:
                name += "_"
            data[name] = [cell.mean if isinstance(cell, Estimate) else cell for cell in cells]
            if any(intervals := [getattr(cell, "interval", None) for cell in cells]):
                data[f"{name} 95% low"] = [ends[0] if ends else None for ends in intervals]
                data[f"{name} 95% high"] = [ends[1] if ends else None for ends in intervals]
        return spreadsheet_safe(pl.DataFrame(data, strict=False)).write_csv(float_precision=6)

    def to_latex(self) -> str:
        """A `tabular` that needs the booktabs package."""

        def written(column: Column, cell: Cell) -> str:
            if not isinstance(cell, Estimate):
                return "--" if cell is None else _escaped(cell)
            mean, interval = column.formatted(cell)
            return rf"{mean} {{\scriptsize {interval}}}" if interval else _escaped(mean)

        headings = [_escaped(c.heading + " (%)" * (c.kind == "rate")) for c in self.columns]
        body = [" & ".join(map(written, self.columns, row)) + r" \\" for row in self.rows]
        alignment = "".join("l" if column.kind == "text" else "r" for column in self.columns)
        footnote = []
        if any(getattr(cell, "interval", None) for row in self.rows for cell in row):
            note = _escaped(self.interval_note)
            span = rf"\multicolumn{{{len(self.columns)}}}{{p{{0.9\linewidth}}}}"
            footnote = [rf"{span}{{\footnotesize {note}}} \\"]
        return "\n".join([
            f"% {_escaped(self.title)}",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule", " & ".join(headings) + r" \\", r"\midrule", *body, r"\bottomrule",
            *footnote, "\\end{tabular}\n",
        ])  # fmt: skip


def _escaped(text: str) -> str:
    return re.sub(r"(?s).", lambda found: _LATEX.get(found[0], found[0]), printable(text))
