"""The steps along a gradient that FGSM and PGD share."""

from typing import cast

import jax
import numpy as np
from jax import Array

from fortinids.attacks.evasion.constraints import Box
from fortinids.detectors import Detector
from fortinids.detectors.neural.ascent import ascend
from fortinids.detectors.neural.base import NeuralDetector, Scorer, in_blocks
from fortinids.internal.arrays import Mask, Matrix
from fortinids.model.fitted.gradient import DifferentiableDetector

_ROWS_IN_CACHE = 2048


def sign_steps(
    detector: Detector, start: Matrix, y: Mask, box: Box, steps: int, stride: float
) -> Matrix:
    """Take `steps` steps towards the wrong prediction, each of `stride` times the budget.

    Only the sign of the gradient is used, and for a classifier that of the score is that of the
    cross-entropy. Unlike the latter, it does not round to zero on rows that the network is sure of.
    """
    step = np.float32(stride) * box.radius
    towards = np.where(y, -1, 1).astype(np.float32)
    if isinstance(detector, DifferentiableDetector):
        return _steps_on_users_model(detector, start, towards, box, steps, step)
    scorer = cast(NeuralDetector, detector).scorer_
    return in_blocks(
        lambda *block: _sign_steps(scorer, step, steps, *block), start, towards, box.low, box.high
    )


def _steps_on_users_model(
    detector: DifferentiableDetector, x: Matrix, towards: Matrix, box: Box, steps: int, step: Matrix
) -> Matrix:
    """The same steps in NumPy. The changes are kept apart, so that float32 serves for them."""
    columns, end = np.flatnonzero(step), x.copy()
    for first in range(0, len(x), _ROWS_IN_CACHE):
        rows = slice(first, first + _ROWS_IN_CACHE)
        gradient = detector.gradient_around(x[rows], columns)
        low, high = (
            (limit[rows] - x[rows]).take(columns, axis=1).astype(np.float32)
            for limit in (box.low, box.high)
        )
        changes, strides = np.zeros_like(low), towards[rows, None] * step[columns]
        for _ in range(steps):
            changes += strides * np.sign(gradient(changes))
            np.minimum(np.maximum(changes, low, out=changes), high, out=changes)
        end[rows, columns] += changes
    return end


@jax.jit
def _sign_steps(
    scorer: Scorer, step: Array, steps: int, x: Array, towards: Array, low: Array, high: Array
) -> Array:
    return ascend(lambda rows: scorer(rows) @ towards, x, low, high, step, steps)
