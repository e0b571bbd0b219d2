"""Finding a model's inputs among the columns of some flows."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from fortinids.errors import InputError, choices, listing
from fortinids.flows import Schema, Sources, is_piped
from fortinids.flows.cells import as_numbers
from fortinids.flows.columns import Matcher
from fortinids.flows.dialects import Role, header_for
from fortinids.flows.inference import Tally, role_shown_by
from fortinids.io.formats import records_in
from fortinids.io.records import Use
from fortinids.io.sources import expand
from fortinids.model.fitted.encoder import DASH
from fortinids.model.fitted.output import stating
from fortinids.model.fitted.predictor import UNRECORDED, Predictor
from fortinids.model.fitted.table import Column

_SAMPLE_ROWS, _FEW_VALUES = 20_000, 10
_FLOAT, _TEXT = np.dtype(np.float64), np.dtype(object)
# As pandas, skl2onnx and polars tell equal names apart.
_REPEAT = re.compile(r"(\.\d+|_\d|_duplicated_\d+)$")

log = logging.getLogger(__name__)


class Available:
    """The columns that some flows offer, as their first records show them."""

    def __init__(self, flows: Sources) -> None:
        if is_piped(flows):
            raise InputError("Your model's columns are matched ahead, so give a file, not a pipe.")
        self.sources = expand(flows, quiet=True)
        records = next(records_in(self.sources, Counter(), header_for))
        self._matcher = matcher = Matcher()
        matcher.start(records)
        self._match = matcher.match(records)
        self.file, self._key, self._header = records.file.name, matcher.dialect.key, records.header
        self._places = {key: at[0] for key, at in self._match.positions.items() if at}
        self._cells = records.cells(dict.fromkeys(range(len(self._header)), Use.TEXT), _SAMPLE_ROWS)
        first = self.sources[0]
        self._pandas_types = list(first.dtypes) if hasattr(first, "iloc") else []
        self._is_frame = hasattr(first, "iloc") or isinstance(first, pl.DataFrame)
        self._spellings = list(map(str, first.columns)) if self._is_frame else self._header

    def inputs_of(self, predictor: Predictor, stated: Sequence[str]) -> list[Column]:
        """The inputs of a model. `stated` are their names, if the user gives any."""
        own, title = predictor.columns, predictor.title
        width = len(own) or predictor.width
        if stated and width not in (None, len(stated)):
            remedy = "Leave them out: it knows its own" if own else "List them all, in its order"
            raise InputError(
                f"{title} takes {width} columns, not the {len(stated)} named. {remedy}."
            )
        if stated and sorted(map(self._key, stated)) == sorted(map(self._key, own)):
            stated = own  # Its own names settle the order.
        names = stated or own or self.likely_inputs(predictor) or self._unnamed(predictor)
        dummies = self._dummies(names)
        keys = [None if name in dummies else self._find(name, title) for name in names]
        inputs = []
        for at, (name, key) in enumerate(zip(names, keys, strict=True)):
            spelt = own[at] if own else name
            if key is None:
                inputs.append(dummies[name]._replace(name=spelt))
                continue
            if keys.count(key) > 1 or self._is_later_spelling(name, key):
                self._check_repeats_agree(key)
            inputs.append(self._column(predictor, at, spelt, key))
        return inputs

    def likely_inputs(self, predictor: Predictor) -> Sequence[str]:
        names = predictor.likely_columns
        is_there = all(self._key(name) in self._places for name in names)
        return names if is_there and predictor.width in (None, len(names)) else ()

    def schema(self, inputs: Sequence[Column], *, for_moves: bool) -> Schema:
        """What to read. `for_moves` adds every other measurement, from which moves are made."""
        texts = dict.fromkeys(column.source for column in inputs if column.reads_text)
        numbers = dict.fromkeys(column.source for column in inputs if not column.reads_text)
        for key, role in self._match.features.items() if for_moves else ():
            if (name := self._matcher.names[key]) in numbers or name in texts:
                continue
            if role is Role.CATEGORY:
                texts[name] = None
            elif role is Role.NUMBER or self._is_number(key):
                numbers[name] = None
        return Schema(
            dialect=self._matcher.dialect.name,
            numbers=tuple(numbers),
            categories=tuple(texts),
            verbatim=True,
        )

    def warn_of_order(self, title: str, inputs: Sequence[Column]) -> None:
        log.warning(
            "%s does not name its columns, so it gets these %d in the order of %s: %s. If it was "
            "fitted on others, or in another order, list them with %s.",
            title,
            len(inputs),
            self.file,
            listing((column.name for column in inputs), most=4),
            stating("columns"),
        )

    def _unnamed(self, predictor: Predictor) -> list[str]:
        """For a model without names: the measurements, or else the numbers among them."""
        dialect, names = self._matcher.dialect, self._spellings
        left_out = {*self._match.labels, *self._matcher.identity}
        keys = {at: self._key(name) for at, name in enumerate(self._header)}
        measured = [
            at
            for at, key in keys.items()
            if key not in left_out and dialect.role(self._header[at]) is not Role.LEAK
        ]
        numbers = [at for at in measured if self._is_number(keys[at])]
        offers = [numbers, measured] if predictor.forms == ("array",) else [measured, numbers]
        for offer in offers:
            if offer and predictor.width in (None, len(offer)):
                return [names[at] for at in offer]
        raise InputError(
            f"{predictor.title} takes {predictor.width or 'some'} columns without naming them, and "
            f"{self.file} has {len(numbers)} numbers. List them, in its order, with "
            f"{stating('columns')}."
        )

    def _find(self, name: str, title: str) -> str:
        """The key of the column that a model means by a name."""
        key, first = self._key(name), self._key(_REPEAT.sub("", name))
        if key != first and first in self._places and self._is_copy(key, first):
            return first  # So that it follows its original through a move.
        if key in self._match.labels:
            raise InputError(
                f"{title} takes the column {name!r}, which holds the labels of {self.file}. "
                "Fit it without that column."
            )
        if key not in self._match.positions and key not in self._match.derived:
            close = choices(name, self._header)
            raise InputError(
                f"{self.file} has no column {name!r}, which {title} takes. "
                + (f"{close} " if close.startswith("Did") else "")
                + "Add it, or name the columns that feed the model, in its order, with "
                f"{stating('columns')}. If a step of yours derives it, give that as preprocess."
            )
        return key

    def _dummies(self, names: Sequence[str]) -> dict[str, Column]:
        """The inputs that are named as `get_dummies` names them, such as "proto_tcp"."""
        lacking = [name for name in names if self._key(name) not in self._matcher.names]
        found: dict[str, Column] = {}
        # Of two columns such as "conn" and "conn_state", the longer has the last word.
        for key, at in sorted(self._places.items(), key=lambda item: len(item[0])):
            prefix = f"{self._spellings[at]}_"
            values = {
                name: name.removeprefix(prefix) for name in lacking if name.startswith(prefix)
            }
            if not values or key in self._match.labels or self._is_number(key):
                continue
            if self._sample(key).cast(pl.String).is_in(list(values.values())).any():
                source = self._matcher.names[key]
                found |= {n: Column(n, source, np.dtype(bool), None, v) for n, v in values.items()}
        return found

    def _is_later_spelling(self, name: str, key: str) -> bool:
        """Whether the name is that of a column which reading takes for a repeat, as "bytes%" is."""
        places = [at for at, spelt in enumerate(self._header) if spelt == name.strip()]
        return bool(places) and self._key(name) == key and places[0] > self._places[key]

    def _check_repeats_agree(self, key: str) -> None:
        """Only the first of the columns that share a name is read, and it stands for them all."""
        places = [at for at, name in enumerate(self._header) if self._key(name) == key]
        if not all(self._cells[str(at)].equals(self._sample(key)) for at in places):
            raise InputError(
                f"{self.file} has different columns that are all called "
                f"{self._header[places[0]]!r}. Give each a name of its own."
            )

    def _is_copy(self, key: str, first: str) -> bool:
        if key not in self._places:
            return list(map(self._key, self._header)).count(first) > 1
        cells = self._sample(key)  # Two flags may agree for a long while, and then differ.
        return cells.n_unique() > _FEW_VALUES and cells.equals(self._sample(first))

    def _column(self, predictor: Predictor, at: int, name: str, key: str) -> Column:
        categorical = predictor.categorical.get(name, predictor.categorical.get(at))
        is_text = predictor.is_text.get(name, predictor.is_text.get(at))
        in_frame = self._pandas_types[self._places[key]] if self._in_pandas(key) else None
        if (values := getattr(in_frame, "categories", None)) is not None:
            is_known = getattr(categorical, "categories", None) is not None
            categorical = categorical if is_known else in_frame
            is_text = values.dtype.kind not in "biuf" if is_text is None else is_text
        elif is_text is None and in_frame is not None and in_frame.kind == "O":
            is_text = self._match.features.get(key) is not Role.NUMBER
        if isinstance(categorical, str) and categorical == UNRECORDED:
            raise InputError(
                f"{predictor.title} has not recorded the categories of {name!r}. Give the flows as "
                "a pandas frame in which that column has the dtype that it was fitted on."
            )
        if is_text is False and self._sample(key).count() and not self._is_number(key):
            raise InputError(
                f"{predictor.title} takes {name!r} as a number, and {self.file} has text there. "
                "Give the step that encoded it as Fitted(model, preprocess=...)."
            )
        is_text = not self._is_number(key) if is_text is None else is_text
        dtype = _TEXT if is_text else _number_type(self._sample(key))
        # A model that has not learnt a log's dash was fitted on a table that had it as missing.
        learnt = predictor.encoded.get(name, predictor.encoded.get(at, [DASH]))
        is_blank = is_text and not self._is_frame and DASH not in learnt
        blank = DASH if is_blank else None
        return Column(name, self._matcher.names[key], dtype, categorical, blank=blank)

    def _in_pandas(self, key: str) -> bool:
        return bool(self._pandas_types) and key in self._places

    def _sample(self, key: str) -> pl.Series:
        return self._cells[str(self._places[key])] if key in self._places else pl.Series([0.5])

    def _is_number(self, key: str) -> bool:
        column, role = self._sample(key), self._match.features.get(key)
        read, tally = as_numbers(column), Tally()
        if role is Role.NUMBER or key not in self._places or not read.values.count():
            return role is Role.NUMBER or (role is not Role.CATEGORY and read.unreadable is None)
        tally.add(column, read, pl.Series([True]))
        if role is Role.CATEGORY:
            return not tally.texts
        return role_shown_by(column, read, tally, kept=True) is Role.NUMBER


def _number_type(cells: pl.Series) -> np.dtype[Any]:
    """The dtype that a column has, or that pandas would give it on reading the file."""
    if cells.dtype != pl.String:
        own: np.dtype[Any] = cells.clear().to_numpy().dtype
        return own
    cells = cells.str.strip_chars()
    if cells.str.to_lowercase().is_in(["true", "false"]).all():
        return np.dtype(bool)
    return np.dtype(np.int64) if cells.str.contains(r"^-?\d+$").all() else _FLOAT
