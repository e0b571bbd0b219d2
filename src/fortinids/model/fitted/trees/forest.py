"""A user's trees over the model's own inputs, in one form for all libraries."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fortinids.internal.arrays import Scores
from fortinids.model.fitted.output import Reading

Cells = NDArray[np.float64]


class Split(NamedTuple):
    """The test of a node. A value goes right if it is over the threshold, or among the members."""

    feature: int
    threshold: float = math.inf
    missing_goes_right: bool = False
    members: frozenset[int] | None = None
    """Categories. A value is rounded down to one, unless it is from `least_zero` up to 0."""
    least_zero: float = 0
    also_missing: float | None = None
    """A number that counts as missing."""

    def goes_right(self, value: float) -> bool:
        if math.isnan(value) or value == self.also_missing:
            return self.missing_goes_right
        if self.members is None:
            return value > self.threshold
        is_category = self.least_zero <= value < math.inf
        return is_category and max(math.floor(value), 0) in self.members

    def edges(self) -> list[float]:
        """Values just above which the answer may change."""
        if self.members is None:
            edges = [self.threshold]
        else:
            edges = [below(at) for c in self.members for at in (c or self.least_zero, c + 1)]
        if self.also_missing is not None:
            edges += [below(self.also_missing), self.also_missing]
        return [edge for edge in edges if math.isfinite(edge)]


class Fork(NamedTuple):
    """A node that is no leaf. Its children come after it in its tree."""

    split: Split
    left: int
    right: int


Nodes = list[Fork | float]
"""One tree, with the root first. A leaf is its value."""


def as_float32(values: Cells) -> Cells:
    with np.errstate(over="ignore"):
        return values.astype(np.float32).astype(np.float64)


def as_numbers(inputs: Any) -> Any:
    """A dense or sparse matrix of a model's inputs."""
    return inputs if hasattr(inputs, "tocsc") else np.asarray(inputs, np.float64)


@dataclass(frozen=True)
class Forest:
    """Trees whose total, through the `link`, is the model's score."""

    trees: list[Nodes]
    link: Callable[[Scores], Scores]
    """It may rise or fall."""
    precision: type[np.floating[Any]] = np.float64
    """In which the library adds the leaves."""
    rounded: Callable[[Cells], Cells] = as_float32
    """What the library makes of a value before it compares. The order of values is kept."""
    features: Callable[[Any], Any] = as_numbers
    """From the model's inputs to the matrix whose columns the splits name."""
    derived: list[int] = field(default_factory=list)
    """For each feature past the model's inputs, the categorical input that it depends on."""
    absent_is_missing: bool = False
    """Whether a cell that a sparse matrix leaves out is missing, rather than 0."""
    takes_missing: bool = True
    takes_infinite: bool = True


def flattened(root: Any, read: Callable[[Any], tuple[Split, Any, Any] | float]) -> Nodes:
    """A tree from linked nodes. `read` gives a node's split and children, or a leaf's value."""
    waiting, nodes = [root], Nodes()
    for node in waiting:
        if isinstance(found := read(node), tuple):
            nodes.append(Fork(found[0], len(waiting), len(waiting) + 1))
            waiting += found[1:]
        else:
            nodes.append(float(found))
    return nodes


def link_through(reading: Reading, output: Callable[[Scores], Any]) -> Callable[[Scores], Scores]:
    """A link for a model whose `output` is one value, or the second of two probabilities."""

    def link(totals: Scores) -> Scores:
        with np.errstate(over="ignore"):
            values = output(totals)
        return reading.scores(np.column_stack([1 - values, values][-reading.width :]))

    return link


def below(value: float) -> float:
    return math.nextafter(value, -math.inf)
