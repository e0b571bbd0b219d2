"""Names for the arrays that pass between the parts, and their seeded randomness."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]
"""Encoded flows, shape (rows, columns), all finite, in the file's own units."""
Mask = NDArray[np.bool_]
Scores = NDArray[np.float64]
"""One per row. Higher is more suspicious."""
Indices = NDArray[np.intp]
Arrays = dict[str, NDArray[Any]]


def under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}


def generator(seed: int, purpose: object) -> np.random.Generator:
    """Random numbers that depend on the seed and the purpose, and not on what ran before."""
    digest = hashlib.sha256(repr(purpose).encode()).digest()
    return np.random.default_rng([seed, int.from_bytes(digest[:8])])
