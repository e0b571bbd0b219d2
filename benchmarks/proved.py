"""Proved recall of plain LightGBM and of the default model.

Usage: python benchmarks/proved.py FILES [--seeds 0 1 2] [--against "no splitting"]

Each model is trained once for each seed, against one attacker, and then meets every one.
"""

import argparse

import polars as pl

from fortinids.attacks.evasion import EVASIONS, ThreatModel
from fortinids.attacks.moves import Attacker
from fortinids.detectors import DETECTORS
from fortinids.detectors.context import Context
from fortinids.evaluation.assessment import assess
from fortinids.flows import read_flows
from fortinids.internal.registry import Choice
from fortinids.training import Protocol, fit, split

MODELS = {"plain": (), "default": (Choice(name="label-repair"), Choice(name="hardening"))}
SEARCHES = [EVASIONS.choose(name) for name in ("moves-search", "moves-guided")]
ATTACKERS = {
    "all moves": Attacker(),
    "no splitting": Attacker(pieces=1, active_timeout=0, idle_timeout=0),
    "options and flags": Attacker(only=("options", "flags")),
}

parser = argparse.ArgumentParser()
parser.add_argument("files", nargs="+")
parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
parser.add_argument("--false-alarms", type=float)
parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
parser.add_argument("--attackers", nargs="+", choices=ATTACKERS, default=ATTACKERS)
parser.add_argument("--against", choices=ATTACKERS, default="all moves")
given = parser.parse_args()
flows, records, families = read_flows(given.files), [], []
protocol = Protocol(
    benign_rows=12_000,
    attack_rows=25_000,
    max_test_rows=5000,
    false_alarms=given.false_alarms,
    attacker=ATTACKERS[given.against],
)
for seed in given.seeds:
    parts, context = split(flows, protocol, seed), Context(seed)
    for name in given.models:
        recipe = protocol.recipe(DETECTORS.choose("lightgbm"), MODELS[name])
        model = fit(parts, recipe, context, explainable=False)
        for attacker in given.attackers:
            threat = ThreatModel(attacker=ATTACKERS[attacker])
            found = assess(model, parts.test, SEARCHES, context, threat=threat, explain=False)
            case = {"model": name, "attacker": attacker}
            rates = {
                "fpr": found.metrics.fpr,
                "recall": found.metrics.recall,
                "robust": found.robust_recall,
                "proved": found.measures["proved_recall"],
                "undecided": found.measures["undecided"],
                "mean family": found.measures["mean_family_proved_recall"],
                "worst family": found.measures["worst_family_proved_recall"],
            }
            records.append(case | {key: 100 * rate for key, rate in rates.items()})
            families += [
                case | {"family": family, "flows": it.rows, "proved": 100 * it.recall}
                for family, it in found.proof.families.items()
            ]

with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=150, float_precision=2):
    by_case = pl.DataFrame(records).group_by("model", "attacker", maintain_order=True)
    print(by_case.agg(pl.all().mean(), pl.col("proved").std().alias("sd of proved")))
    table = pl.DataFrame(families).filter(model=given.models[-1])
    print(table.pivot("attacker", index="family", values="proved", aggregate_function="mean"))
