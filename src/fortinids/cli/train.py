from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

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
from fortinids.cli.terminal import say, say_json
from fortinids.defences import DEFENCES
from fortinids.detectors import DEFAULT_ANOMALY_DETECTOR, DEFAULT_CLASSIFIER, DETECTORS
from fortinids.internal.text import counted, duration, percent
from fortinids.model.baseline import DAY_SECONDS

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
Previous = Annotated[
    Path | None, Parameter(help="The model in use. What it alerts on is held back, not learnt.")
]
FalseAlarms = Annotated[
    float | None, Parameter(help="The share of benign flows that may raise an alert, such as 0.01.")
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
    previous: Previous = None,
    false_alarms: FalseAlarms = None,
    settings: Settings = None,
    attacker: AttackerFile = None,
    budget: Budget = None,
    seed: Seed = 0,
    as_json: Json = False,
    reading: Reading = USUAL_READING,
) -> None:
    model = fortinids.train(
        files,
        output,
        detector=detector,
        defences=defence,
        unlabelled=unlabelled,
        trusted=trusted,
        previous=previous,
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
    if facts["defences"]:
        say(
            f"Defences: {', then '.join(facts['defences'])}. They dropped "
            f"{counted(facts['dropped_rows'], 'row')}, relabelled {facts['relabelled_rows']:,} "
            f"and added {facts['added_rows']:,}."
        )
    if facts["contamination"] is not None:
        say(f"About {percent(facts['contamination'])} of the traffic was not benign.")
    rate = facts["false_alarms"]
    expected = f", as about {100 * rate:.2g}% of benign flows will" if rate else ""
    say(f"A score above {model.threshold:.4g} raises an alert{expected}.")
    if baseline := model.baseline:
        covered = duration(baseline.days * DAY_SECONDS)
        say(f"For `incidents`, it learnt how hosts behave from {covered} of traffic.")
    say(f"Model: {output}", wrap=False)
