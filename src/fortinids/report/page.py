"""The report's page: one self-contained HTML file with the verdict, figures and tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from fortinids.flows.dialects import DIALECTS
from fortinids.flows.facts import facts
from fortinids.model.explaining import NO_REASON
from fortinids.report.cases import Cases
from fortinids.report.intervals import INTERVAL_NOTE
from fortinids.report.observed import daily, timeline
from fortinids.report.plots import map_of_flows
from fortinids.report.proofs import family_table
from fortinids.report.sections import files_of, sections
from fortinids.report.tables import Table
from fortinids.report.templating import environment
from fortinids.report.verdict import HARMLESS, verdict
from fortinids.report.your_model import comparison
from fortinids.studies.spec import Spec
from fortinids.training import Protocol


@dataclass(frozen=True)
class Report:
    page: str
    verdict: dict[str, Any]
    files: dict[str, bytes]
    """The tables and plots as files of their own, by path."""


def build_report(
    results: pl.DataFrame, about: Mapping[str, Any], spec: Spec, spec_text: str | None
) -> Report:
    """Build the report of a study or an audit.

    Args:
        results: The results table.
        about: The data and the run, as `summary.json` describes them.
        spec: The study's specification.
        spec_text: Its text as the user wrote it, if it came from a file.

    Returns:
        The page, its verdict, and its tables and plots as files.
    """
    cases = Cases.of(results)
    moves = "with moves" if results["evasion"].str.starts_with("moves").any() else "without moves"
    applies = None, moves, "with hosts"
    notes = {e.title: e.note for e in spec.experiment if e.note and e.only in applies}
    shown = list(sections(cases, notes, about))
    protocols = map(Protocol.model_validate_json, results["protocol"].unique(maintain_order=True))
    outcome = verdict(cases, about)
    found = about.get("incidents") or {}
    picture = map_of_flows(about["map"]) if "map" in about else None
    files = files_of(shown) | ({"figures/map.svg": picture.svg} if picture else {})
    page = (
        environment()
        .get_template("report.html")
        .render(
            **about,
            note=spec.note,
            spec_text=spec_text
            or spec.model_dump_json(indent=1, exclude_defaults=True, fallback=str),
            dialect=DIALECTS[about["data"]["dialect"]].title,
            verdict=outcome,
            view=timeline(found) if found.get("listed") else None,
            daily=daily,
            no_reason=NO_REASON,
            harmless=HARMLESS,
            interval_note=INTERVAL_NOTE,
            attacker=spec.protocol.attacker if moves == "with moves" else None,
            split=spec.protocol.split,
            facts=facts,
            tables=_opening_tables(about),
            sections=shown,
            picture=picture,
            trials=results["trial"].n_unique(),
            weaknesses=list(
                dict.fromkeys(w for protocol in protocols for w in protocol.weaknesses())
            ),
        )
    )
    return Report(page, outcome, files)


def _opening_tables(about: Mapping[str, Any]) -> dict[str, Table]:
    """An audit's tables on the model to ship, and on the user's own."""
    tables = {}
    if (model := about.get("recommended")) and len(model["families"]) > 1:
        tables["families"] = family_table({"": model})
    if theirs := about.get("your_model"):
        tables["beside"] = comparison(theirs)
        tables["families_beside"] = family_table({"Yours,": theirs, "Ours,": theirs["ours"]})
    return tables
