"""The prover beside Veritas, on the same trees and boxes. Usage: python benchmarks/proofs.py FILES

Veritas (Devos, Meert and Davis, 2021) is set up as in its own robustness search. Only its search
is timed, and not the making of its trees and boxes. Each side stops at a flow's first unsafe box.
"""

import sys

import numpy as np
import veritas
from timing import compare, seconds

from fortinids.attacks.moves import Attacker, moves_for
from fortinids.attacks.proofs.prover import DEFAULT_STEPS, Prover
from fortinids.detectors import DETECTORS
from fortinids.flows import read_flows
from fortinids.internal.registry import Choice
from fortinids.training import Recipe, fit
from fortinids.training.protocol import Protocol
from fortinids.training.splitting import split

FLOWS = 5000


def negated_for_veritas(ensemble):
    """Veritas finds the highest total, and sends a row left if it is strictly under the split."""
    trees = veritas.AddTree(1, veritas.AddTreeType.REGR)
    for root in ensemble.roots:
        tree = trees.add_tree()
        waiting = [(root, tree.root())]
        for ours, theirs in waiting:
            left, right = ensemble.children[ours]
            if left:
                limit = np.nextafter(float(ensemble.threshold[ours]), np.inf)
                tree.split(theirs, int(ensemble.feature[ours]), limit)
                waiting += (left, tree.left(theirs)), (right, tree.right(theirs))
            else:
                tree.set_leaf_value(theirs, 0, -ensemble.value[ours])
    return trees


def by_veritas(trees, boxes, flow):
    config = veritas.Config(veritas.HeuristicType.MAX_OUTPUT)
    config.ignore_state_when_worse_than, config.stop_when_num_solutions_exceeds = 0, 1
    config.max_focal_size, config.focal_eps = 1000, 0.2
    is_safe, is_unsafe = np.zeros((2, len(boxes)), bool)
    unsafe_flow = None
    for at, box in enumerate(boxes):
        if flow[at] != unsafe_flow:
            search = config.get_search(trees, box)
            search.steps(DEFAULT_STEPS)
            is_unsafe[at] = search.num_solutions() > 0
            is_safe[at] = not is_unsafe[at] and not search.num_open()
            unsafe_flow = flow[at] if is_unsafe[at] else None
    return is_safe, is_unsafe


def decided(is_safe, is_unsafe, flow):
    return int(((np.bincount(flow, ~is_safe) == 0) | (np.bincount(flow, is_unsafe) > 0)).sum())


def race(title, model, attacks):
    x = model.encoder.transform(attacks.features)
    bounds = moves_for(attacks.schema, model.encoder, Attacker()).bounds(x)
    low, high, flow = bounds.low.astype(float), bounds.high.astype(float), bounds.row
    scorer = model.detector.as_trees()
    scorer = scorer.guards[0] if scorer.guards else scorer  # Veritas takes one sum of trees.
    ours, found = seconds(lambda: Prover(scorer).search(low, high, 0.5, flow), repeats=1)

    trees, ends = negated_for_veritas(scorer.ensemble), (low, np.nextafter(high, np.inf))
    boxes = [list(map(veritas.Interval, *box)) for box in zip(*ends, strict=True)]
    theirs, (is_safe, is_unsafe) = seconds(lambda: by_veritas(trees, boxes, flow), repeats=1)
    compare(f"{title}, {len(x):,} flows", ours, "Veritas", theirs)
    print(
        f"  Decided: {decided(found.is_safe, found.is_unsafe, flow):,}; by Veritas: "
        f"{decided(is_safe, is_unsafe, flow):,}. Boxes on which they disagree: "
        f"{((found.is_safe & is_unsafe) | (found.is_unsafe & is_safe)).sum()}."
    )


parts = split(read_flows(sys.argv[1:]), Protocol(benign_rows=12_000, attack_rows=25_000), seed=0)
attacks = parts.test[np.flatnonzero(parts.test.is_attack)[:FLOWS]]
for title, defences in {"LightGBM": (), "Its first guard": (Choice(name="hardening"),)}.items():
    recipe = Recipe(detector=DETECTORS.choose("lightgbm"), defences=defences)
    race(title, fit(parts, recipe, explainable=False), attacks)
