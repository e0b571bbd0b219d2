"""The neural detectors and PGD on a GPU, beside the same machine's processor.

Usage: python benchmarks/gpu.py FILES
"""

import sys
from dataclasses import replace
from functools import partial

import jax
import numpy as np
from sklearn.metrics import roc_auc_score
from timing import compare, seconds

from fortinids.attacks.evasion import attempt
from fortinids.attacks.evasion.pgd import PGD
from fortinids.detectors import DETECTORS
from fortinids.detectors.context import Context
from fortinids.flows import read_flows
from fortinids.training import Protocol, defender_of, split

NETWORKS = ("mlp", "dae", "duad", "dsebm", "dagmm", "alad", "neutralad")
GPU, CPU = jax.devices("gpu")[0], jax.devices("cpu")[0]


def on(device, work):
    with jax.default_device(device):
        return seconds(work, repeats=2)


def fitted(name):
    return DETECTORS.find(name)().learn(x, y)


def reloaded(detector):
    """The detector as its model file would give it, on the present device."""
    copy = type(detector)()
    copy.restore(detector.arrays(), x.shape[1])
    return copy


def under_pgd(target):
    return attempt(PGD(eps=0.1), target, test, is_attack, np.random.default_rng(0))


protocol = Protocol(features=None, max_training_rows=100_000, max_test_rows=50_000)
parts = split(read_flows(sys.argv[1:]), protocol, 0)
recipe = protocol.recipe(DETECTORS.choose("mlp"))
defender = defender_of(parts, recipe, Context(0))
x, y = defender.rows.x, defender.rows.y
test, is_attack = defender.encoder.transform(parts.test.features), parts.test.is_attack
print(f"{GPU.device_kind}: {len(x):,} rows of {x.shape[1]} columns, and {len(test):,} to test")

for name in NETWORKS:
    (gpu_seconds, gpu_model), (cpu_seconds, cpu_model) = (
        on(device, partial(fitted, name)) for device in (GPU, CPU)
    )
    compare(f"{name}, training on the GPU", gpu_seconds, "CPU", cpu_seconds)
    gpu_seconds, gpu_scores = on(GPU, partial(gpu_model.suspicion, test))
    cpu_seconds, cpu_scores = on(CPU, partial(cpu_model.suspicion, test))
    compare(f"{name}, scoring on the GPU", gpu_seconds, "CPU", cpu_seconds)
    _, moved = on(CPU, lambda model=gpu_model: reloaded(model).suspicion(test))
    error = np.abs(moved - gpu_scores) / np.maximum(np.abs(gpu_scores), np.median(np.abs(moved)))
    areas = (f"{roc_auc_score(is_attack, scores):.4f}" for scores in (gpu_scores, cpu_scores))
    print(f"  AUROC {' and '.join(areas)}; moved to the CPU, scores differ by {error.max():.1e}")

target = defender.plan(defender.rows).target()
attacks = {}
for device in GPU, CPU:
    _, network = on(device, partial(reloaded, target.detector))
    moved = replace(target, detector=network.with_threshold(0.5))
    attacks[device] = on(device, partial(under_pgd, moved))
compare("PGD on the GPU", attacks[GPU][0], "CPU", attacks[CPU][0])
accuracies = (np.mean((sent.scores > 0.5) == is_attack) for _, sent in attacks.values())
print("  accuracy under attack", *(f"{accuracy:.4f}" for accuracy in accuracies))
