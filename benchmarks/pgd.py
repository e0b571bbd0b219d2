"""PGD beside ART's, on the same weights and rows. Usage: python benchmarks/pgd.py FILES"""

import sys
from dataclasses import replace

import numpy as np
import polars as pl
import torch
from art.attacks.evasion import ProjectedGradientDescent
from art.estimators.classification import PyTorchClassifier
from sklearn.preprocessing import StandardScaler
from timing import compare, seconds

from fortinids.attacks.evasion import Constraints, ThreatModel, attempt
from fortinids.attacks.evasion.pgd import PGD
from fortinids.detectors import DETECTORS
from fortinids.detectors.context import Context
from fortinids.features.rows import Rows
from fortinids.flows import read_flows
from fortinids.model.fitted import Fitted
from fortinids.model.loading import as_model
from fortinids.studies.spec import load_spec
from fortinids.studies.trial import split_for_trial
from fortinids.training import defender_of


def in_torch(network):
    """The same layers, with the one log odds spread over the two logits that ART expects."""
    layers = []
    for dense in network.layers.layers:
        weight, bias = np.array(dense.weight).T, np.array(dense.bias)
        if len(bias) == 1:
            weight = np.vstack([-weight, weight]) / 2
            bias = np.hstack([-bias, bias]) / 2
        linear = torch.nn.Linear(*weight.shape[::-1])
        linear.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
        layers += [linear, torch.nn.ReLU()]
    return torch.nn.Sequential(*layers[:-1])


protocol, context = load_spec("fortinids")[0].protocol, Context(0)
split = split_for_trial(read_flows(sys.argv[1:]), protocol, context)
recipe = protocol.recipe(DETECTORS.choose({"name": "mlp", "scaling": "standard"}))
defender = defender_of(split, recipe, context)
target = defender.plan(defender.rows).target()
mlp = target.detector
x, y = defender.encoder.transform(split.test.features), split.test.is_attack

pgd, rng = PGD(eps=0.1, steps=10, step=0.01, restarts=0), np.random.default_rng(0)
ours, result = seconds(lambda: attempt(pgd, target, x, y, rng), repeats=21)

scaled = np.array(mlp.scorer_.scaler(x))
peer = PyTorchClassifier(in_torch(mlp.scorer_.network), torch.nn.CrossEntropyLoss(), x.shape[1:], 2)
runs = {}
for batch in (512, 1024, 2048, 4096, len(x)):
    attack = ProjectedGradientDescent(
        peer, eps=0.1, eps_step=0.01, max_iter=10, batch_size=batch, verbose=False
    )
    runs[batch] = seconds(lambda attack=attack: attack.generate(scaled, np.eye(2)[y.astype(int)]))
batch = min(runs, key=lambda size: runs[size][0])

compare(f"PGD on {len(x):,} rows, refereed", ours, f"ART at batch {batch}", runs[batch][0])
print(f"Accuracy under attack: {np.mean((result.scores > 0.5) == y):.4f}", end="; ")
print(f"ART: {np.mean(peer.predict(runs[batch][1]).argmax(axis=1) == y):.4f}")

# The same PyTorch module as ART's, now as a user's own model behind a scaler.
scaler, names = mlp.scorer_.scaler, list(defender.encoder.numbers)
table = pl.DataFrame(x.astype(np.float64), schema=names)
standardise = StandardScaler().fit(table.to_numpy())
standardise.mean_, standardise.scale_ = np.array(scaler.centre), np.array(scaler.spread)
own = as_model(Fitted(peer.model, columns=names, preprocess=standardise), table)
rows = own.encoder.transform(table)
training = own.encoder.transform(pl.DataFrame(target.rows.x.astype(np.float64), schema=names))
constraints = Constraints.learn(
    Rows.of(training, target.rows.y),
    own.encoder,
    own.schema,
    ThreatModel(perturbations="unconstrained"),
)
target = replace(target, detector=own.detector, constraints=constraints)
ours, result = seconds(lambda: attempt(pgd, target, rows, y, rng))
compare("PGD on the PyTorch module, refereed", ours, f"ART at batch {batch}", runs[batch][0])
print(f"Accuracy under attack: {np.mean((result.scores > 0.5) == y):.4f}")
