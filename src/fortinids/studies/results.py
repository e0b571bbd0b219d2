"""The results table: a row for each trial and evasion. Reports are drawn from it alone."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

import polars as pl

from fortinids.attacks.evasion import EVASIONS
from fortinids.attacks.poisoning import POISONS
from fortinids.defences import DEFENCES
from fortinids.detectors import DETECTORS
from fortinids.evaluation.assessment import MEASURES
from fortinids.internal.registry import Choice
from fortinids.internal.text import in_sentence
from fortinids.studies.grid import Entry
from fortinids.studies.spec import NONE
from fortinids.studies.sweeps import Sweeps
from fortinids.studies.trial import Outcome, Record, Trial

Part = TypeVar("Part")

_TEXT = (
    "experiment", "trial", "protocol", "detector", "poison", "defence", "control", "evasion",
    "detector_title", "poison_title", "defence_title", "evasion_title", "error",
    "dataset", "test_dataset", "left_out_family", "test_digest", "no_proof",
)  # fmt: skip
_RATES = (
    "accuracy", "precision", "recall", "f1", "fpr", "auroc", "aupr", "robust_recall",
    "transfer_success", "newly_wrong", "poison_caught", "good_rows_kept", "validation_recall",
    "validation_fpr", "validation_robust_recall", "backdoor_success", "estimated_contamination",
    "threshold", "eps", "contamination", "training_seconds", "evasion_seconds",
    "validation_proved_recall", *MEASURES,
)  # fmt: skip
_COUNTS = (
    "seed", "rounds", "true_positives", "false_positives", "false_negatives", "true_negatives",
    "duplicate_rows", "training_rows", "trusted_rows", "validation_rows", "test_rows",
    "poisoned_rows", "benign_rows_left_out", "added_rows", "unchanged_rows", "attacked_rows",
    "attacked_right_rows", "backdoor_rows",
)  # fmt: skip
SCHEMA = pl.Schema(
    {
        **dict.fromkeys(_TEXT, pl.String()),
        **dict.fromkeys(_COUNTS, pl.Int64()),
        **dict.fromkeys(_RATES, pl.Float64()),
        "families": pl.List(
            pl.Struct(
                {"family": pl.String, "rows": pl.Int64, "equal_to_benign": pl.Int64}
                | dict.fromkeys(("recall", "robust_recall", "proved_recall"), pl.Float64)
            )
        ),
        "importance": pl.List(pl.Struct({"feature": pl.String, "share": pl.Float64})),
        "training_curve": pl.List(pl.Float64),
        "recall_by_budget": pl.List(pl.Float64),
        "proved_by_budget": pl.List(pl.Float64),
        "proved_by_false_alarms": pl.List(pl.Float64),
        "proof_assumptions": pl.List(pl.String),
        "tricks": pl.List(pl.String),
        "weak_features": pl.List(pl.String),
        "confusion": pl.List(
            pl.Struct({"family": pl.String, "predicted": pl.String, "rows": pl.Int64})
        ),
        "swept": pl.List(
            pl.Struct(dict.fromkeys(("part", "option", "value", "others"), pl.String))
        ),
        **dict.fromkeys(("fitted", "measured", "fixed_test_rows"), pl.Boolean()),
        "mistakes": pl.String(),
        "is_attack": pl.String(),
    }
)

_CONTROL_TITLES = {
    "trusted-only": "Control: trusted rows alone",
    "random-drop": "Control: random drop, sized as {}",
    "oracle": "Control: exactly the poison removed",
}


def tabulate(
    entries: Sequence[Entry],
    outcomes: Mapping[Trial, Outcome],
    key: Callable[[Trial], str],
    among: Sequence[Entry],
) -> pl.DataFrame:
    """The results of some trials as a table.

    `key` gives a trial's name in the store. Parts get the titles that tell them apart `among` all
    the study's entries, so that each has one title on every dataset.
    """
    trials = [entry.trial for entry in among]
    ours = (t.recipe.detector for t in trials if not t.fitted and not t.refitted)
    detectors = _titles(ours, lambda c: DETECTORS.build(c).title)
    models = _numbered({t.fitted: t.fitted.title for _, t in entries if t.fitted})
    poisons = _titles((t.poison for t in trials if t.poison), lambda c: POISONS.build(c).title)
    evasions = _titles((e for t in trials for e in t.evasions), lambda c: EVASIONS.build(c).title)
    # Defences need telling apart only where they stand side by side.
    neighbours: dict[tuple[str, Choice], list[Choice]] = defaultdict(list)
    for experiment, trial in among:
        neighbours[experiment, trial.recipe.detector] += trial.recipe.defences
    defences = {
        at: _titles(some, lambda c: DEFENCES.build(c).title) for at, some in neighbours.items()
    }
    names = _names(trials)
    sweeps = _sweeps(entries)
    rows = []
    for experiment, trial in entries:
        chain = trial.recipe.defences
        steps = (defences[experiment, trial.recipe.detector][step] for step in chain)
        chain_title = ", then ".join([next(steps, "No defence"), *map(in_sentence, steps)])
        if trial.fitted:
            name, title = models[trial.fitted], f"{models[trial.fitted]} (as fitted)"
        elif trial.refitted:
            name, title = f"{trial.refitted} refitted", f"{trial.refitted} (refitted)"
        else:
            name, title = names[trial.recipe.detector], detectors[trial.recipe.detector]
        if trial.beside:
            name, title = f"{name} beside {trial.beside}", f"{title} (equal false alarms)"
        described = {
            "experiment": experiment,
            "trial": key(trial),
            "protocol": trial.protocol.model_dump_json(exclude_defaults=True),
            "seed": trial.seed,
            "left_out_family": trial.left_out_family,
            "detector": name,
            "detector_title": title + _differing_settings(sweeps[experiment], trial),
            "fitted": trial.fitted is not None,
            "poison": names[trial.poison] if trial.poison else NONE,
            "poison_title": poisons[trial.poison] if trial.poison else None,
            "defence": " + ".join(names[step] for step in chain) or NONE,
            "control": trial.control or NONE,
            "defence_title": _CONTROL_TITLES.get(trial.control or NONE, "{}").format(chain_title),
            "contamination": _contamination(trial),
            "rounds": sum(getattr(DEFENCES.build(step), "rounds", 0) for step in chain),
        }
        for evasion, record in zip([None, *trial.evasions], outcomes[trial].records, strict=True):
            met: Record = {
                "evasion": names[evasion] if evasion else NONE,
                "swept": sweeps[experiment].of(trial, evasion),
            }
            if evasion:
                met |= {
                    "evasion_title": evasions[evasion],
                    "eps": getattr(EVASIONS.build(evasion), "eps", None),
                }
            rows.append(described | met | record | {"measured": "recall" in record})
    return pl.DataFrame(rows, schema=SCHEMA)


def _contamination(trial: Trial) -> float | None:
    if trial.fitted or not trial.protocol.unlabelled:
        return None
    return float(getattr(POISONS.build(trial.poison), "rate", 0)) if trial.poison else 0


def _titles(choices: Iterable[Choice], title: Callable[[Choice], str]) -> dict[Choice, str]:
    """Each part's title, with the options that tell it from others of the same title."""
    sharing: dict[str, list[Choice]] = defaultdict(list)
    for choice in dict.fromkeys(choices):
        sharing[title(choice)].append(choice)
    titles = {}
    for plain, group in sharing.items():
        common = set.intersection(*(set(choice.options) for choice in group))
        for choice in group:
            own = ", ".join(_option(plain, *o) for o in choice.options if o not in common)
            titles[choice] = f"{plain} ({own})" if own else plain
    return _numbered(titles)


def _option(title: str, key: str, value: object) -> str:
    """A user's estimator is one option of its adapter, and is told by the options inside it."""
    if key == "estimator" and (inside := re.fullmatch(rf"{re.escape(title)}\((.*)\)", str(value))):
        return inside[1]
    return f"{key} {value}"


def _names(trials: Iterable[Trial]) -> dict[Choice, str]:
    parts = ((t.recipe.detector, t.poison, *t.recipe.defences, *t.evasions) for t in trials)
    choices = dict.fromkeys(filter(None, itertools.chain.from_iterable(parts)))
    return _numbered({choice: str(choice) for choice in choices})


def _numbered(texts: Mapping[Part, str]) -> dict[Part, str]:
    """Users' parts may look alike, and must not be averaged as if they were one."""
    seen = Counter[str]()
    numbered = {}
    for choice, text in texts.items():
        seen[text] += 1
        numbered[choice] = f"{text} #{seen[text]}" if seen[text] > 1 else text
    return numbered


def _sweeps(entries: Iterable[Entry]) -> dict[str, Sweeps]:
    trials = defaultdict(list)
    for experiment, trial in entries:
        trials[experiment].append(trial)
    return {experiment: Sweeps(some) for experiment, some in trials.items()}


def _differing_settings(sweeps: Sweeps, trial: Trial) -> str:
    """Where one section holds several protocols, what tells this trial's from the others."""
    differing = sweeps.protocol(trial)
    differing.pop("trusted_rows", None)  # The tables show it beside the defence.
    words = ", ".join(f"{key} {value}" for key, value in differing.items())
    return f" ({words})" if words else ""
