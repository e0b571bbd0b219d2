"""What it would cost an attacker to keep a campaign from becoming an incident, in words."""

from collections.abc import Mapping, Sequence
from typing import Any

from fortinids.internal.text import counted


def hiding_costs(about: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A `threat` and its `outcome` for each known attack as recorded, and for each campaign."""
    if not (what_if := (about.get("incidents") or {}).get("what_if")):
        return []
    known = [
        _entry(
            f"Your {counted(attack['flows'], 'flow')} of {attack['family']}, as recorded",
            _as_recorded(attack),
            simulated=False,
        )
        for attack in what_if["known_attacks"]
    ]
    campaigns = [
        _entry(campaign["title"], _cost(campaign["steps"]), simulated=campaign["simulated"])
        for campaign in what_if["campaigns"]
    ]
    return known + campaigns


def _entry(threat: str, outcome: str, *, simulated: bool) -> dict[str, Any]:
    return {"hypothetical": True, "simulated": simulated, "threat": threat, "outcome": outcome}


def _cost(steps: Sequence[Mapping[str, Any]]) -> str:
    hidden = next((place for place, step in enumerate(steps) if not step["incident"]), None)
    if hidden == 0:
        return f"It would be no incident {steps[0]['words']}: hiding costs nothing."
    last = steps[:hidden][-1]
    caught = last["words"] + f", though as {last['kind']}" * (last["kind"] != steps[0]["kind"])
    if hidden is None:
        return f"It would be an incident at every step tried, even {caught}."
    return f"It would be an incident {caught}, but not {steps[hidden]['words']}."


def _as_recorded(attack: Mapping[str, Any]) -> str:
    alerting, quiet = attack["with_alerts"], attack["without_alerts"]
    alerts = f"{attack['alerts']:,} of the flows would alert the undefended detector"
    if not alerting["incident"]:
        return f"{alerts}, and they would make no incident."
    incident = f"{alerts}, and they would make an incident ({alerting['kind']}) at rank "
    if quiet["incident"]:
        return f"{incident}{alerting['rank']}. Disguising each flow would not be enough to hide it."
    return f"{incident}{alerting['rank']}. Disguising each flow would be enough to hide it."
