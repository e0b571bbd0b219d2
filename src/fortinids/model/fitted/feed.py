"""Handing flows to a user's model, and explaining its failures."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fortinids.errors import FortiNIDSError, InputError, listing
from fortinids.internal.faults import cause_of
from fortinids.model.fitted.encoder import cells_in
from fortinids.model.fitted.output import stating
from fortinids.model.fitted.predictor import Predictor, as_array
from fortinids.model.fitted.table import Column, Form, Table

T = TypeVar("T")


@dataclass(frozen=True)
class Feed:
    """A model, with the columns and the form in which it takes flows."""

    predictor: Predictor
    columns: Sequence[Column]
    form: Form
    has_worked: bool = False
    """Whether the model has scored some flows so, which rules out a mistake in the columns."""

    @property
    def sources(self) -> list[str]:
        return [column.source for column in self.columns]

    def table(self, features: pl.DataFrame) -> Table:
        return Table.of(self.columns, cells_in(features, self.sources))

    def ask(self, question: Callable[[Any], T], table: Table) -> T:
        """Call a function on the model's inputs. If the user's code fails, say so."""
        try:
            return question(self.predictor.inputs(table, self.form))
        except FortiNIDSError:
            raise
        except Exception as error:
            raise self.refusal(f"fails ({cause_of(error)})", table) from error

    def outputs(self, table: Table) -> NDArray[Any]:
        """Shape (rows, values)."""
        values = self.ask(lambda inputs: as_array(self.predictor.run(inputs)), table)
        if values.shape[:1] != (len(table),):
            raise InputError(
                f"{self.predictor.title} returns the shape {values.shape} for {len(table):,} "
                "flows. It must return a value for each, or a row with one for each class."
            )
        return values.reshape(len(table), -1)

    def refusal(self, fault: str, table: Table) -> InputError:
        if (incomplete := table.incomplete()) and self.takes(table.completed()):
            remedy = (
                f"It cannot take the missing or infinite values in {listing(incomplete, most=3)}. "
                "Treat them as you did for the fit: in the flows, or with "
                "Fitted(model, preprocess=...)."
            )
        elif self.has_worked:
            remedy = (
                "It has scored others. Let it take any value, as a OneHotEncoder does with "
                "handle_unknown='ignore'."
            )
        else:
            remedy = (
                f"It got {listing(table.names, most=3)}. Name others "
                f"with {stating('columns')}, and give any step that comes before it as preprocess."
            )
        return InputError(f"{self.predictor.title} {fault} on these flows. {remedy}")

    def takes(self, table: Table) -> bool:
        """Whether the model gives an answer for every one of these flows."""
        try:
            with warnings.catch_warnings(action="ignore"):
                values = as_array(self.predictor.run(self.predictor.inputs(table, self.form)))
        except Exception:  # Each library refuses a value in its own way.
            return False
        return values.dtype.kind != "f" or bool(np.isfinite(values).all())
