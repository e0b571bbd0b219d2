"""The user's own model in an audit, beside the recommended one at equal false alarms."""

from typing import Any

import polars as pl

from fortinids.errors import InputError
from fortinids.flows import Flows
from fortinids.studies.fitted import FittedModel
from fortinids.studies.grid import Entry, side_by_side
from fortinids.studies.recommend import describe
from fortinids.studies.spec import Spec
from fortinids.studies.trial import Trial

BESIDE = "Your model beside ours"


def with_refits(spec: Spec, model: FittedModel) -> Spec:
    """An audit's spec, in which copies of the model meet the poisons, if the user asked for it."""
    if model.refit is None:
        return spec
    experiments = (
        poisoned if any(plain.poisons) and plain.controls else plain
        for plain, poisoned in zip(spec.experiment, spec.with_model(model).experiment, strict=True)
    )
    return spec.model_copy(update={"experiment": tuple(experiments)})


def beside(recommended: Trial, model: FittedModel, flows: Flows) -> list[Entry]:
    """The model as it is, and then the recommended one with as many false alarms."""
    return [Entry(BESIDE, trial) for trial in side_by_side(recommended, model, flows)]


def describe_beside(results: pl.DataFrame, model: FittedModel) -> dict[str, Any]:
    """The model's measures for the summary, with those of the recommended one under `ours`."""
    theirs, ours = (results.filter(experiment=BESIDE, fitted=fitted) for fitted in (True, False))
    if error := theirs["error"][0]:
        raise InputError(error)
    own = {"title": model.title, "refitted": model.refit is not None, "ours": describe(ours)}
    return describe(theirs) | own
