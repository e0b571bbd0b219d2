from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import fortinids
from fortinids.cli import DONE, GATE_FAILED
from fortinids.cli.options import USUAL_LABELS, USUAL_MODEL, Files, Json, Labels, ModelOptions, Seed
from fortinids.cli.terminal import say, say_json, say_requirements, say_table
from fortinids.internal.text import percent

if TYPE_CHECKING:
    from fortinids.serving.comparing import Change

_SHOWN_OF_A_KIND = 8

Require = Annotated[
    list[str] | None,
    Parameter(
        help="A condition on the new model, such as 'lost=0' or 'fpr_rise<=0.1%'. If one fails, "
        "the exit status is 1. Repeat for several."
    ),
]


def compare(
    old: Annotated[Path, Parameter(help="The model in use.")],
    new: Annotated[Path, Parameter(help="The model that is to replace it.")],
    files: Files,
    /,
    *,
    require: Require = None,
    unlabelled: Annotated[bool, Parameter(help="Take no notice of labels.")] = False,
    seed: Seed = 0,
    as_json: Json = False,
    labels: Labels = USUAL_LABELS,
    own: ModelOptions = USUAL_MODEL,
) -> int:
    from fortinids.api.compare import described

    before, after = (own.applied(it) if is_meant else it for it, is_meant in described(old, new))
    found = fortinids.compare(
        before,
        after,
        files,
        require=require or (),
        unlabelled=unlabelled,
        seed=seed,
        **vars(labels),
    )
    status = DONE if found.passed else GATE_FAILED
    if as_json:
        say_json(found)
        return status
    both = found.old, found.new
    totals = [
        ("Alerts", *(f"{model.alerts:,}" for model in both)),
        ("Alerts of this model alone", *(f"{model.own_alerts:,}" for model in both)),
    ]
    if found.new.recall is not None:
        totals.append(("Attacks caught (recall)", *(percent(model.recall) for model in both)))
    if found.new.fpr is not None:
        totals.append(("False alarms (FPR)", *(percent(model.fpr) for model in both)))
    say_table([f"{found.rows:,} flows", "Old", "New"], totals)
    _show("Lost", found.lost)
    _show("Gained", found.gained)
    if found.false_alarms_ended:
        _show("False alarms that end", found.false_alarms_ended)
    if found.false_alarms_begun:
        _show("False alarms that begin", found.false_alarms_begun)
    if found.lost and found.new.recall is None:
        say("\nWithout labels, what is lost may be an attack or a false alarm. Look at it first.")
    say_requirements(found.requirements)
    return status


def _show(heading: str, changes: Sequence["Change"]) -> None:
    say(f"\n{heading}{'' if changes else ': no host, pattern or family.'}", "bold")
    rows: list[list[str]] = []
    for kind in dict.fromkeys(change.kind for change in changes):
        some = [change for change in changes if change.kind == kind]
        for change in some[:_SHOWN_OF_A_KIND]:
            counts = change.flows, change.old_alerts, change.new_alerts
            rows.append([kind, _named(change), *(f"{count:,}" for count in counts)])
        if more := some[_SHOWN_OF_A_KIND:]:
            rows.append([kind, f"and {len(more):,} more, which --json lists"])
    if rows:
        say_table(["", "", "Flows", "Old alerts", "New alerts"], rows, texts=2)


def _named(change: "Change") -> str:
    """The name, with whatever more the changed alerts have in common."""
    shared = {"from": change.source, "to": change.destination, "port": change.port}
    said = change.name.split()
    more = [f"{word} {it}" for word, it in shared.items() if it is not None and str(it) not in said]
    return f"{change.name} ({' '.join(more)})" if more else change.name
