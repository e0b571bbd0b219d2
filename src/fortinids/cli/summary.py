"""What the commands `study`, `audit` and `demo` share: options, and printing the summary."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from fortinids import Fitted, InputError, Study
from fortinids.cli.options import USUAL_MODEL, ModelOptions
from fortinids.cli.terminal import say, say_assumptions, say_json, say_requirements

_STAGED = "These attacks were staged, not found."
_SHOWN_INCIDENTS, _SHOWN_TRICKS = 5, 3

Test = Annotated[
    list[str] | None,
    Parameter(consume_multiple=True, help="Flows to test on, in place of some that are set aside."),
]
Model = Annotated[
    Path | None,
    Parameter(help="A fitted model's file, to test as it is beside our detectors. Needs --test."),
]
Refit = Annotated[bool, Parameter(help="Also train copies of a .fnids --model, to poison them.")]


def own_model(model: Path | None, options: ModelOptions) -> Fitted | None:
    """The model that --model gives, as the other options describe it."""
    if model is None and options != USUAL_MODEL:
        raise InputError(
            "The options for a model of your own describe the one that --model gives. Give one, "
            "or leave them out."
        )
    return None if model is None else options.applied(model)


def show(outcome: Study, as_json: bool) -> None:
    if as_json:
        say_json(outcome.summary)
        return
    summary, verdict = outcome.summary, outcome.summary["verdict"]
    if summary["simulated"]:
        say("The traffic is simulated.\n")
    if verdict["your_model"]:
        _show_your_model(verdict["your_model"], summary["your_model"]["tricks"])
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
    if (test := summary.get("test")) and not verdict["your_model"]:
        say(f"Of the {test['rows']:,} test flows, {test['in_training']:,} also occur in training.")
    for finding in verdict["findings"]:
        say(f"- {finding['threat']}. {finding['damage']} {finding['remedy']}")
    if verdict["advice"]:
        say("\nWhat to ship", "bold")
        say(" ".join([verdict["advice"], *verdict["proof"]]))
        described = summary["recommended"], summary.get("your_model", {})
        say_assumptions(next(filter(None, (m.get("assumptions") for m in described)), ()))
    whose = " by your model" if verdict["your_model"] else ""
    say_requirements(summary.get("requirements", ()), whose)
    say(f"\nReport: {outcome.report}", wrap=False)


def _show_your_model(words: Mapping[str, Any], tricks: Sequence[str]) -> None:
    say(words["headline"], "bold")
    for trick in tricks[:_SHOWN_TRICKS]:
        say(f"- {trick}")
    for sentence in filter(None, (words[key] for key in ("proof", "families", "gain", "overlap"))):
        say(sentence)
    for sentence in words["poisoning"]:
        say(f"Poisoning: {sentence}")
    say()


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
