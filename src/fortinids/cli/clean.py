from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import fortinids
from fortinids.cli.options import USUAL_READING, Files, Json, Reading, Seed, Trusted, Unlabelled
from fortinids.cli.terminal import say, say_contamination, say_json, say_table
from fortinids.internal.text import counted

Output = Annotated[
    Path, Parameter(alias="-o", help="A .csv, .parquet or .jsonl file for the kept rows.")
]
Defence = Annotated[
    str | None, Parameter(help="A sanitiser. Default: the best that the inputs allow.")
]
Review = Annotated[
    int | None,
    Parameter(
        help="Also pick this many rows for a person to check. Try 50: each stands for a group."
    ),
]


def clean(
    files: Files,
    /,
    *,
    output: Output,
    trusted: Trusted = None,
    unlabelled: Unlabelled = False,
    defence: Defence = None,
    review: Review = None,
    seed: Seed = 0,
    as_json: Json = False,
    reading: Reading = USUAL_READING,
) -> None:
    result = fortinids.clean(
        files,
        output,
        trusted=trusted,
        unlabelled=unlabelled,
        defence=defence,
        review=review,
        seed=seed,
        **vars(reading),
    )
    if as_json:
        say_json(result)
        return
    say(f"Kept {counted(result.kept, 'row')}, and removed {result.removed:,}.", "bold")
    if result.reasons:
        say_table(
            ["Removed because it...", "Rows"],
            [(why, f"{n:,}") for why, n in result.reasons.items()],
        )
    say_contamination(result.contamination_range)
    if result.defence is None:
        say("Without labels or --trusted, `clean` has nothing to judge the flows by.")
    if trusted is None and result.defence == "label-repair":
        say("Without --trusted, labels that were flipped in whole regions cannot be seen.")
    for part, path in result.files.items():
        say(f"{part.capitalize()}: {path}", wrap=False)
    if review:
        say(
            "In the review file, write 'benign' or an attack's name as the label of each row that "
            "you check. A blank means not reviewed. Then give the file as --trusted."
        )
