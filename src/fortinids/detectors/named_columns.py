"""Encoded rows as a pandas frame again, for an estimator that picks its columns by name."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from fortinids.errors import listing
from fortinids.flows.dialects.base import plain
from fortinids.internal.arrays import Matrix

_OTHER = "(other)"

log = logging.getLogger(__name__)


class _Source(NamedTuple):
    """Where a column of the frame lies in the rows. One that is not there has no `places`."""

    places: list[int]
    values: list[str]
    """For a category, the value that each of its places stands for."""


@dataclass(frozen=True)
class NamedColumns:
    """The columns that an estimator takes, under its own spelling of their names."""

    sources: dict[str, _Source]
    as_categories: bool
    """Whether text has the dtype `category`, as a booster that does its own encoding asks."""

    @classmethod
    def of(cls, estimator: Any, columns: Sequence[str], encoded: Sequence[str]) -> Self | None:
        """None if an array serves the estimator. Without `columns`, it gets all there are."""
        chosen = _chosen_by(estimator)
        if not len(encoded) or not (columns or chosen is not None):
            return None
        found: dict[str, _Source] = {}
        for at, name in enumerate(encoded):
            source, is_value, value = name.partition("=")
            places, values = found.setdefault(source, _Source([], []))
            places.append(at)
            values += [value] if is_value else []
        spelt = {plain(name): name for name in (*found, *(chosen or ()))}
        by_key = {plain(name): source for name, source in found.items()}
        wanted = columns or spelt.values()
        if lacking := [name for name in chosen or columns if plain(name) not in by_key]:
            log.warning(
                "Your estimator gets 0 for %s: not among the columns that vary in training and "
                "may be features.",
                listing(lacking, most=4),
            )
        sources = {name: by_key.get(plain(name), _Source([], [])) for name in wanted}
        return cls(sources, as_categories=not hasattr(estimator, "steps"))

    def frame(self, x: Matrix) -> Any:
        import pandas

        cells: dict[str, Any] = {}
        for name, (places, values) in self.sources.items():
            if not values:
                cells[name] = x[:, places[0]] if places else np.zeros(len(x), x.dtype)
                continue
            codes = np.column_stack([x[:, places], np.full(len(x), 0.5)]).argmax(axis=1)
            if all(value.isdecimal() for value in values if value != _OTHER):  # Such as protocols.
                numbers = [-1 if value == _OTHER else int(value) for value in values]
                cells[name] = np.array([*numbers, -1])[codes]
            else:
                texts = np.array([*values, _OTHER], object)[codes]
                known = list(dict.fromkeys([*values, _OTHER]))
                cells[name] = pandas.Categorical(texts, known) if self.as_categories else texts
        return pandas.DataFrame(cells)


def _chosen_by(estimator: Any) -> list[str] | None:
    """The columns that a first ColumnTransformer names. None if it needs no frame."""
    while hasattr(estimator, "steps"):
        estimator = estimator.steps[0][1]
    choices = [choice for *_, choice in getattr(estimator, "transformers", ())]
    listed = (np.ravel(np.array(choice, object)) for choice in choices)
    names = [name for choice in listed for name in choice if isinstance(name, str)]
    return names if names or any(map(callable, choices)) else None
