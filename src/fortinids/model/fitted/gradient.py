"""The gradient of a user's model, in the flows' own units.

The model gives the gradient by its inputs. The preprocessing before it is any code at all, so its
part of the chain rule is measured, by differences.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fortinids.errors import InputError
from fortinids.internal.arrays import Indices, Mask, Matrix, Scores
from fortinids.model.fitted.detector import FittedDetector
from fortinids.model.fitted.predictor import as_array

_SMALL_STEP = 0.01  # Of a value. Much less would be lost if the preprocessing rounds to float32.
_STRAIGHT = 0.01


class Dependence(NamedTuple):
    """How the model's inputs depend on the encoded columns."""

    slopes: Matrix
    """Shape (columns, inputs): the derivatives that are the same for all flows, as a scaler's."""
    curved: list[tuple[Indices, Mask]]
    """The other columns, with the inputs of each. Those of one group have no input in common, so
    one difference measures them all (Curtis, Powell and Reid, 1974)."""


@dataclass(kw_only=True, eq=False, repr=False)
class DifferentiableDetector(FittedDetector):
    """A user's model that white-box attacks can follow."""

    differentiable = True

    input_gradient: Callable[[Any], Any]
    """From the model's inputs to the gradient of anything that rises with each row's score."""

    def gradient(self, x: Matrix) -> Matrix:
        """For each encoded row, the direction in which its score rises fastest."""
        inputs = self._inputs(x)
        by_inputs, base = self._by_inputs(inputs, len(x)), _numbers(inputs, len(x))
        gradient = by_inputs @ self._dependence.slopes.T
        for columns, affected in self._dependence.curved:
            steps, moved = _SMALL_STEP * (np.abs(x[:, columns]) + 1), x.copy()
            moved[:, columns] += steps
            change = np.nan_to_num(_numbers(self._inputs(moved), len(x)) - base)
            gradient[:, columns] = (by_inputs * change) @ affected.T / steps
        return gradient

    def gradient_around(self, x: Matrix, columns: Indices) -> Callable[[Matrix], Matrix]:
        """A function from changes to some `columns` of `x` to the gradient by those columns."""

        def in_general(changes: Matrix) -> Matrix:
            moved = x.copy()
            moved[:, columns] += changes
            return self.gradient(moved)[:, columns]

        inputs, slopes = self._inputs(x), self._dependence.slopes[columns]
        if self._dependence.curved or not isinstance(inputs, np.ndarray) or inputs.dtype == object:
            return in_general
        base = inputs.reshape(len(x), -1).astype(np.float32, order="C")

        def without_preprocessing_again(changes: Matrix) -> Matrix:
            moved = (changes @ slopes + base).reshape(inputs.shape)
            return self._by_inputs(moved, len(x)) @ slopes.T

        return without_preprocessing_again

    def check_gradient(self) -> None:
        """Refuse a gradient that leads downhill, with which an attack would find nothing."""
        x = self.trial
        self.feed.ask(self.input_gradient, self.table(x))
        step = _SMALL_STEP * x.std(axis=0) * np.sign(self.gradient(x))
        change = self.suspicion(x + step * (x != 0)) - self.suspicion(x)
        if (change < 0).sum() > (change > 0).sum():
            raise InputError(
                f"The score of {self.title} falls along its gradient. Give the gradient of the "
                "suspicion, which rises towards an attack, and not that of a loss."
            )

    @functools.cached_property
    def _dependence(self) -> Dependence:
        x = self.trial
        base = _numbers(self._inputs(x), len(x))
        slopes = np.zeros((x.shape[1], base.shape[1]), np.float32)
        groups: list[dict[int, Mask]] = []
        for column in map(self.encoder.position, self.encoder.reads):
            measured = self._slopes_along(column, base)
            usual = np.median(measured, axis=0)
            if np.abs(measured - usual).max() <= _STRAIGHT * np.abs(usual).max():
                slopes[column] = usual
                continue
            affected = np.asarray(measured.any(axis=0))
            free = (g for g in groups if not any((affected & other).any() for other in g.values()))
            if (group := next(free, None)) is None:
                groups.append(group := {})
            group[column] = affected
        return Dependence(slopes, [(np.array([*g]), np.array([*g.values()])) for g in groups])

    def _slopes_along(self, column: int, base: Scores) -> Scores:
        """The slope of each input, from each row of the trial, over a short and a long step."""
        x, state = self.trial, self.encoder.state_position(self.encoder.sources[column])
        has_value = (x[:, state] == 0) | (x[:, state] != 0).all()
        steps = np.repeat([1, 10], has_value.sum()) * (x[:, column].std() + 1)
        moved = np.tile(x[has_value], (2, 1))
        moved[:, column] += steps
        try:
            change = _numbers(self._inputs(moved), len(moved)) - np.tile(base[has_value], (2, 1))
        except InputError:  # It takes only certain values, as a one-hot encoder does.
            return np.zeros_like(base)
        return np.nan_to_num(change / steps[:, None])  # type: ignore[no-any-return]

    def _inputs(self, x: Matrix) -> Any:
        inputs = self.feed.ask(lambda inputs: inputs, self.table(x))
        return as_array(inputs) if self.feed.predictor.takes_any_array else inputs

    def _by_inputs(self, inputs: Any, rows: int) -> Matrix:
        gradient = as_array(self.input_gradient(inputs))
        if gradient.shape != np.shape(inputs):
            raise InputError(
                f"The gradient of {self.title} has the shape {gradient.shape}, and its input "
                f"{np.shape(inputs)}. Return a value for each cell of the input."
            )
        gradient = gradient.reshape(rows, -1).astype(np.float32, copy=False)
        return gradient if np.isfinite(gradient.sum()) else np.nan_to_num(gradient)


def _numbers(inputs: Any, rows: int) -> NDArray[np.float64]:
    """A model's inputs as a matrix, with 0 for any text."""
    cells = as_array(inputs).reshape(rows, -1)
    if cells.dtype == object:
        cells = np.where(np.vectorize(lambda cell: isinstance(cell, str))(cells), 0, cells)
    return cells.astype(np.float64)
