"""The detectors that measure distances to training rows, as ONNX operators."""

from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from fortinids.detectors.neighbours import Neighbours
from fortinids.detectors.robust_neighbours import BLUR, CROWDS, RobustNeighbours
from fortinids.features.equalising import STEPS, Equaliser
from fortinids.features.scaling import LARGEST_SCALED, Scaler
from fortinids.model.onnx.export.graph import Graph, integers

_ZERO, _ONE = np.float32(0), np.float32(1)


def nearest(graph: Graph, detector: Neighbours, x: str) -> str:
    """The scores of `Neighbours`."""
    return graph.in_blocks(partial(_nearest, detector), x)


def robust(graph: Graph, detector: RobustNeighbours, x: str) -> str:
    """The scores of `RobustNeighbours`."""
    return graph.in_blocks(partial(_robust, detector), x)


def _nearest(detector: Neighbours, graph: Graph, x: str) -> str:
    op, dtype = graph.op, detector.references_.dtype
    points = graph.cast(_scaled(graph, detector.scaler_, x), dtype)
    # The product of `squared_distance_blocks`, term for term, so that it rounds much alike.
    norms = op("ReduceSumSquare", points, integers(1))
    extended = _with_ones(graph, op("Concat", points, norms, axis=1), dtype)
    distances = []
    for sample in detector.references_:
        references = graph.cast(sample.astype(np.float32), dtype)  # They have no more digits.
        last = np.vstack([np.ones(len(sample), dtype), np.einsum("ij,ij->i", sample, sample)])
        weights = op("Concat", op("Transpose", op("Mul", references, dtype.type(-2))), last, axis=0)
        closest = op("ArgMin", op("MatMul", extended, weights), axis=1, keepdims=0)
        offsets = op("Sub", points, op("Gather", references, closest))
        distances.append(graph.cast(graph.reduce("ReduceL2", offsets, 1), np.float64))
    return op("Div", op("Sum", *distances), np.float64(len(distances)))


def _robust(detector: RobustNeighbours, graph: Graph, x: str) -> str:
    op = graph.op
    offsets = op("Sub", _equalised(graph, detector.equaliser_, x), detector.origin_)
    own = graph.reduce("ReduceSumSquare", offsets, 1)
    varying = _with_ones(graph, op("Gather", offsets, detector.varying_.astype(np.int64), axis=1))

    def distance(squares: str) -> str:
        least = op("Max", op("Add", graph.reduce("ReduceMin", squares, 1), own), _ZERO)
        return graph.cast(op("Sqrt", op("Add", least, np.float32(BLUR))), np.float64)

    by_sample = list(detector.factors_.astype(np.float32))
    squares = [op("MatMul", varying, factors.T) for factors in by_sample]
    parts = [op("Div", distance(each), np.float64(len(squares))) for each in squares]
    crowds = zip(CROWDS.values(), detector.radii_, *detector.limits_, strict=True)
    for weight, radii, low, high in crowds:
        to_crowd = op("Min", op("Max", distance(op("Add", squares[0], radii)), low), high)
        parts.append(op("Mul", op("Sub", to_crowd, low), np.float64(weight)))
    return op("Sum", *parts)


def _equalised(graph: Graph, equaliser: Equaliser, x: str) -> str:
    op, ranks = graph.op, equaliser.ranks
    place = _scaled(graph, equaliser.scaler, x)
    within = op("Clip", place, _ZERO, _ONE)
    steps = op("Mul", within, np.float32(STEPS))
    whole = op("Min", op("Floor", steps), np.float32(STEPS - 1))
    at = graph.cast(whole, np.int64)
    below, rise = (op("GatherElements", table.T, at) for table in (ranks, np.diff(ranks)))
    rank = op("Add", below, op("Mul", op("Sub", steps, whole), rise))
    return op("Add", place, op("Div", op("Sub", rank, within), np.float32(2)))


def _scaled(graph: Graph, scaler: Scaler, x: str) -> str:
    op, limit = graph.op, np.float32(LARGEST_SCALED)
    centred = op("Sub", op("Asinh", x) if scaler.log else x, scaler.centre)
    return op("Clip", op("Div", centred, scaler.spread), -limit, limit)


def _with_ones(graph: Graph, matrix: str, dtype: DTypeLike = np.float32) -> str:
    return graph.op("Pad", matrix, integers(0, 0, 0, 1), np.ones((), dtype))
