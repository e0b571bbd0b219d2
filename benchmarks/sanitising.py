"""Label repair beside cleanlab, on each poison of a spec, with the same trusted rows.

Usage: python benchmarks/sanitising.py SPEC SEEDS FILES
"""

import sys
import time
from collections import defaultdict
from dataclasses import replace

import numpy as np
import sklearn.ensemble  # noqa: F401  Imported before the clock starts, as cleanlab is.
from cleanlab.filter import find_label_issues
from lightgbm import LGBMClassifier
from sklearn.model_selection import StratifiedKFold

from fortinids.defences.label_repair import LabelRepair
from fortinids.detectors.context import Context
from fortinids.features.rows import Rows
from fortinids.flows import read_flows
from fortinids.studies.grid import expand
from fortinids.studies.poisoning import poison
from fortinids.studies.spec import load_spec
from fortinids.training import defender_of, split


def by_label_repair(defender):
    """Which rows it rejects, and which of those it relabels. This is what `clean` runs."""
    verdict = LabelRepair().verdict(defender.rows, defender)
    return verdict.reasons.is_not_null().to_numpy(), verdict.relabelled


def by_cleanlab(defender, weighted=False):
    """Five folds of LightGBM, which all train on the trusted rows.

    If `weighted`, those together count as much as all the others.
    """
    rows, seed = defender.rows, defender.context.seed
    others, trusted = rows[~rows.trusted], rows[rows.trusted]
    chances = np.zeros((len(others), 2))
    for fold, rest in StratifiedKFold(5, shuffle=True, random_state=seed).split(others.x, others.y):
        known = others[fold] + trusted
        weights = np.where(known.trusted & weighted, len(fold) / max(len(trusted), 1), 1)
        learner = LGBMClassifier(verbose=-1, reg_lambda=1, random_state=seed, n_jobs=1)
        chances[rest] = learner.fit(known.x, known.y, weights).predict_proba(others.x[rest])
    rejected = np.zeros(len(rows), bool)
    rejected[~rows.trusted] = find_label_issues(others.y.astype(int), chances, n_jobs=1)
    return rejected, np.zeros(len(rows), bool)


flows = read_flows(sys.argv[3:])
spec = load_spec(sys.argv[1])[0].model_copy(update={"seeds": int(sys.argv[2])})
found = defaultdict(list)
for _, trial in expand(spec, 0, flows):
    if not trial.poison or not trial.recipe.defences or trial.control:
        continue
    clean, context = split(flows, trial.protocol, trial.seed), Context(trial.seed)
    poisoned = poison(clean, trial.poison, trial.protocol, context)
    defender = defender_of(poisoned.split, trial.recipe, context)
    rows, test = defender.rows, Rows.encode(clean.test, defender.encoder)
    ways = {"label repair": by_label_repair, "cleanlab": by_cleanlab}
    if clean.trusted:
        ways["cleanlab, weighted"] = lambda defender: by_cleanlab(defender, weighted=True)
    for name, way in ways.items():
        start = time.process_time()
        rejected, relabelled = way(defender)
        seconds = time.process_time() - start
        kept = replace(rows, y=rows.y ^ relabelled)[~rejected | relabelled]
        errors = defender.plan(kept).detector().predict(test.x) != test.y
        rejected, bad = rejected[~rows.trusted], poisoned.tampered
        measures = rejected[bad].mean(), rejected[~bad].mean(), errors.mean(), seconds
        found[str(trial.poison), len(clean.trusted), name].append(measures)
for (name, trusted, way), measures in found.items():
    caught, lost, errors, seconds = np.mean(measures, axis=0)
    print(
        f"{name}, {trusted} trusted, {way}: caught {caught:.1%}, lost {lost:.2%}, "
        f"errors {errors:.2%}, {seconds:.1f} s of CPU"
    )
