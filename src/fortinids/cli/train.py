from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import polars as pl
from cyclopts import Parameter, Token

import fortinids
from fortinids.cli.options import (
    USUAL_READING,
    AttackerFile,
    Budget,
    Files,
    Json,
    Reading,
    Seed,
    Trusted,
    Unlabelled,
    key_values,
)
from fortinids.cli.progress import reading_progress
from fortinids.cli.terminal import say, say_contamination, say_json, say_table
from fortinids.defences import DEFENCES
from fortinids.detectors import DEFAULT_ANOMALY_DETECTOR, DEFAULT_CLASSIFIER, DETECTORS
from fortinids.detectors.trees.library import without_lightgbms_wrappers
from fortinids.errors import listing
from fortinids.internal.process import is_our_process
from fortinids.internal.text import counted, duration
from fortinids.io.model_files import is_onnx
from fortinids.model.baseline import DAY_SECONDS

_SHOWN_GROUPS = 5

Detector = Annotated[
    str | None,
    Parameter(
        help=f"One of {', '.join(DETECTORS)}. Default: {DEFAULT_CLASSIFIER} with labels, and "
        f"{DEFAULT_ANOMALY_DETECTOR} without."
    ),
]
Defences = Annotated[
    list[str] | None,
    Parameter(
        help=f"One of {', '.join(DEFENCES)}, or none. Repeat for several; sanitisers run first. "
        "Default: the best that the inputs allow."
    ),
]
Verdicts = Annotated[
    list[str] | None,
    Parameter(help="Incidents, alerts or held-back traffic, with a column `verdict` filled in."),
]
HeldBack = Annotated[
    Path | None, Parameter(help="A file for the conversations that are held back, to review.")
]
Previous = Annotated[
    Path | None, Parameter(help="The model in use. What it alerts on is held back, not learnt.")
]


def _share(_: object, tokens: Sequence[Token]) -> float:
    text = tokens[0].value.strip()
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise ValueError("Give a share, such as 0.01 or 1%.") from None


FalseAlarms = Annotated[
    float | None,
    Parameter(converter=_share, help="The share of benign flows that may alert: 0.01, or 1%."),
]
Settings = Annotated[
    list[str] | None,
    Parameter(
        name="--set",
        metavar="KEY=VALUE",
        help="An option of the detector (epochs=20) or of a defence (hardening.rounds=5).",
    ),
]


def train(
    files: Files,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o", help="The model file to write.")],
    detector: Detector = None,
    defence: Defences = None,
    unlabelled: Unlabelled = False,
    trusted: Trusted = None,
    verdicts: Verdicts = None,
    previous: Previous = None,
    held_back: HeldBack = None,
    false_alarms: FalseAlarms = None,
    settings: Settings = None,
    attacker: AttackerFile = None,
    budget: Budget = None,
    seed: Seed = 0,
    as_json: Json = False,
    reading: Reading = USUAL_READING,
) -> None:
    is_all_ours = is_our_process() and detector is None and defence in (None, ["none"])
    with (
        without_lightgbms_wrappers() if is_all_ours else nullcontext(),
        reading_progress("Reading flows", "Training"),
    ):
        model = fortinids.train(
            files,
            output,
            detector=detector,
            defences=defence,
            unlabelled=unlabelled,
            trusted=trusted,
            verdicts=verdicts,
            previous=previous,
            held_back=held_back,
            false_alarms=false_alarms,
            options=key_values("--set", settings),
            attacker=attacker,
            budget=key_values("--budget", budget),
            seed=seed,
            **vars(reading),
        )
    facts = model.training
    if as_json:
        say_json({"model": str(output), "threshold": model.threshold} | facts)
        return
    columns = counted(len(model.schema.numbers) + len(model.schema.categories), "column")
    say(f"Trained {facts['detector']} on {counted(facts['rows'], 'flow')} and {columns}.")
    if not model.detector.needs_labels:
        say("It takes those flows for normal traffic, and alerts on what is unlike them.")
    if ranked := model.encoder.ranked:
        say(f"Too wide for a column for each value, and so given as ranks: {listing(ranked)}.")
    if facts["defences"]:
        done = [f"dropped {counted(facts['dropped_rows'], 'row')}"]
        done += [
            f"{what} {n:,}" for what in ("relabelled", "added") if (n := facts[f"{what}_rows"])
        ]
        say(f"Defences: {', then '.join(facts['defences'])}. They {' and '.join(done)}.")
    if getattr(model.detector, "guards", ()):
        say("It has guards against disguises. `attack` shows how much of its recall is proved.")
    if verdicts or facts["judged_rows"]:
        changed = "change the label of" if model.detector.needs_labels else "mark as attacks"
        say(
            f"Your verdicts cover {counted(facts['judged_rows'], 'flow')}. They {changed} "
            f"{facts['overruled_rows']:,}."
        )
    say_contamination(facts.get("contamination_range"))
    if (
        not model.detector.needs_labels
        and model.baseline
        and not (defence or previous or trusted or facts["compared_senders"])
    ):
        say("There are too few hosts to compare, so one host's flood could be learnt as normal.")
    rate = facts["false_alarms"]
    expected = f", as about {100 * rate:.2g}% of benign flows will" if rate else ""
    say(f"A score above {model.threshold:.4g} raises an alert{expected}.")
    if (baseline := model.baseline) and not is_onnx(output):  # An export holds no baseline.
        covered = duration(baseline.days * DAY_SECONDS)
        say(f"For `incidents`, it learnt how hosts behave from {covered} of traffic.")
    if facts["held_back_rows"]:
        _say_held_back(model.held_back, held_back)
    say(f"Model: {output}", wrap=False)


def _say_held_back(table: pl.DataFrame, file: Path | None) -> None:
    def named(column: str, plural: str) -> pl.Expr:
        count, first = pl.col(column).n_unique(), pl.col(column).first().cast(pl.String)
        return pl.when(count > 1).then(pl.format(f"{{}} {plural}", count)).otherwise(first)

    flows = counted(int(table["flows"].sum()), "flow")
    say(
        f"\nHeld back {flows}. They were not learnt as normal, and will alert until cleared:",
        "bold",
    )
    groups = table.group_by("group", maintain_order=True).agg(
        named("source", "hosts"),
        named("destination", "hosts"),
        named("port", "ports"),
        pl.col("reason").first(),
        pl.col("flows").sum(),
    )
    rows = groups.drop("group").fill_null("").head(_SHOWN_GROUPS).rows()
    say_table(
        ["Source", "Destination", "Port", "Because", "Flows"],
        [(*texts, f"{count:,}") for *texts, count in rows],
        texts=4,
    )
    if groups.height > _SHOWN_GROUPS:
        say(f"And {counted(groups.height - _SHOWN_GROUPS, 'smaller group')}.")
    if not table["source"].count():
        listed = "Review them by group with `fortinids clean --review 50`"
    elif file:
        listed = f"Fill in the column 'verdict' of {file}"
    else:
        listed = "List them with --held-back held.csv, fill in its column 'verdict'"
    say(f"{listed}, and train again with that file as --verdicts.\n")
