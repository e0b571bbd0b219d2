import fortinids
from fortinids.cli.options import USUAL_READING, Files, Json, Reading, Seed
from fortinids.cli.terminal import say, say_json, say_table
from fortinids.flows.facts import facts


def inspect(
    files: Files, /, *, seed: Seed = 0, as_json: Json = False, reading: Reading = USUAL_READING
) -> None:
    found = fortinids.inspect(files, seed=seed, **vars(reading))
    if as_json:
        say_json(found)
        return
    say(", ".join(found["files"][:3]) + (", ..." if found["files"][3:] else ""), "bold")
    if "model" in found:
        from fortinids.model.description import model_facts  # Flows do not need its imports.

        headings = model_facts(found)
    else:
        headings = facts(found)
    say_table([], [(name, "\n".join(lines)) for name, lines in headings.items()], texts=2)
