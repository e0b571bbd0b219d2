from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import fortinids
from fortinids.api.attack import MAX_FLOWS, Attack
from fortinids.attacks.evasion.disguise import DEFAULT_QUERIES
from fortinids.cli import DONE, GATE_FAILED
from fortinids.cli.options import (
    USUAL_LABELS,
    USUAL_MODEL,
    AttackerFile,
    Budget,
    Files,
    Json,
    Labels,
    ModelFile,
    ModelOptions,
    Seed,
    key_values,
)
from fortinids.cli.terminal import say, say_assumptions, say_json, say_requirements, say_table
from fortinids.internal.text import counted, percent

Output = Annotated[
    Path | None, Parameter(alias="-o", help="A file for the flows that got through.")
]
Evasions = Annotated[
    list[str] | None,
    Parameter(
        help="moves-search, moves-blind, moves-gradient, moves-transfer or moves-guided. Repeat "
        "for several."
    ),
]
Require = Annotated[
    list[str] | None,
    Parameter(
        help="A condition, such as 'proved_recall>=0.9' or 'worst_family_proved_recall>=50%'. If "
        "one fails, the exit status is 1. Repeat for several."
    ),
]


def attack(
    model: ModelFile,
    files: Files,
    /,
    *,
    output: Output = None,
    attacker: AttackerFile = None,
    budget: Budget = None,
    evasion: Evasions = None,
    queries: Annotated[int, Parameter(help="Tries for each flow.")] = DEFAULT_QUERIES,
    max_flows: Annotated[int, Parameter(help="Past this many, a sample is attacked.")] = MAX_FLOWS,
    require: Require = None,
    seed: Seed = 0,
    as_json: Json = False,
    labels: Labels = USUAL_LABELS,
    own: ModelOptions = USUAL_MODEL,
) -> int:
    result = fortinids.attack(
        own.applied(model, output),
        files,
        output,
        attacker=attacker,
        budget=key_values("--budget", budget),
        evasions=evasion or (),
        queries=queries,
        max_flows=max_flows,
        require=require or (),
        seed=seed,
        **vars(labels),
    )
    if as_json:
        say_json(result)
    else:
        _show_recall(result)
        _show_families(result)
        _show_weaknesses(result)
        say_assumptions(result.assumptions)
        if output:
            say(f"\nFlows that got through: {output}", wrap=False)
        say_requirements(result.requirements)
    return DONE if result.passed else GATE_FAILED


def _show_recall(result: Attack) -> None:
    sample = f", sampled from {result.attack_rows:,}" if result.rows < result.attack_rows else ""
    say(
        f"Of {counted(result.rows, 'attack flow')}{sample}, the model catches "
        f"{percent(result.recall)}, and {percent(result.robust_recall)} when they are disguised. "
        f"False alarms: {percent(result.fpr)}.",
        "bold",
    )
    if result.no_proof:
        say(f"{result.no_proof} So a better attacker may hide more.")
        return
    say(
        f"{percent(result.proved_recall)} are proved caught in every disguise, under the "
        f"assumptions below, and {percent(result.undecided)} are undecided.",
        "bold",
    )


def _show_families(result: Attack) -> None:
    recalls = {"recall": "Caught", "robust_recall": "Caught when disguised"}
    recalls |= {} if result.no_proof else {"proved_recall": "Proved"}
    rows = [
        (name, f"{family.rows:,}", *(percent(getattr(family, recall)) for recall in recalls))
        for name, family in result.families.items()
    ]
    if len(rows) > 1:
        rows += [
            (words, "", *(percent(getattr(result, f"{which}_family_{r}")) for r in recalls))
            for which, words in [("mean", "Mean of the families"), ("worst", "Worst family")]
        ]
    say()
    say_table(["Attack family", "Flows", *recalls.values()], rows)
    equal = [
        f"{name} ({f.equal_to_benign:,})"
        for name, f in result.families.items()
        if f.equal_to_benign
    ]
    if equal:
        say(
            f"\nSome flows can be made equal to a benign flow: {', '.join(equal)}. No model of "
            "single flows can tell them apart. With addresses and times, `fortinids "
            "incidents` can judge their hosts instead."
        )


def _show_weaknesses(result: Attack) -> None:
    curve = result.recall_by_budget
    rows = [("Attacks caught", *(percent(point["recall"]) for point in curve))]
    if not result.no_proof:
        rows.append(("Proved", *(percent(point["proved_recall"]) for point in curve)))
    say()
    say_table(["Share of the budget", *(f"{point['budget']:.0%}" for point in curve)], rows)
    if result.tricks:
        say("\nWhat worked", "bold")
        say("\n".join(result.tricks))
    if result.features:
        say(f"\nThe evasions work mostly through: {', '.join(result.features)}.")
