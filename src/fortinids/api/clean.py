"""Finding the poisoned rows of a file."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Unpack

import numpy as np
import polars as pl
from pydantic import Field

from fortinids.defences import DEFENCES, Sanitiser, Verdict, default_defences
from fortinids.detectors import DEFAULT_ANOMALY_DETECTOR, DEFAULT_CLASSIFIER
from fortinids.detectors.context import Context
from fortinids.errors import InputError
from fortinids.features.rows import Rows
from fortinids.flows import (
    BENIGN,
    NUMBER_OF_ROW,
    UNREADABLE_LINE,
    Flows,
    Reading,
    Sources,
    is_piped,
    originals,
)
from fortinids.flows.overwriting import check_output
from fortinids.internal.display import Displayed
from fortinids.internal.registry import Choice
from fortinids.internal.settings import Seed, checked
from fortinids.io.outputs import PathLike, write_all
from fortinids.io.writing import as_bytes, check_holds, format_of
from fortinids.training import Recipe, Split, defender_of
from fortinids.training.inputs import read_with_verdicts, warn_if_most_is_rejected
from fortinids.training.splitting import MIN_ROWS_TO_TRAIN, check_classes
from fortinids.training.verdicts.asking import review_table

MAX_ROWS = 5_000_000
SCORE, REASON = "fortinids_score", "fortinids_reason"


@dataclass(frozen=True, repr=False)
class Cleaning(Displayed):
    """What `clean` did: how many rows it kept and removed, and why."""

    kept: int
    removed: int
    reasons: dict[str, int]
    contamination: float | None
    """The estimated share of attacks in unlabelled traffic, where the defence can tell."""
    contamination_range: tuple[float, float] | None
    """A range that should hold the true share."""
    defence: str | None
    files: dict[str, str]
    """Where the `kept` and `removed` rows are, and those for `review`."""


def clean(
    flows: Sources,
    output: PathLike,
    *,
    trusted: Sources | None = None,
    unlabelled: bool = False,
    defence: str | None = None,
    review: int | None = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> Cleaning:
    """Write the rows that seem sound to `output`, and the others beside it, with score and reason.

    Both files have the input's own columns and values, and together they hold all its records.

    Args:
        flows: Files, folders, globs or data frames, all of one format.
        output: A .csv, .parquet or .jsonl file. The others go to NAME.removed.EXT.
        trusted: A review, or a random sample of flows that a person has verified. If `flows` have
            no labels and it has no column for them, all of it is benign.
        unlabelled: Take all flows for normal traffic, even if they have labels.
        defence: A sanitiser's name, if not the best that the inputs allow.
        review: Also write this many rows to NAME.review.EXT, to be checked and given as `trusted`.
            Up to 100 each stand for a group of flows. More are mostly a random sample.
        seed: The same seed gives the same result.
        reading: See `Reading`.

    Returns:
        The counts of kept and removed rows, the reasons, and the paths of the files.

    Example:
        >>> import fortinids
        >>> found = fortinids.clean(fortinids.simulate(500), "sound.csv", review=20)
        >>> found.kept, found.files["review"]
        (500, 'sound.review.csv')
    """
    context = Context(checked("seed", seed, Seed))
    written = format_of(output)
    review = checked("review", review, Annotated[int, Field(ge=10, le=10_000)] | None)
    files = _files(Path(output), bool(review), flows, trusted)
    most = reading["max_rows"] = reading.get("max_rows") or MAX_ROWS
    found, said = read_with_verdicts(
        flows, trusted, None, "ignored" if unlabelled else "if any", seed, reading
    )
    verified = said.flows
    if found.account.sampled:
        raise InputError(
            f"{found.account.source} has over {most:,} rows. Divide it, or raise --max-rows."
        )
    has_sample = verified is not None and not verified.is_picked.all()
    best = default_defences(labelled=found.is_labelled, trusted=has_sample, moves=False)
    name = None if defence == "none" else defence or (best[0].name if best else None)
    if name is None and not review and not defence:
        raise InputError(
            f"{found.account.source} has no labels, and attacks in it cannot be told from rare "
            "traffic without a verified sample of it, which alerts and incidents are not. Pick "
            "one with --review 50, check it, and give it as --trusted. Or drop the strangest "
            "flows with --defence trimming."
        )

    records = originals(flows)
    check_holds(written, records, output)
    rows, verdict = _sanitise(found, verified, name, context)
    records = _with_verdicts(records, found, verdict)
    is_kept = records[REASON].is_null()
    tables = {
        "kept": records.filter(is_kept).drop(SCORE, REASON, UNREADABLE_LINE, strict=False),
        "removed": records.filter(~is_kept),
    }
    if review:
        own = records.drop(SCORE, REASON, UNREADABLE_LINE, strict=False)
        rng = context.rng("review")
        tables["review"] = review_table(own, found, rows, verdict.doubt, review, rng)
    write_all(
        {
            files[part]: as_bytes(table.drop(NUMBER_OF_ROW), written, for_people=part == "review")
            for part, table in tables.items()
        }
    )
    reasons = dict(Counter(tables["removed"][REASON]).most_common())
    paths = {part: str(path) for part, path in files.items()}
    estimate = said.inferred if said.inferred and not found.is_labelled else verdict
    return Cleaning(
        tables["kept"].height,
        tables["removed"].height,
        reasons,
        estimate.contamination,
        estimate.contamination_range,
        name,
        paths,
    )


def _files(output: Path, review: bool, flows: Sources, trusted: Sources | None) -> dict[str, Path]:
    parts = ["removed", *["review"] * review]
    files = {"kept": output} | {
        part: output.with_suffix(f".{part}{output.suffix}") for part in parts
    }
    if is_piped(flows):
        raise InputError(
            "clean reads its input twice, so it cannot take standard input. Give a file."
        )
    for path in files.values():
        check_output(path, flows, trusted)
    if review and files["review"].exists():
        raise InputError(f"{files['review']} exists, and may hold someone's checks. Move it first.")
    return files


def _sanitise(
    flows: Flows, trusted: Flows | None, name: str | None, context: Context
) -> tuple[Rows, Verdict]:
    """The encoded flows, followed by the trusted ones, and a sanitiser's verdict on each."""
    source, labelled = flows.account.source, flows.is_labelled
    if labelled:
        check_classes(source, flows.is_attack, MIN_ROWS_TO_TRAIN)
    detector = Choice(name=DEFAULT_CLASSIFIER if labelled else DEFAULT_ANOMALY_DETECTOR)
    defender = defender_of(
        Split.of(flows.called(BENIGN), trusted), Recipe(detector=detector), context
    )
    if name is None:
        return defender.rows, Verdict.of(np.zeros(len(defender.rows)), {})
    sanitiser = DEFENCES.build(DEFENCES.choose(name))
    if not isinstance(sanitiser, Sanitiser):
        raise InputError(f"{name} removes no rows. Use it with `fortinids train`.")
    if sanitiser.needs_labels != labelled:
        kind = "labelled" if sanitiser.needs_labels else "unlabelled"
        remedy = "Add --unlabelled" if labelled else "Give labelled flows"
        raise InputError(f"{name} is for {kind} flows. {remedy}, or leave out --defence.")
    verdict = sanitiser.verdict(defender.rows, defender)
    if trusted and trusted.review_marks.has_nulls():  # Our own reviews are known to be fair.
        warn_if_most_is_rejected(source, verdict.reasons.head(len(flows)).is_not_null().to_numpy())
    return defender.rows, verdict


def _with_verdicts(records: pl.DataFrame, flows: Flows, verdict: Verdict) -> pl.DataFrame:
    """Every record with a score, and a reason if it is to go. One that was skipped goes too."""
    verdicts = pl.DataFrame(
        {SCORE: verdict.doubt[: len(flows)], REASON: verdict.reasons.head(len(flows))}
    )
    skipped = (
        numbers.to_frame().with_columns(pl.lit(f"was not read: {why}").alias(REASON))
        for why, numbers in flows.account.skipped_records or ()
    )
    verdicts = pl.concat(
        [verdicts.hstack([flows.identity[NUMBER_OF_ROW]]), *skipped], how="diagonal"
    )
    joined = records.drop(SCORE, REASON, strict=False).join(
        verdicts, NUMBER_OF_ROW, "left", maintain_order="left"
    )
    unlabelled = pl.when(pl.col(SCORE).is_null()).then(pl.lit("has no label"))
    return joined.with_columns(pl.coalesce(REASON, unlabelled))
