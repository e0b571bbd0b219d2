"""What the commands `study`, `audit` and `demo` share: an option, and printing the summary."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from cyclopts import Parameter

from fortinids import Study
from fortinids.cli.terminal import say, say_json, say_requirements

_STAGED = "These attacks were staged, not found."
_SHOWN_INCIDENTS = 5

Test = Annotated[
    list[str] | None,
    Parameter(consume_multiple=True, help="Flows to test on, in place of some that are set aside."),
]


def show(outcome: Study, as_json: bool) -> None:
    if as_json:
        say_json(outcome.summary)
        return
    summary, verdict = outcome.summary, outcome.summary["verdict"]
    if summary["simulated"]:
        say("The traffic is simulated.\n")
    if verdict["observed"]:
        _show_incidents(verdict["observed"], summary["incidents"].get("listed", []))
    if verdict["hiding"]:
        say(f"What if an attacker hid a campaign? {_STAGED}", "bold")
        for cost in verdict["hiding"]:
            say(f"- {cost['threat']}{' (simulated)' * cost['simulated']}. {cost['outcome']}")
        say()
    if verdict["findings"]:
        say(f"What if the detector were attacked? {_STAGED}", "bold")
    say(verdict["headline"], "" if verdict["findings"] else "bold")
    for sentence in verdict["generalisation"]:
        if sentence != verdict["headline"]:
            say(sentence)
    if summary["attacks"] == "simulated":
        say("The attacks are simulated.")
    if test := summary.get("test"):
        say(f"Of the {test['rows']:,} test flows, {test['in_training']:,} also occur in training.")
    for finding in verdict["findings"]:
        say(f"- {finding['threat']}. {finding['damage']} {finding['remedy']}")
    if verdict["advice"]:
        say("\nWhat to ship", "bold")
        say(verdict["advice"])
    say_requirements(summary.get("requirements", ()))
    say(f"\nReport: {outcome.report}", wrap=False)


def _show_incidents(words: Mapping[str, str], listed: Sequence[Mapping[str, Any]]) -> None:
    say(words["headline"], "bold")
    say(words["rate"])
    for incident in listed[:_SHOWN_INCIDENTS]:
        source = f" from {incident['source']}" if incident["source"] else ""
        false = " (false by the labels)" if incident["is_false"] else ""
        say(f"{incident['rank']}. {incident['kind']}{source}{false}: {incident['reasons'][0]}")
    if words["method"]:
        say(words["method"], "dim")
    say()
