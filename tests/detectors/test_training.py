"""The training loop that the neural detectors share."""

import numpy as np
import pytest
from support import blobs

from fortinids import TrainingError
from fortinids.detectors.neural.mlp import MLP


def test_the_loss_falls():
    curve = MLP(epochs=8).fit(*blobs()).training_curve()
    assert len(curve) == 8
    assert curve[-1] < curve[0] / 5


def test_rows_that_only_fill_the_last_batch_teach_nothing():
    x, y = blobs(rows=64)
    full, padded = (MLP(epochs=3, batch_size=n).fit(x, y).suspicion(x) for n in (64, 256))
    np.testing.assert_allclose(padded, full, atol=1e-4)


def test_another_seed_gives_another_network():
    x, y = blobs()
    first, second = (MLP(epochs=1, random_state=n).fit(x, y).suspicion(x) for n in (0, 1))
    assert not np.allclose(first, second)


def test_a_fit_that_diverges_names_the_epoch():
    with pytest.raises(TrainingError, match=r"diverged in epoch \d"):
        MLP(epochs=5, learning_rate=1e30).fit(*blobs())
