"""Trees as plain arrays, tied to no library's version."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fortinids.detectors.base import Detector
from fortinids.detectors.trees.walking import walked_totals
from fortinids.internal.arrays import Arrays, Matrix, Scores
from fortinids.internal.cores import in_threads

_ROWS_PER_THREAD = 8192


class Tree(NamedTuple):
    """One tree, an entry per node. The root is first, and a leaf's children are negative."""

    feature: NDArray[Any]
    threshold: NDArray[Any]
    left: NDArray[Any]
    right: NDArray[Any]
    value: NDArray[Any]

    @classmethod
    def from_sklearn(cls, estimator: Any, value: NDArray[Any]) -> Self:
        tree = estimator.tree_
        return cls(tree.feature, tree.threshold, tree.children_left, tree.children_right, value)


@dataclasses.dataclass(frozen=True)
class Ensemble:
    """The nodes of many trees. A row goes to the second child if its feature is over the threshold.

    A child comes after its parent, so 0 is never a child, and marks a leaf.
    """

    roots: NDArray[np.uint32]
    feature: NDArray[np.uint32]
    threshold: NDArray[np.float32]
    children: NDArray[np.uint32]
    value: Scores

    @classmethod
    def of(cls, trees: Iterable[Tree]) -> Self:
        parts = list(trees)
        sizes = [len(tree.value) for tree in parts]
        roots = np.cumsum([0, *sizes[:-1]])
        feature, exact, left, right, value = map(np.concatenate, zip(*parts, strict=True))
        is_split = left >= 0
        children = np.column_stack([left, right]) + np.repeat(roots, sizes)[:, None]
        # For float32 rows, the largest float32 at or below a threshold splits them as it does.
        largest = np.finfo(np.float32).max
        threshold = exact.clip(-largest, largest).astype(np.float32)
        np.nextafter(threshold, -largest, out=threshold, where=threshold > exact)
        return cls(
            roots.astype(np.uint32),
            (feature * is_split).astype(np.uint32),
            threshold,
            (children * is_split[:, None]).astype(np.uint32),
            (value * ~is_split).astype(np.float64),
        )

    @classmethod
    def weighted(cls, parts: Sequence[tuple["Ensemble", float]]) -> Self:
        """One ensemble whose total is the weighted sum of theirs."""
        starts = np.cumsum([0, *(len(part.value) for part, _ in parts)], dtype=np.uint32)
        shifted = []
        for (part, weight), start in zip(parts, starts, strict=False):
            roots, children = part.roots + start, part.children + start * (part.children > 0)
            shifted.append((roots, part.feature, part.threshold, children, part.value * weight))
        return cls(*map(np.concatenate, zip(*shifted, strict=True)))

    @classmethod
    def restore(cls, arrays: Arrays, columns: int) -> Self:
        """The trees in a file's arrays, checked."""
        trees = cls(*(arrays[field.name] for field in dataclasses.fields(cls)))
        trees.check(columns)
        return trees

    def plus(self, offset: float) -> Self:
        """The same trees, with `offset` added to their total."""
        end = self.roots[1] if len(self.roots) > 1 else len(self.value)
        is_first_leaf = (np.arange(len(self.value)) < end) & (self.children[:, 0] == 0)
        return dataclasses.replace(self, value=self.value + offset * is_first_leaf)

    def check(self, columns: int) -> None:
        """The kernel trusts its indices, so those from a file are checked first."""
        nodes = len(self.value)
        layouts = [(array.dtype.name, array.shape) for array in vars(self).values()]
        if layouts != [
            ("uint32", (len(self.roots),)),
            ("uint32", (nodes,)),
            ("float32", (nodes,)),
            ("uint32", (nodes, 2)),
            ("float64", (nodes,)),
        ]:
            raise ValueError("the trees' arrays have the wrong types or shapes")
        descends = (self.children > np.arange(nodes)[:, None]).all(axis=1)
        if not (
            self.roots.max() < nodes
            and self.children.max() < nodes
            and self.feature.max() < columns
            and (descends | (self.children[:, 0] == 0)).all()
        ):
            raise ValueError("a tree points outside itself")

    def total(self, x: Matrix) -> Scores:
        """The sum, over the trees, of the leaf that each row reaches."""
        return self.totals([self], x)[:, 0]

    @staticmethod
    def totals(ensembles: Sequence["Ensemble"], x: Matrix) -> Scores:
        """The same for several ensembles: shape (rows, ensembles)."""
        if (walked := walked_totals(ensembles, x)) is not None:
            return walked
        from fortinids.detectors.trees.kernel import add_leaves, in_column_blocks

        out = np.zeros((len(ensembles), len(x)))
        x = np.require(x, requirements=["C", "W"])  # Another layout would compile a second kernel.

        def add(rows: slice) -> None:
            blocks = in_column_blocks(x[rows])
            for ensemble, sums in zip(ensembles, out, strict=True):
                add_leaves(blocks, *vars(ensemble).values(), sums[rows])  # type: ignore[call-arg]

        in_threads(add, len(x), _ROWS_PER_THREAD)
        return out.T


@dataclasses.dataclass(kw_only=True, eq=False)
class TreeDetector(Detector):
    """A detector whose fit sets `ensemble_`, and `importance_` if its trees have any."""

    def importance(self, x: Matrix) -> Scores | None:
        return getattr(self, "importance_", None)

    def _arrays(self) -> Arrays:
        return dict(vars(self.ensemble_))

    def _restore(self, arrays: Arrays, columns: int) -> None:
        self.ensemble_ = Ensemble.restore(arrays, columns)
