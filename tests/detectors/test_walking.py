"""Trees that NumPy walks give the kernel's totals, bit for bit."""

import numpy as np
import pytest

from fortinids.detectors import DETECTORS
from fortinids.detectors.trees import walking


@pytest.fixture(scope="module", params=["lightgbm", "random-forest"])
def trees_and_rows(request):
    x = np.random.default_rng(0).integers(0, 9, (500, 4)).astype(np.float32)
    trees = DETECTORS.find(request.param)(trees=8).learn(x, x[:, 0] + x[:, 1] > x[:, 2]).ensemble_
    on_thresholds = np.tile(trees.threshold[:, None], 4)
    return trees, np.vstack([x, on_thresholds])


def test_the_totals_are_the_kernels(trees_and_rows):
    trees, x = trees_and_rows
    for rows in x, x[:1], x[:0], x.astype(float) + 1e-9:
        expected = trees.totals([trees, trees.plus(1)], rows)
        with walking.delaying_the_kernel():
            assert np.array_equal(walking.walked_totals([trees, trees.plus(1)], rows), expected)


def test_a_long_job_turns_to_the_kernel_for_good(trees_and_rows):
    trees, x = trees_and_rows
    assert walking.walked_totals([trees], x) is None
    with walking.delaying_the_kernel():
        assert walking.walked_totals([trees], np.broadcast_to(x[:1], (10**7, 4))) is None
        assert walking.walked_totals([trees], x) is None
