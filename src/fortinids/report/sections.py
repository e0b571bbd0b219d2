"""The sections of the report: one for each experiment, and for each dataset that it ran on."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fortinids.internal.text import counted
from fortinids.report import contamination, proofs, robustness
from fortinids.report.cases import Cases, grouped
from fortinids.report.comparisons import comparisons
from fortinids.report.confusion import confusion_plots, confusion_tables
from fortinids.report.datasets import cross_dataset_plots, dataset_table
from fortinids.report.details import details
from fortinids.report.drawing import Plot
from fortinids.report.plots import round_plots, training_curves
from fortinids.report.shipping import unshipped
from fortinids.report.sweeps import Sweep, sweep_plots
from fortinids.report.tables import Table
from fortinids.report.unseen_families import left_out_plots, left_out_table
from fortinids.studies.beside import BESIDE
from fortinids.studies.recommend import RECOMMENDED
from fortinids.studies.spec import NONE
from fortinids.studies.sweeps import PROTOCOL


@dataclass(frozen=True)
class Section:
    """What the page shows under one heading, in this order."""

    title: str
    note: str = ""
    is_what_if: bool = False
    sizes: Mapping[str, int] | None = None
    cautions: Sequence[str] = ()
    plots: Sequence[Plot] = ()
    """If there are any, they tell the story, and the `comparisons` are folded away."""
    budget_plots: Sequence[Plot] = ()
    assumptions: Sequence[str] = ()
    """What its proved figures take for granted."""
    tricks: Mapping[str, list[str]] | None = None
    tables: Sequence[Table] = ()
    comparisons: Sequence[Table] = ()
    details: Sequence[Table] = ()
    further_plots: Sequence[Plot] = ()


def sections(cases: Cases, notes: Mapping[str, str], about: Mapping[str, Any]) -> Iterator[Section]:
    """Each experiment's section. With several datasets, an overview and then a section for each.

    `notes` are by the experiments' titles, and `about` is the summary.
    """
    for title, experiment in grouped(cases, lambda case: case["experiment"]).items():
        note = notes.get(title, "")
        by_datasets = grouped(experiment, lambda case: case.datasets)
        if len(by_datasets) > 1:
            whole = Cases(experiment)
            plots = list(cross_dataset_plots(whole))
            yield Section(title, note, plots=plots, tables=[dataset_table(whole)])
            note = ""
        for datasets, some in by_datasets.items():
            yield _section(f"{title}, {datasets}" if datasets else title, note, Cases(some), about)


def _section(title: str, note: str, every: Cases, about: Mapping[str, Any]) -> Section:
    cases = every.with_all_families()
    first = max(cases, key=lambda case: not case["fitted"])
    is_attacked = any(case["poison"] != NONE or case["evasion"] != NONE for case in cases)
    return Section(
        title,
        note,
        is_what_if=is_attacked and title not in (RECOMMENDED, BESIDE),
        sizes={n: first[f"{n}_rows"] for n in ("training", "trusted", "validation", "test")},
        cautions=[
            *_failures(every),
            *_unmeasured(every),
            *contamination.cautions(cases),
            *unshipped(cases, about),
        ],
        plots=[*_option_plots(cases), *left_out_plots(every), *confusion_plots(cases)],
        budget_plots=[*robustness.budget_plots(cases), *proofs.proof_plots(cases)],
        assumptions=proofs.assumptions(cases),
        tricks=robustness.tricks(cases),
        tables=list(left_out_table(every)),
        comparisons=list(comparisons(list(cases))),
        details=[*contamination.tables(cases), *confusion_tables(cases), *details(cases)],
        further_plots=list(training_curves(cases)),
    )


def _option_plots(cases: Cases) -> list[Plot]:
    """Three sweeps have figures of their own, and every other gets the general one."""
    own: dict[Sweep, list[Plot]] = {
        ("defence", "rounds"): list(round_plots(cases)),
        ("poison", "rate"): list(contamination.plots(cases)),
        (PROTOCOL, "trusted_rows"): list(robustness.trusted_plots(cases)),
    }
    drawn = [sweep for sweep, plots in own.items() if plots]
    return [*(plot for plots in own.values() for plot in plots), *sweep_plots(cases, drawn)]


def _failures(cases: Cases) -> Iterator[str]:
    rows = (row for case in cases for row in case.rows if row["error"])
    reasons = {row["trial"]: f"{row['detector_title']}: {row['error']}" for row in rows}
    for why, count in Counter(reasons.values()).items():
        yield f"{counted(count, 'trial')} failed, and the means do without. {why}"


def _unmeasured(cases: Cases) -> Iterator[str]:
    """What a fitted model would have to be trained afresh for, unless it also is."""
    refitted = {case["detector"].removesuffix(" refitted") for case in cases if not case["fitted"]}
    skipped = (c for c in cases if c["fitted"] and not c["measured"] and not c["error"])
    for name, some in grouped(skipped, lambda case: case["detector"]).items():
        what = "Poisoning" if any(c["poison"] != NONE for c in some) else "Leaving a family out"
        if name not in refitted:
            yield f"{what} is not measured for {name}: it was not refitted, and is used as it is."


def files_of(shown: Sequence[Section]) -> dict[str, bytes]:
    """The sections' tables and plots as files of their own, by path."""
    files = {}
    for number, section in enumerate(shown, 1):
        prefix = f"{number}-{_slug(section.title)}"
        for table in (*section.tables, *section.details):
            files[f"tables/{prefix}-{_slug(table.title)}.csv"] = table.to_csv().encode()
            files[f"tables/{prefix}-{_slug(table.title)}.tex"] = table.to_latex().encode()
        for plot in (*section.plots, *section.budget_plots, *section.further_plots):
            files[f"figures/{prefix}-{_slug(plot.title)}.svg"] = plot.svg
    return files


def _slug(title: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", title.lower()))[:40]
