"""The default anomaly detector and its defences, beside simpler methods and PyOD.

Usage: python benchmarks/contamination.py quality SEEDS FILES...
       python benchmarks/contamination.py headers FILES...
       python benchmarks/contamination.py speed CSV...

Each of the FILES is one labelled dataset. docs/contamination.md explains the figures.
"""

import logging
import sys
import tomllib
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl
from pyod.models.iforest import IForest
from pyod.models.knn import KNN
from sklearn.metrics import f1_score, roc_auc_score
from timing import seconds

import fortinids
from fortinids.attacks.poisoning import POISONS
from fortinids.detectors.context import Context
from fortinids.detectors.trees.lightgbm import grow
from fortinids.features.distances import nearest_distance, two_nearest
from fortinids.features.scaling import Scaler
from fortinids.flows import read_flows
from fortinids.internal.registry import Choice
from fortinids.studies.poisoning import poison
from fortinids.training import Protocol, Split, defender_of, fit, split
from fortinids.training.calibration import best_f1
from fortinids.training.contamination_paper import with_kdd_labels_swapped

SPEC = tomllib.loads((Path(__file__).parent / "studies" / "contamination.toml").read_text())
PROTOCOL = Protocol(unlabelled=True, **SPEC["protocol"])
HEADERS = ["ttl", "window", "tos", "options", "flags", "closing"]


def recipe(detector, *defences):
    return PROTOCOL.recipe(Choice(name=detector), tuple(Choice(name=name) for name in defences))


def isolation_forest(rows, test, rng):
    """PyOD's, on logarithms. It ignores the trusted rows."""
    x = np.arcsinh(rng.permutation(rows.x[~rows.trusted])[:5000])
    return IForest(random_state=0).fit(x).decision_function(np.arcsinh(test))


def distance_ratio(rows, test, rng):
    """The simplest contrast: rows that are farther from the trusted ones than from as many others
    are attacks, and a classifier of them raises the distance to the remaining rows."""
    scale, trusted = Scaler.fit(rows.x, "log-min-max"), np.flatnonzero(rows.trusted)
    points, others = scale(rows.x), rng.permutation(np.flatnonzero(~rows.trusted))[: len(trusted)]
    near, rival = (two_nearest(points, some)[0][:, 0] + 0.01 for some in (trusted, others))
    low, high = np.quantile((near / rival)[trusted], [0.75, 0.99])
    normal, attack = rows.trusted | (near / rival <= low), ~rows.trusted & (near / rival > high)
    references = np.union1d(trusted, rng.permutation(np.flatnonzero(normal))[:1000])
    used = normal | attack
    trees = grow(rows.x[used], attack[used], np.ones(used.sum()), 50, {"max_bin": 63})
    distance = nearest_distance(scale(test), points[references]) + 0.01
    return distance * (1 + 1 / (1 + np.exp(-trees.total(test))))


def quality_of(scores, is_attack):
    """F1 at the threshold that is best for a fifth of the test rows, on the rest; and AUROC."""
    tuning = np.arange(len(scores)) % 5 == 0
    alerts = scores > best_f1(is_attack[tuning], scores[tuning])
    return [f1_score(is_attack[~tuning], alerts[~tuning]), roc_auc_score(is_attack, scores)]


def measured(parts, rate, context):
    """For each method, F1 and AUROC; for ours also recall, false alarms and any range."""
    choice = POISONS.choose({"name": "contaminate", "rate": rate})
    trusting = poison(parts, choice, PROTOCOL, context).split
    blind, y = Split.of(trusting.training), parts.test.is_attack
    ours = {
        "neighbours": (blind, recipe("neighbours")),
        "default": (blind, recipe("robust-neighbours", "sender-mask")),
        "with trusted rows": (trusting, recipe("robust-neighbours", "contrast", "sender-mask")),
    } | ({} if rate else {"without the mask": (blind, recipe("robust-neighbours"))})
    for name, (given, steps) in ours.items():
        model = fit(given, steps, context, explainable=False)
        scores = model.suspicion(parts.test.features)
        alerts, ends = scores > model.threshold, model.training["contamination_range"] or []
        covered = [ends[0] <= rate <= ends[1]] if ends else []
        yield name, [*quality_of(scores, y), alerts[y].mean(), alerts[~y].mean(), *ends, *covered]
    defender = defender_of(trusting, recipe("neighbours"), context)
    test = defender.encoder.transform(parts.test.features)
    for rival in isolation_forest, distance_ratio:
        yield rival.__name__, quality_of(rival(defender.rows, test, context.rng("rival")), y)


def quality(seeds, *datasets):
    print("F1, AUROC, recall, false alarms, the range's ends, and how often it holds the truth")
    for files in datasets:
        flows, found = with_kdd_labels_swapped(read_flows(files)), defaultdict(list)
        for seed in range(int(seeds)):
            parts = split(flows, PROTOCOL, seed)
            for rate in 0, 0.12:
                for name, values in measured(parts, rate, Context(seed)):
                    found[name, rate].append(values)
        print(files)
        for (name, rate), values in sorted(found.items()):
            means = (f"{100 * mean:6.2f}" for mean in np.mean(values, axis=0))
            print(f"  {name:18} {rate:4.0%}", *means, flush=True)


def headers(*datasets):
    """Recall before and after a search of the header moves, at 5% false alarms."""
    for files in datasets:
        parts = split(read_flows(files), PROTOCOL, 0)
        normal = parts.training[np.flatnonzero(~parts.training.is_attack)]
        for defences in (), ("sender-mask",):
            steps = recipe("robust-neighbours", *defences).model_copy(update={"false_alarms": 0.05})
            model = fit(Split.of(normal), steps)
            for only in ["window", "flags"], HEADERS:
                found = fortinids.attack(
                    model, files, evasions="moves-search", budget={"only": only}, max_flows=400
                )
                print(files, defences, only, f"{found.recall:.1%} -> {found.robust_recall:.1%}")


def speed(*files):
    """Microseconds a flow: to read a file, to score it whole, and in the detector alone."""
    for path in files:
        reading, table = seconds(lambda path=path: pl.read_csv(path, infer_schema_length=5000), 3)
        print(f"{path}: polars reads in {1e6 * reading / len(table):.2f}")
        for name in "neighbours", "robust-neighbours":
            model = fortinids.train(table.head(10_000), unlabelled=True, detector=name)
            whole, _ = seconds(lambda m=model, path=path: fortinids.score(m, path), 1)
            flows = read_flows(table.head(20_000), labels="ignored", like=model.schema)
            x = model.encoder.transform(flows.features)
            alone, _ = seconds(lambda m=model, x=x: m.detector.suspicion(x), 1)
            print(f"  {name}: {1e6 * whole / len(table):.2f}, alone {1e6 * alone / len(x):.2f}")
        for peer in IForest(), KNN(n_neighbors=1):
            peer.fit(np.arcsinh(x[:768]))  # As many rows as the default keeps.
            alone, _ = seconds(lambda peer=peer, x=x: peer.decision_function(np.arcsinh(x)), 1)
            print(f"  PyOD's {type(peer).__name__}: alone {1e6 * alone / len(x):.2f}")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    {"quality": quality, "headers": headers, "speed": speed}[sys.argv[1]](*sys.argv[2:])
