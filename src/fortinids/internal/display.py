"""How results show themselves: in a few lines at a prompt, and as HTML in a notebook."""

import dataclasses
import html
import itertools
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl

from fortinids.internal.text import counted, printable

_MOST_ROWS, _LINE_WIDTH = 20, 100
_NAME = 50  # A list of longer texts holds sentences, which get a row each.
_BRIEF, _MOST_CHARACTERS = 120, 600  # For a value in a `repr`, and for one in a table.


class Displayed:
    """A result with a short `repr` and an HTML view, in both of which users' text stays text.

    A dataclass has this as its first base, and sets `repr=False`. It then shows its fields, other
    than those that have `repr=False` themselves. To show something else, it overrides `_shown`.
    """

    def _shown(self) -> Mapping[str, Any]:
        """What to show, by name. Frames, mappings and lists of records become tables."""
        return _fields_of(self)

    def __repr__(self) -> str:
        values, tables = _values_and_tables(self._shown())
        parts = [f"{name}={_as_text(value, _BRIEF)}" for name, value in values.items()]
        parts += [f"{name}=<{counted(table.length, 'row')}>" for name, table in tables.items()]
        line = f"{type(self).__name__}({', '.join(parts)})"
        return textwrap.fill(line, _LINE_WIDTH, subsequent_indent="    ", break_on_hyphens=False)

    def _repr_html_(self) -> str:
        values, tables = _values_and_tables(self._shown())
        parts = [_html_table(type(self).__name__, (), values.items())]
        for name, table in tables.items():
            is_cut = table.length > len(table.rows)
            caption = f"{name}: the first {len(table.rows)} of {table.length:,}" if is_cut else name
            parts.append(_html_table(caption, table.headings, table.rows))
        # Jupyter would typeset whatever stands between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


class _Table(NamedTuple):
    headings: Sequence[object]
    rows: Sequence[Sequence[object]]
    """The first few."""
    length: int


def _values_and_tables(shown: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, _Table]]:
    values, tables = {}, {}
    for name, value in shown.items():
        if (table := _as_table(value)) is None:
            values[name] = value
        elif table.length:
            tables[name] = table
    return values, tables


def _as_table(value: Any) -> _Table | None:
    """None for a value that fits in one cell."""
    if isinstance(value, pl.DataFrame):
        return _Table(value.columns, value.head(_MOST_ROWS).rows(), value.height)
    if _is_record(value):
        entries = _fields_of(value)
        if not all(map(_is_record, entries.values())):
            return _Table((), list(entries.items())[:_MOST_ROWS], len(entries))
        records = [{"": name, **_fields_of(record)} for name, record in entries.items()]
    elif isinstance(value, list | tuple) and all(map(_is_record, value)):
        records = [dict(_fields_of(record)) for record in value]
    elif isinstance(value, list | tuple) and any(len(str(each)) > _NAME for each in value):
        return _Table((), [[each] for each in value[:_MOST_ROWS]], len(value))
    else:
        return None
    headings = list(dict.fromkeys(name for record in records for name in record))
    rows = [[record.get(name) for name in headings] for record in records[:_MOST_ROWS]]
    return _Table(headings, rows, len(records))


def _is_record(value: Any) -> bool:
    return isinstance(value, Mapping) or dataclasses.is_dataclass(value)


def _fields_of(record: Any) -> Mapping[str, Any]:
    if isinstance(record, Mapping):
        return record
    shown = [field.name for field in dataclasses.fields(record) if field.repr]
    return {name: getattr(record, name) for name in shown}


def _as_text(value: object, most: int = _MOST_CHARACTERS) -> str:
    """One short line, without control characters."""
    if isinstance(value, float):
        short = f"{value:.4g}" if abs(value) < 1e4 else f"{value:.12g}"
        return repr(float(value)) if short == "1" and value != 1 else short  # 99.999% is not all.
    if isinstance(value, list | tuple):
        value = f"[{', '.join(map(_as_text, value[:most]))}]"
    elif _is_record(value):
        entries = itertools.islice(_fields_of(value).items(), most)
        value = ", ".join(f"{name}: {_as_text(each)}" for name, each in entries)
    text = printable(value).replace("\n", " ")
    return text if len(text) <= most else text[:most] + "..."


def _html_table(caption: str, headings: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    def cell(tag: str, value: object) -> str:
        if isinstance(value, list | tuple):
            value = ", ".join(map(_as_text, value[:_MOST_CHARACTERS]))
        text = "" if value is None and headings else html.escape(_as_text(value))
        return f'<{tag} style="text-align:left">{text}</{tag}>'

    def row(tag: str, values: Sequence[object]) -> str:
        return f"<tr>{''.join(cell(tag, value) for value in values)}</tr>"

    style = "text-align:left;caption-side:top;white-space:nowrap"
    title = f'<caption style="{style}"><b>{html.escape(caption)}</b></caption>'
    head = f"<thead>{row('th', headings)}</thead>" if headings else ""
    body = "".join(row("td", cells) for cells in rows)
    return f"<table>{title}{head}<tbody>{body}</tbody></table>"
