"""Fifty verdicts on groups beside 500 on single flows, and beside no review.

Usage: python benchmarks/review.py FILES...

Each argument is a labelled dataset. Up to 10,000 of its benign flows, and attacks as 12% of the
whole, pass for normal traffic. The verdict on a flow is its true label. Each figure is the mean of
two seeds.
"""

import logging
import sys
from dataclasses import replace

import numpy as np

from fortinids.defences.review import rows_to_review
from fortinids.detectors import DEFAULT_ANOMALY_DETECTOR
from fortinids.detectors.context import Context
from fortinids.evaluation.metrics import counts_by_threshold
from fortinids.flows import Flows, read_flows
from fortinids.flows.review import GROUP, PICKED, SAMPLED
from fortinids.internal.registry import Choice
from fortinids.training import Recipe, Split, defender_of, fit
from fortinids.training.choosing import defended
from fortinids.training.contamination_paper import with_kdd_labels_swapped
from fortinids.training.verdicts.groups import Inferred, representatives

SEEDS, CONTAMINATION, BENIGN_FLOWS, TEST_FLOWS = range(2), 0.12, 10_000, 2500
RECIPE = Recipe(detector=Choice(name=DEFAULT_ANOMALY_DETECTOR))


def divided(flows, rng):
    benign, attacks = (
        rng.permutation(np.flatnonzero(c)) for c in (~flows.is_attack, flows.is_attack)
    )
    odds = CONTAMINATION / (1 - CONTAMINATION)
    count = min(BENIGN_FLOWS, len(benign) * 2 // 3, int(len(attacks) / 2 / odds))
    hidden = round(count * odds)
    training = np.sort(np.hstack([benign[:count], attacks[:hidden]]))
    return flows[training], flows[
        np.hstack([benign[count:][:TEST_FLOWS], attacks[hidden:][:TEST_FLOWS]])
    ]


def single_flows(truth, unlabelled, rng):
    rows = defender_of(Split.of(unlabelled.called("benign")), RECIPE, Context()).rows
    sample, picked = rows_to_review(rows, np.zeros(len(rows)), 500, rng)
    return Flows.concat([truth[sample].marked(SAMPLED), truth[picked].marked(PICKED)])


def measured(unlabelled, trusted, test, seed):
    """The best F1, and the recall and false alarms at the model's own threshold, in percent."""
    split, context = Split.of(unlabelled.called("benign"), trusted), Context(seed)
    recipe = defended(RECIPE, split, None, {}, context, retrains=False)
    model = fit(split, recipe, context, explainable=False)
    scores, is_attack = model.suspicion(test.features), test.is_attack
    _, caught, false = counts_by_threshold(is_attack, scores)
    alerts = scores > model.threshold
    best = (2 * caught / (caught + false + caught[-1])).max()
    return 100 * np.array([best, alerts[is_attack].mean(), alerts[~is_attack].mean()])


def compare(title, flows):
    found, ranges = [], []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        truth, test = divided(flows, rng)
        unlabelled = replace(truth, family=truth.family.clear(len(truth)))
        review = truth[representatives(unlabelled, 50, rng)].marked(GROUP)
        inferred = Inferred.of(review, unlabelled, rng)
        groups = Flows.concat([review, inferred.sample])
        reviews = None, single_flows(truth, unlabelled, rng), groups
        found.append([measured(unlabelled, trusted, test, seed) for trusted in reviews])
        ranges.append("{:.0%} to {:.0%}".format(*inferred.contamination_range))
    cells = ["{:.1f} ({:.1f} at {:.1f})".format(*row) for row in np.mean(found, axis=0)]
    print(
        f"{title}: none {cells[0]} | 500 flows {cells[1]} | 50 groups {cells[2]} |",
        *ranges,
        flush=True,
    )


if __name__ == "__main__":
    logging.getLogger("fortinids").setLevel(logging.ERROR)
    for files in sys.argv[1:]:
        compare(files, with_kdd_labels_swapped(read_flows(files)))
