"""Running a graph on any number of flows, whatever batch it was exported for."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from fortinids.model.onnx.reading.inputs import Input
from fortinids.model.onnx.runtime import Session

Tensors = list[NDArray[Any]]

_BATCH_ROWS, _TRIAL_ROWS = 8192, 32


class Batches:
    """Cuts flows into the batches that a graph takes.

    PyTorch fixes the batch at that of its example, mostly 1, though few graphs depend on it. So
    larger batches are tried, and used once they have given the same results.
    """

    def __init__(self, model: onnx.ModelProto, inputs: Sequence[Input]) -> None:
        self.session, self._inputs = Session(model), inputs
        self._fixed = next((given.batch for given in inputs if given.batch), None)
        self._may_widen = bool(self._fixed) and all(given.has_rows for given in inputs)

    def run(self, tensors: Tensors) -> Tensors:
        """Each output, of shape (rows, values). Each of the `tensors` has a row for each flow."""
        if self._may_widen and len(tensors[0]) > (self._fixed or 0):
            self._try_widening([each[:: len(each) // _TRIAL_ROWS + 1] for each in tensors])
        size, rows = self._fixed or _BATCH_ROWS, len(tensors[0])
        if self._fixed:
            tensors = [each[np.arange(rows + -rows % size).clip(max=rows - 1)] for each in tensors]
        starts = range(0, rows, size)
        results = [self._batch([each[at : at + size] for each in tensors]) for at in starts]
        return [np.concatenate(parts)[:rows] for parts in zip(*results, strict=True)]

    def _batch(self, tensors: Tensors) -> Tensors:
        pairs, rows = zip(self._inputs, tensors, strict=True), len(tensors[0])
        results = self.session.run({i.name: t if i.has_rows else t[0] for i, t in pairs})
        for result in results:
            if rows > 1 and result.squeeze().shape[:1] != (rows,):
                raise ValueError(f"it returns the shape {result.shape} for {rows} flows")
        return [result.reshape(rows, -1) for result in results]

    def _try_widening(self, sample: Tensors) -> None:
        self._may_widen = False
        expected = self.run(sample)
        if len(np.unique(expected[0].astype(str), axis=0)) < 2:
            self._may_widen = True  # Equal results would not show whether flows get mixed.
            return
        wide, model = copy.copy(self), self.session.model()
        for given in model.graph.input:
            given.type.tensor_type.shape.dim[0].dim_param = "rows"
        with suppress(Exception):  # The graph has the batch built in.
            wide.session, wide._fixed = Session(model), None
            if all(map(_agree, expected, wide.run(sample))):
                self.session, self._fixed = wide.session, None


def _agree(first: NDArray[Any], second: NDArray[Any]) -> bool:
    if first.dtype.kind != "f" or first.shape != second.shape:
        return np.array_equal(first, second)
    return np.allclose(first, second, rtol=1e-4, atol=1e-5 * min(np.ptp(first), 1))
