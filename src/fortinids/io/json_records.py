"""JSON objects, one on each line. Nested keys become columns such as `flow.start`."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from fortinids.errors import InputError
from fortinids.io.records import (
    DAMAGE,
    MAX_COLUMNS,
    UNREADABLE_CELL,
    File,
    Records,
    Use,
    check_width,
    nulls,
)
from fortinids.io.text import joined, lines_of
from fortinids.io.writing import WHOLE_LINE

MAX_NESTING = 64
_TITLE_LINES, _SAMPLE_LINES, _MOST_FLAT_KEYS = 5, 200, 200
_MOST_KEYS = 5 * MAX_COLUMNS  # A sensor's other kinds of event have many, which are not read.
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?')
_POLARS_ERRORS = pl.exceptions.PolarsError, pl.exceptions.PanicException

Path = tuple[str, ...]
Types = dict[Path, pl.DataType]


def json_records(file: File, blocks: Iterator[bytes]) -> Iterator[Records]:
    """The records in blocks of JSON lines."""
    records = None
    for block in blocks:
        records = JsonRecords(file, block, records)
        yield records
    if records is None:
        yield JsonRecords(file, b"", None)


def mapping_records(file: File, flows: Sequence[Mapping[str, Any]]) -> Records:
    """Dictionaries, as the lines of a JSON log that would hold them."""
    for flow in flows:
        if flow and all(
            isinstance(v, list | tuple | np.ndarray | pl.Series) for v in flow.values()
        ):
            raise InputError(
                "A dictionary is one flow, with one value for each column. For several flows, "
                "give a list of dictionaries, or a data frame."
            )
    try:
        lines = "".join(json.dumps(flow, default=_as_json) + "\n" for flow in flows)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(
            f"{file.name} is no flow ({error}). Give column names with numbers or text."
        ) from None
    return JsonRecords(file, lines.encode(), None)


def _as_json(value: object) -> object:
    return value.item() if isinstance(value, np.number | np.bool_) else str(value)


def is_json_lines(head: bytes) -> bool:
    """The first lines may be a title, or the tail of a record if the log was cut."""
    lines = head.lstrip().splitlines()[: _TITLE_LINES + 1]
    return any(re.fullmatch(rb'\{\s*".*\}', line.strip()) for line in lines) or bool(
        re.match(rb'\s*\{[ \t]*"', head)
    )


class JsonRecords(Records):
    """A block of JSON lines. Its header has every key that any of them has."""

    is_sparse = True

    def __init__(self, file: File, block: bytes, before: "JsonRecords | None") -> None:
        self.file = file
        lines = lines_of(block)
        if lines.str.contains(r'\}\{"\w').any():  # Two objects that have lost their line end.
            lines = lines_of(block := re.sub(rb'\}(?=\{"\w)', b"}\n", block))
        is_record = lines.str.contains(r'^\s*\{|"\s*:')
        if not is_record.all():
            others = lines.filter(~is_record).str.strip_chars()
            file.skipped["empty"] += int((others == "").sum())
            file.skipped["a title, a note or a row of units"] += int((others != "").sum())
            lines = lines.filter(is_record)
            block = joined(lines)
        self._lines, self._block, self._damage = lines, block, nulls(len(lines), DAMAGE)
        known = before._types if before and self._has_only(before._types) else None
        self._types: Types = known or self._inferred_types() or self._flattened_types()
        if len(self._types) > _MOST_KEYS and not file.is_live:
            check_width(file, len(self._types))
        super().__init__(file, [".".join(path) for path in self._types])

    def cells(self, wanted: Mapping[int, Use], limit: int | None = None) -> pl.DataFrame:
        paths = list(self._types)
        if not wanted:
            return self._damage.to_frame().slice(0, limit)
        types: Types = {}
        for at, use in wanted.items():
            is_number = use is Use.NUMBER and self._types[paths[at]].is_numeric()
            types[paths[at]] = pl.Float64() if is_number else pl.String()
        try:
            table = pl.read_ndjson(self._block, schema=_nested_schema(types), n_rows=limit)
        except _POLARS_ERRORS:  # The types were the last block's, and these lines differ.
            self._flattened_types()
            paths = [(".".join(path),) for path in paths]
            texts = {paths[at][0]: pl.String for at in wanted}
            table = pl.read_ndjson(self._block, schema=texts, n_rows=limit)
        columns = [_column_at(table, paths[at]).alias(str(at)) for at in wanted]
        return pl.DataFrame([*columns, self._damage.head(table.height)])

    def originals(self) -> pl.DataFrame:
        """Whole lines, since the keys differ from one to the next."""
        return self._lines.str.strip_chars().to_frame(WHOLE_LINE)

    def _has_only(self, types: Types) -> bool:
        """Whether every line is flat and has no other keys. That is quicker than listing them."""
        if not 0 < len(types) <= _MOST_FLAT_KEYS or any(len(path) > 1 for path in types):
            return False
        key, text = f'"({_any_of(path[0] for path in types)})": ?', r'"([^"\\]|\\.)*"'
        pair = rf'{key}({text}|[^"{{\[,]+)'
        return self._lines.str.contains(rf"^\{{{pair}(, ?{pair})*\}}$").all()

    def _inferred_types(self) -> Types | None:
        """The type of each key, or None unless polars can read every line as it stands."""
        brackets = self._lines.str.count_matches(r"[\[{]")
        if any(map(_is_too_deep, self._lines.filter(brackets > MAX_NESTING))):
            return None
        if self._lines.str.starts_with("{").all():
            with suppress(*_POLARS_ERRORS):
                if _has_ever_new_keys(self._lines):
                    return None
                types = _types_in(self._block)
                if not (brackets > 1).any() or not self._has_mixed_kinds(types):
                    return {path: kind for path, kind in types.items() if not kind.is_nested()}
        return None

    def _has_mixed_kinds(self, types: Types) -> bool:
        """Whether a key has a list or an object on one line, and a plain value on another."""
        texts = {path for path, kind in types.items() if kind == pl.String}
        nested = {path for path, kind in types.items() if kind.is_nested()}
        nested |= {path[:1] for path in types if len(path) > 1}
        for paths, opening, is_nested in [(texts, r"[\[{]", False), (nested, r"[^\[{\sn]", True)]:
            # The same word may be a key elsewhere in the line, so the pattern only finds suspects.
            pattern = rf'"({_any_of(path[-1] for path in paths)})"\s*:\s*{opening}'
            suspects = self._lines.filter(self._lines.str.contains(pattern))
            keys = set(
                suspects.str.extract_all(pattern).explode().str.extract('"([^"]*)"').unique()
            )
            for path in (path for path in paths if path[-1] in keys):
                table = pl.read_ndjson(joined(suspects), schema=_nested_schema({path: pl.String()}))
                if (_column_at(table, path).str.contains(r"^[\[{]") != is_nested).any():
                    return True
        return False

    def _flattened_types(self) -> Types:
        """Rewrite each line as a flat object of texts, which polars can always read."""
        lines, broken, keys = [], [], dict[str, None]()
        for at, line in enumerate(self._lines):
            flat = dict(_flat(found)) if (found := self._parsed(line)) is not None else {}
            broken += [at] * (found is None)
            keys |= dict.fromkeys(key for key, value in flat.items() if value != UNREADABLE_CELL)
            lines.append(json.dumps(flat, ensure_ascii=False) + "\n")
        self._block = "".join(lines).encode(errors="replace")
        if broken:
            self._damage.scatter(broken, "not a whole JSON object")
        return {(key,): pl.String() for key in keys}

    def _parsed(self, line: str) -> dict[str, Any] | None:
        if not _is_too_deep(line):
            with suppress(ValueError):
                found = json.loads(line, strict=False)
                return found if isinstance(found, dict) else None
        elif not self.file.is_live:
            raise nested_too_deep(self.file)
        return None


def nested_too_deep(file: File) -> InputError:
    return InputError(f"{file.name} has JSON nested over {MAX_NESTING} deep. Give a log of flows.")


def _any_of(keys: Iterable[str]) -> str:
    return "|".join(map(pl.escape_regex, dict.fromkeys(keys)))


def _is_too_deep(line: str) -> bool:
    """Parsers recurse, so this comes before any of them sees a line."""
    if line.count("{") + line.count("[") <= MAX_NESTING:
        return False
    marks = np.frombuffer(_STRING.sub("", line).encode(), np.uint8) | 0x20  # Makes [ ] into { }.
    steps = (marks == ord("{")).astype(int) - (marks == ord("}"))
    return bool(steps.cumsum().max(initial=0) > MAX_NESTING)


def _has_ever_new_keys(lines: pl.Series) -> bool:
    """polars takes time in the square of the number of keys, so this comes first."""
    if len(lines) < 2 * _SAMPLE_LINES:
        return False
    step = len(lines) // _SAMPLE_LINES
    some, others = (_types_in(joined(lines.gather_every(step, at))).keys() for at in (0, 1))
    return min(len(some - others), len(others - some)) > _SAMPLE_LINES / 4


def _types_in(block: bytes) -> Types:
    def leaves(fields: Mapping[str, Any], above: Path) -> Iterator[tuple[Path, pl.DataType]]:
        for key, kind in fields.items():
            if isinstance(kind, pl.Struct):
                yield from leaves(kind.to_schema(), (*above, key))
            elif key.isprintable():
                yield (*above, key), kind

    return dict(leaves(pl.scan_ndjson(block, infer_schema_length=None).collect_schema(), ()))


def _flat(found: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str | None]]:
    for key, value in found.items():
        if isinstance(value, dict | list):  # Unreadable, should a plain value be expected here.
            yield prefix + key, UNREADABLE_CELL
            yield from _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else ()
        elif (prefix + key).isprintable():
            yield prefix + key, value if isinstance(value, str | None) else json.dumps(value)


def _nested_schema(types: Mapping[Path, pl.DataType]) -> dict[str, pl.DataType]:
    inner: dict[str, Types] = {}
    for (key, *rest), kind in types.items():
        inner.setdefault(key, {})[tuple(rest)] = kind
    return {
        key: below[()] if () in below else pl.Struct(_nested_schema(below))
        for key, below in inner.items()
    }


def _column_at(table: pl.DataFrame, path: Sequence[str]) -> pl.Series:
    column = table[path[0]]
    return _column_at(column.struct.unnest(), path[1:]) if path[1:] else column
