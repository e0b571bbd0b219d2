"""Whether the recommended model has a defence that an experiment tried."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from fortinids.defences import DEFENCES
from fortinids.detectors import DETECTORS
from fortinids.internal.text import counted
from fortinids.report.cases import Cases
from fortinids.studies.spec import NONE


class Shipping(NamedTuple):
    is_shipped: bool
    words: str


def shipping(defence: str, trusted_rows: int, about: Mapping[str, Any]) -> Shipping:
    """How a defence stands to the recommended model.

    Args:
        defence: Its steps, as the results name them.
        trusted_rows: How many verified rows the experiment gave it to work with.
        about: The audit's summary.
    """
    model, given = about["recommended"], about["trusted"]
    if "hold-back" in _names(defence):
        return Shipping(False, "It is for retraining: train with the model in use as --previous.")
    if lacking := _names(defence) - _names(model["defence"]):
        (detector,) = _names(model["detector"])
        is_classifier = DETECTORS.find(detector).needs_labels
        if any(DEFENCES.find(name).needs_labels != is_classifier for name in lacking):
            kind = "a classifier" if is_classifier else "an anomaly detector"
            return Shipping(False, f"The model to ship is {kind}, and does not have this defence.")
        how = " It needs verified flows, given as --trusted." if trusted_rows and not given else ""
        return Shipping(False, f"The model to ship does not have this defence.{how}")
    if trusted_rows and not given:
        return Shipping(
            False,
            "It had verified flows to work with, and the model to ship had none. Give some as "
            "--trusted.",
        )
    if given < trusted_rows:
        fewer = f"with {counted(given, 'verified flow')} where this test had {trusted_rows:,}"
        return Shipping(True, f"The model to ship has this defence, {fewer}.")
    return Shipping(True, "The model to ship has this defence.")


def unshipped(cases: Cases, about: Mapping[str, Any]) -> list[str]:
    """A caution for each defence in an experiment's tables that the recommended model lacks."""
    if "recommended" not in about:
        return []
    cautions = {}
    for case in cases.where(control=NONE):
        if case["defence"] != NONE:
            trusted_rows = case["trusted_rows"] if case["poison"] != NONE else 0
            if not (shipped := shipping(case["defence"], trusted_rows, about)).is_shipped:
                cautions[case["defence_title"]] = shipped.words
    return [f"{title} is tried here. {words}" for title, words in cautions.items()]


def _names(chain: str) -> set[str]:
    """The names in "a + b(option=1)", without their options."""
    return {re.split(r"[ (]", step)[0] for step in chain.split(" + ")}
