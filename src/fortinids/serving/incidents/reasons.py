"""Findings in plain words, with the baseline beside them."""

from collections.abc import Iterable, Mapping
from typing import Any

from fortinids.internal.text import counted, duration
from fortinids.model.baseline import OTHER_SERVICES
from fortinids.serving.incidents.measures import MEASURES
from fortinids.serving.incidents.records import SECOND


def reasons(findings: Iterable[Mapping[str, Any]]) -> list[str]:
    """For each finding, what it measured and the most that the baseline saw."""
    sentences: dict[str, str] = {}
    for finding in findings:
        sentences.setdefault(_seen(finding), _before(finding))
    return [f"{seen}; {before}" for seen, before in sentences.items()]


def _size(count: float) -> str:
    for unit, length in (("TB", 1e12), ("GB", 1e9)):
        if count >= length:
            return f"{count / length:,.1f} {unit}"
    return f"{count / 1e6:.1f} MB"


def _seen(finding: Mapping[str, Any]) -> str:
    value, detail = finding["value"], finding["detail"]
    count, flows = f"{value:,.0f}", counted(finding["flows"], "flow")
    service, destination = finding["service_name"], finding["destination"] or "several hosts"
    target = f"{service} of {destination}"
    seconds = (finding["last_seen"] - finding["first_seen"]) / SECOND
    span = duration(seconds)
    burst = "within a minute" if seconds > 60 else f"in {span}"
    match finding["measure"]:
        case "flows_per_minute":
            return f"{count} flows to {target} in a minute, from {counted(int(detail), 'source')}"
        case "sources_per_minute":
            return f"{count} sources reached {destination} in a minute"
        case "ports":
            return f"{count} ports of {destination} probed in {span}"
        case "ports_per_minute":
            return f"{count} ports of {destination} probed {burst}"
        case "hosts":
            return f"{count} hosts probed on {service} in {span}"
        case "hosts_per_minute":
            return f"{count} hosts probed on {service} {burst}"
        case "logins":
            return f"{count} connections to the login service {target} in {span}"
        case "rhythm" | "unanswered_rhythm":
            return (
                f"{flows} to {target} in {span}, about every {duration(detail)}: "
                f"a beacon strength of {count}"
            )
        case "repeats":
            return f"{count} flows to {target} in {span}"
        case "seconds":
            return f"a connection to {target} lasted {duration(value)}"
        case "sent":
            return f"{_size(value)} sent to {target} in {span}"
        case "received":
            return f"{_size(value)} received from {target} in {span}"
        case _:
            return f"{detail:,.0f} of {flows} to {target} alerted, with a strength of {value:,.1f}"


def _before(finding: Mapping[str, Any]) -> str:
    measure, highest, usual = finding["measure"], finding["highest"], finding["usual"]
    service = finding["service_name"]
    where = "" if service == OTHER_SERVICES else f" on {service}"
    if highest is None:
        return f"nothing{where} reached {_amount(measure, usual)} in the baseline"
    # The sentence on a scan gives the time that it took, and not the minute that is compared.
    when = " in a minute" * (measure in ("ports_per_minute", "hosts_per_minute"))
    most = f"the baseline's highest{where} was {_amount(measure, highest)}{when}"
    if highest < finding["value"] or highest <= usual:
        return most
    return f"{most}, but the usual is at most {_amount(measure, usual)}"


def _amount(measure: str, value: float) -> str:
    if MEASURES[measure].kind == "transfer":
        return _size(value)
    if measure == "seconds":
        return duration(value)
    return f"{value:,.1f}" if measure == "alerts" else f"{value:,.0f}"
