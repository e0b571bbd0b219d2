"""An epoch of each deep detector, beside the processor's limit, and beside PyOD where it has one.

Usage: python benchmarks/deep.py FILES
"""

import re
import sys
from functools import partial

import jax
import numpy as np
import torch
from pyod.models.alad import ALAD
from pyod.models.auto_encoder import AutoEncoder
from timing import compare, seconds

from fortinids.detectors import DETECTORS
from fortinids.detectors.neural.training import Batch
from fortinids.features.encoder import Encoder
from fortinids.features.scaling import Scaler
from fortinids.flows import read_flows

BATCH = 1024
EPOCHS = {"dae": 20, "duad": 20, "dsebm": 5, "dagmm": 10, "alad": 3, "neutralad": 2}
"""Enough for about a second each."""


def ours(name, x, epochs):
    # DUAD would otherwise skip a third of the rows, and cluster them between some epochs.
    options = {"selections": 1, "kept": 1} if name == "duad" else {}
    detector = DETECTORS.find(name)(epochs=epochs, batch_size=BATCH, scaling="none", **options)
    return detector.learn(x, np.zeros(len(x), bool))


def pyod_autoencoder(x, epochs):
    return AutoEncoder(
        hidden_neuron_list=[60, 30, 10, 4],
        hidden_activation_name="tanh",
        batch_norm=False,
        dropout_rate=0,
        preprocessing=False,
        batch_size=BATCH,
        epoch_num=epochs,
        verbose=0,
    ).fit(x)


def pytorch_autoencoder(x, epochs):
    """PyOD's network in a plain loop, without the data loader that fetches rows one by one."""
    network, rows = pyod_autoencoder(x[:BATCH], 1).model.train(), torch.from_numpy(x)
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    for _ in range(epochs):
        for batch in rows[torch.randperm(len(rows))].split(BATCH):
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(network(batch), batch).backward()
            optimiser.step()


def pyod_alad(x, epochs):
    """PyOD's training step on rows shuffled once an epoch. Its `fit` reshuffles for each batch."""
    rng = np.random.default_rng(0)
    peer = ALAD(
        latent_dim=32,
        enc_layers=[64],
        dec_layers=[64, 128],
        disc_xz_layers=[128, 128],
        disc_xx_layers=[128],
        disc_zz_layers=[32],
        preprocessing=False,
        epochs=1,
        device="cpu",
    ).fit(x[:BATCH])
    for _ in range(epochs):
        for batch in np.split(x[rng.permutation(len(x))], range(BATCH, len(x), BATCH)):
            peer.train_step((batch, rng.standard_normal((len(batch), 32), np.float32)))


def per_epoch(fit, x, epochs):
    """The difference between a long and a short fit leaves out what is done once."""
    long, short = (seconds(partial(fit, x, n), repeats=3)[0] for n in (epochs + 1, 1))
    return (long - short) / epochs


def products_per_row(detector):
    """The floating-point operations in the matrix products of a compiled training step."""
    network, x = detector.scorer_.network, np.zeros((BATCH, detector.n_features_in_), np.float32)
    batch = Batch((detector.scorer_.scaled(x),), x[:, 0], jax.random.key(0))

    def step(network, batch):
        return [o.params(jax.grad(o.loss)(network, batch)) for o in detector.objectives]

    code = jax.jit(step).lower(network, batch).compile().as_text()
    shapes = {
        name: list(map(int, re.findall(r"\d+", shape)))
        for name, shape in re.findall(r"(%\S+) = f32\[(.*?)\]", code)
    }
    products = re.findall(r"(%\S+) = \S+ dot\((%[^,]+),.*?lhs_contracting_dims=\{(\d+)", code)
    total = sum(2 * np.prod(shapes[out]) * shapes[left][int(axis)] for out, left, axis in products)
    return total / BATCH


def matrix_rate():
    """Operations a second in a large matrix product, by the faster of NumPy and XLA."""
    square = np.ones((2048, 2048), np.float32)
    multiply, on_device = jax.jit(lambda m: m @ m), jax.device_put(square)
    ways = lambda: square @ square, lambda: multiply(on_device).block_until_ready()
    return 2 * 2048**3 / min(seconds(way)[0] for way in ways)


flows = read_flows(sys.argv[1:])
x = Encoder.fit(flows.features).transform(flows.features)
x = Scaler.fit(x, "min-max")(x[~flows.is_attack][::2])
peak = matrix_rate()
print(f"{x.shape[0]:,} rows of {x.shape[1]} columns; matrix products reach {peak / 1e9:.0f} GFLOPS")
epoch = {}
for name, epochs in EPOCHS.items():
    epoch[name] = per_epoch(partial(ours, name), x, epochs)
    rate = products_per_row(ours(name, x[:BATCH], 1)) * len(x) / epoch[name]
    print(f"{name}: {1000 * epoch[name]:.0f} ms an epoch, {rate / peak:.0%} of that rate")
compare("DAE epoch", epoch["dae"], "PyOD", per_epoch(pyod_autoencoder, x, 5))
compare("DAE epoch", epoch["dae"], "plain PyTorch", per_epoch(pytorch_autoencoder, x, 10))
compare("ALAD epoch", epoch["alad"], "PyOD's step", per_epoch(pyod_alad, x, 2))
