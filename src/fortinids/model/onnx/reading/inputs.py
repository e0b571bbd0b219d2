"""The inputs of a graph, and how the columns of flows become them."""

import itertools
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import onnx
from numpy.typing import NDArray

from fortinids.errors import InputError, listing
from fortinids.model.fitted import Table
from fortinids.model.fitted.predictor import as_array
from fortinids.model.onnx.structure import Structure, attributes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Input:
    """One input of a graph, which takes one column or several."""

    name: str
    dtype: np.dtype[Any]
    batch: int | None
    """How many flows it takes at once, if that is fixed."""
    shape: tuple[int, ...]
    """That of one flow, with -1 for a length that is open."""
    has_rows: bool = True
    """False for a vector that is one flow, with no dimension for a batch."""

    @classmethod
    def all_of(cls, title: str, graph: Structure) -> list[Self]:
        inputs = []
        for given in graph.inputs:
            tensor = given.type.tensor_type
            if not tensor.elem_type:
                raise InputError(
                    f"The input {given.name!r} of {title} is a dictionary or a list. Export a "
                    "model that takes a matrix, or a tensor for each column."
                )
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            lengths = [d.dim_value if d.dim_value > 0 else -1 for d in tensor.shape.dim]
            batch, *shape = lengths if tensor.HasField("shape") and lengths else [-1, -1]
            if not shape and batch > 1 and len(graph.inputs) == 1:
                inputs.append(cls(given.name, dtype, 1, (batch,), has_rows=False))
                continue
            # A sequence of any length gets one step, and each of several inputs one column.
            fixed = list(map(abs, shape))
            if len(graph.inputs) == 1:
                fixed[-1:] = shape[-1:]
            inputs.append(cls(given.name, dtype, batch if batch > 0 else None, tuple(fixed)))
        return inputs

    @property
    def width(self) -> int | None:
        return None if -1 in self.shape else math.prod(self.shape)

    def tensor(self, columns: Sequence[NDArray[Any]], names: Sequence[str]) -> NDArray[Any]:
        """Shape (rows, ...), from columns of float64 or of text, in which NaN is an empty cell."""
        if self.dtype.kind == "O":
            columns = [np.where(column == column, column, "").astype(object) for column in columns]
            return np.column_stack(columns).reshape(len(columns[0]), *self.shape)
        values = np.column_stack(columns)
        if self.dtype.kind == "f":
            largest = np.finfo(self.dtype).max
            np.clip(values, -largest, largest, out=values, where=np.isfinite(values))
        elif not (is_finite := np.isfinite(values).all(axis=0)).all():
            raise InputError(
                f"{listing(np.array(names)[~is_finite])} has missing or infinite values, and the "
                f"model's input {self.name!r} takes whole numbers. Fill them in, as for the fit."
            )
        elif self.dtype.kind in "iu":
            limits = np.iinfo(self.dtype)
            values = values.clip(limits.min, np.nextafter(float(limits.max) + 1, 0))
        return values.astype(self.dtype).reshape(len(values), *self.shape)


@dataclass
class Gaps:
    """What a graph gets for a missing or an infinite number: 0, unless it deals with those."""

    title: str
    takes_missing: bool
    takes_infinite: bool
    has_warned: bool = False

    @classmethod
    def of(cls, title: str, graph: Structure, outputs: Sequence[str], stated: bool | None) -> Self:
        if stated is not None:
            return cls(title, stated, stated)
        nodes = graph.nodes_for(outputs)
        operators = {node.op_type for node in nodes}
        # skl2onnx leaves out where the trees of a forest send a missing value.
        has_trees = any(
            not graph.is_scikit_learn or any(map(any, attributes(node, "nodes_missing").values()))
            for node in nodes
            if node.op_type.startswith("TreeEnsemble")
        )
        imputes = not operators.isdisjoint(["Imputer", "IsNaN"])
        # To an imputer, an infinite value is best a missing one. Trees take it as it is.
        return cls(title, imputes or has_trees, "IsInf" in operators or (has_trees and not imputes))

    def filled(self, values: NDArray[Any], name: str) -> NDArray[np.float64]:
        column = values.astype(np.float64, copy=False)
        if self.takes_infinite or (is_finite := np.isfinite(column)).all():
            return column
        if not (self.takes_missing or self.has_warned):
            self.has_warned = True
            log.warning(
                "%s has no step for missing or infinite values, as in %r, so it gets 0 for them. "
                "If they were filled in otherwise for its fit, do the same to these flows.",
                self.title,
                name,
            )
        return np.where(is_finite, column, np.nan if self.takes_missing else 0)


class Inputs:
    """All the inputs of a graph, which share out a row of columns in their order."""

    def __init__(self, each: list[Input], gaps: Gaps) -> None:
        self.each, self.gaps = each, gaps
        ends = list(itertools.accumulate((given.width or 0 for given in each), initial=0))
        self.width = ends[-1] or None
        self.slices = [slice(start, end or None) for start, end in itertools.pairwise(ends)]

    def tensors(self, given: Any) -> list[NDArray[Any]]:
        """One for each input, from a table, or from the matrix that a user's own step gives."""
        if isinstance(given, Table):
            columns, names = list(given.values), given.names
        else:
            matrix = as_array(given)
            columns = list(matrix.reshape(len(matrix), -1).T)
            names = [f"column {at + 1}" for at in range(len(columns))]
        if self.width not in (None, len(columns)):
            raise ValueError(f"it takes {self.width} columns, and got {len(columns)}")
        tensors = []
        for one, at in zip(self.each, self.slices, strict=True):
            own = columns[at]
            if one.dtype.kind != "O":
                own = list(map(self.gaps.filled, own, names[at]))
            tensors.append(one.tensor(own, names[at]))
        return tensors
