from collections import defaultdict
from typing import Annotated, Any

from cyclopts import Parameter

import fortinids
from fortinids.cli.options import USUAL_READING, Files, Json, Reading, Seed
from fortinids.cli.terminal import say, say_json, say_table
from fortinids.flows.facts import facts


def inspect(
    files: Files,
    /,
    *,
    owners: Annotated[
        bool, Parameter(help="Say which columns an attacker can change, and why.")
    ] = False,
    seed: Seed = 0,
    as_json: Json = False,
    reading: Reading = USUAL_READING,
) -> None:
    found = fortinids.inspect(files, owners=owners, seed=seed, **vars(reading))
    if as_json:
        say_json(found)
        return
    say(", ".join(found["files"][:3]) + (", ..." if found["files"][3:] else ""), "bold")
    if owners:
        _say_owners(found["owners"])
        return
    if "model" in found:
        from fortinids.model.description import model_facts  # Flows do not need its imports.

        headings = model_facts(found)
    else:
        headings = facts(found)
    say_table([], [(name, "\n".join(lines)) for name, lines in headings.items()], texts=2)


def _say_owners(owners: dict[str, dict[str, Any]]) -> None:
    from fortinids.attacks.moves import Owner

    alike = defaultdict(list)
    for name, owned in owners.items():
        alike[owned["owner"], owned["reason"]].append(name)
    groups = sorted(alike, key=lambda group: list(Owner).index(group[0]))
    rows = [(", ".join(alike[group]), *group) for group in groups]
    say_table(["Columns", "Owner", "Why"], rows, texts=3)
