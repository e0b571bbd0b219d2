"""An experiment's results on several datasets, and from one dataset to another."""

from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean

import numpy as np
from matplotlib.axes import Axes

from fortinids.internal.text import in_sentence, percent
from fortinids.report.cases import Case, Cases, grouped
from fortinids.report.drawing import Palette, Plot, heat_map, plot
from fortinids.report.tables import Column, Table
from fortinids.studies.spec import NONE

_MEASURES = {"recall": "Attacks caught", "fpr": "False alarms", "f1": "F1", "auroc": "AUROC"}
_MOST_MATRICES = 6


def dataset_table(cases: Cases) -> Table:
    """Each model's main measures on each dataset that it was tested on."""
    rows = [
        (model, case["dataset"], case["test_dataset"], *map(case.estimate, _MEASURES))
        for model, some in _by_model(cases).items()
        for case in some
    ]
    names = (Column(heading, "text") for heading in ("Model", "Trained on", "Tested on"))
    note = "AUROC needs no threshold: near 50%, no threshold would help."
    return Table("By dataset", (*names, *map(Column, _MEASURES.values())), rows, note)


def cross_dataset_plots(cases: Cases) -> Iterator[Plot]:
    """For each model that was tested on another dataset, matrices of recall and false alarms."""
    panels = [
        (f"{model}: {_MEASURES[measure].lower()} (%)", partial(_matrix, some, measure))
        for model, some in list(_crossing(cases).items())[:_MOST_MATRICES]
        for measure in ("recall", "fpr")
    ]
    if panels:
        note = "Where the two datasets are the same, the test flows are a part that was set aside."
        height = 0.6 + 0.12 * len({case["dataset"] for case in cases})
        yield plot("From one dataset to another", note, panels, per_row=2, height=height)


def dataset_findings(cases: Cases) -> Iterator[str]:
    """For the verdict, a sentence on each detector that met no attack on itself."""
    plain = cases.where(poison=NONE, evasion=NONE)
    for experiment in grouped(plain, lambda case: case["experiment"]).values():
        yield from _findings(Cases(experiment))


def _findings(cases: Cases) -> Iterator[str]:
    leaves_out = any(case["left_out_family"] for case in cases)  # That has its own sentences.
    for model, some in _by_model(cases).items():
        own = [case for case in some if case["dataset"] == case["test_dataset"]]
        if others := [case for case in some if case not in own]:
            at_home = (
                f", against {_rates(own)} on the dataset that it was trained on" if own else ""
            )
            if len(others) == 1:
                (other,) = others
                yield (
                    f"Trained on {other['dataset']} and tested on {other['test_dataset']}, "
                    f"{in_sentence(model)} catches {_rates(others)}{at_home}."
                )
            else:
                yield (
                    f"On another dataset, {in_sentence(model)} catches {_rates(others)}{at_home}. "
                    f"That is the mean of {len(others)} pairs{_worst(others)}."
                )
        elif len(own) > 1 and not leaves_out:
            yield f"{model} catches {_rates(own)}, as a mean of {len(own)} datasets{_worst(own)}."


def _rates(cases: Sequence[Case]) -> str:
    recall, fpr = (fmean(case.mean(name) or 0 for case in cases) for name in ("recall", "fpr"))
    return f"{percent(recall)} of attacks with {percent(fpr)} false alarms"


def _worst(cases: Sequence[Case]) -> str:
    worst = min(cases, key=lambda case: case.mean("recall") or 0)
    return f"; the lowest recall is {percent(worst.mean('recall'))}, {worst.datasets}"


def _by_model(cases: Cases) -> dict[str, list[Case]]:
    real = (c for c in cases if c.finished and not c.is_control and not c.is_random_baseline)
    return grouped((c for c in real if not c["left_out_family"]), lambda case: case.model)


def _crossing(cases: Cases) -> dict[str, list[Case]]:
    return {
        model: some
        for model, some in _by_model(cases).items()
        if any(case["dataset"] != case["test_dataset"] for case in some)
    }


def _matrix(cases: Sequence[Case], measure: str, axes: Axes, palette: Palette) -> None:
    trained = list(dict.fromkeys(case["dataset"] for case in cases))
    tested = list(dict.fromkeys([*trained, *(case["test_dataset"] for case in cases)]))
    rates = np.full((len(trained), len(tested)), np.nan)
    for case in cases:
        rates[trained.index(case["dataset"]), tested.index(case["test_dataset"])] = case.mean(
            measure
        )
    heat_map(axes, rates, trained, tested, is_wanted=measure == "recall")
    axes.set(xlabel="Tested on", ylabel="Trained on")
