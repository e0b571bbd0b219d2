"""A figure for each option that an experiment sweeps."""

import math
from collections.abc import Collection, Iterator, Sequence
from functools import partial

from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from fortinids.internal.text import printable
from fortinids.report.cases import Case, Cases, grouped
from fortinids.report.drawing import Palette, Plot, plot
from fortinids.studies.spec import NONE
from fortinids.studies.sweeps import PROTOCOL

Sweep = tuple[str, str]
"""A kind of part and its option, such as ("poison", "share")."""
Line = dict[str, Case]
"""The cases that differ only in the swept option, by its value."""

_PANELS = {"recall": "Attacks caught (%)", "fpr": "False alarms (%)", "f1": "F1 (%)"}
_PARTS = "detector", "poison", "defence", "evasion"
_MOST_LINES, _MOST_TICKS = 18, 8
_LOG_SCALE_SPAN = 30


def sweep_plots(cases: Cases, drawn: Collection[Sweep] = ()) -> Iterator[Plot]:
    """The figures of all sweeps but those that are already `drawn`."""
    real = [case for case in cases if case.finished and not case.is_control]
    sweeps = ((entry["part"], entry["option"]) for case in real for entry in case["swept"])
    for part, option in dict.fromkeys(sweeps):
        if (part, option) in drawn or not (lines := _lines(real, part, option)):
            continue
        shown = dict(list(lines.items())[:_MOST_LINES])
        is_proved = any(
            c.mean("proved_recall") is not None for line in shown.values() for c in line.values()
        )
        measures = _PANELS | {"proved_recall": "Proved caught (%)"} if is_proved else _PANELS
        panels = [(title, partial(_draw, shown, option, name)) for name, title in measures.items()]
        note = f"The first {_MOST_LINES} of {len(lines)} lines." if len(shown) < len(lines) else ""
        yield plot(f"Sweep of {option} in the {part}", note, panels, per_row=len(panels))


def _lines(cases: Sequence[Case], part: str, option: str) -> dict[str, Line]:
    """Each line of a figure, under a label that says what sets it apart from the others."""
    lines: dict[tuple[str, ...], Line] = {}
    for case in cases:
        for entry in case["swept"]:
            if (entry["part"], entry["option"]) == (part, option):
                facets = _facets(case) | {part: entry["others"]}
                lines.setdefault(tuple(facets.values()), {})[entry["value"]] = case
    lines = {facets: line for facets, line in lines.items() if len(line) > 1}
    varies = [len(set(values)) > 1 for values in zip(*lines, strict=True)]
    labelled = {}
    for words, line in lines.items():
        telling = [facet for facet, differs in zip(words, varies, strict=True) if differs]
        labelled["; ".join(filter(None, telling or words)) or "No attack"] = line
    return labelled


def _facets(case: Case) -> dict[str, str]:
    """Each part of a case in words, and its protocol if that varies."""
    facets = {part: case[f"{part}_title"] or "" for part in _PARTS}
    if case["evasion"] == NONE and case["poison"] == NONE:
        facets["evasion"] = "No attack"
    keys = grouped(case["swept"], lambda entry: entry["part"]).get(PROTOCOL, [])
    facets[PROTOCOL] = ", ".join(f"{key['option']} {key['value']}" for key in keys)
    # A detector's title ends with the same keys, but for the number of trusted rows.
    in_title = (f"{k['option']} {k['value']}" for k in keys if k["option"] != "trusted_rows")
    facets["detector"] = facets["detector"].removesuffix(f" ({', '.join(in_title)})")
    return facets


def _draw(lines: dict[str, Line], option: str, measure: str, axes: Axes, palette: Palette) -> None:
    values = list(dict.fromkeys(value for line in lines.values() for value in line))
    numbers = _as_numbers(values)
    places = numbers or {value: float(place) for place, value in enumerate(values)}
    for number, (label, line) in enumerate(lines.items()):
        beside = 0 if numbers else 0.6 * ((number + 0.5) / len(lines) - 0.5)
        points = {places[value] + beside: case.estimate(measure) for value, case in line.items()}
        (palette.line if numbers else palette.points)(axes, label, points)
    axes.set_xlabel(printable(option))
    if not numbers:
        labels = [printable(value)[:24] for value in values]
        axes.set_xticks(range(len(values)), labels, rotation=25, ha="right")
        axes.set_xlim(-0.5, len(values) - 0.5)
        return
    if 0 < _LOG_SCALE_SPAN * min(numbers.values()) <= max(numbers.values()):
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
    if len(numbers) <= _MOST_TICKS:
        axes.set_xticks(list(numbers.values()), [f"{number:,g}" for number in numbers.values()])


def _as_numbers(values: Sequence[str]) -> dict[str, float] | None:
    try:
        numbers = {value: float(value) for value in values}
    except ValueError:
        return None
    return numbers if all(map(math.isfinite, numbers.values())) else None
