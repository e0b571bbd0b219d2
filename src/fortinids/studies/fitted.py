"""A model that was fitted elsewhere, as it takes part in a study: unchanged, on the test flows."""

import functools
import hashlib
import os
import pickle
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self, cast

import cloudpickle
import polars as pl
from pydantic import InstanceOf, PlainSerializer, PlainValidator, model_validator

from fortinids.defences import DEFENCES
from fortinids.detectors import DETECTORS
from fortinids.detectors.adapters import adapt
from fortinids.errors import InputError, TrainingError
from fortinids.flows import NUMBER_OF_ROW, FlowReader, Flows, Sources
from fortinids.internal.registry import validated
from fortinids.internal.settings import Settings
from fortinids.model import Model
from fortinids.model.fitted import Fitted
from fortinids.model.fitted.detector import FittedDetector
from fortinids.model.loading import AnyModel, as_model, is_ours
from fortinids.training import Recipe

_NO_REFIT = "Leave out refit. It is then tested as it is, and poisoning is not measured."


class GivenModel(Settings):
    """An entry of an experiment's `models`, before it has been matched to any flows."""

    model: InstanceOf[Fitted]
    refit: bool = False
    title: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_entry(cls, entry: Any) -> Any:
        """An entry is a model, or a table of these keys and the arguments of `Fitted`."""
        stated = dict(entry) if isinstance(entry, Mapping) else {"model": entry}
        own = {key: stated.pop(key) for key in ("refit", "title") if key in stated}
        if list(stated) == ["model"] and isinstance(stated["model"], Fitted):
            return own | stated
        return own | {"model": validated(Fitted, stated, "a model")}

    def matched(self, flows: Sources) -> "FittedModel":
        return FittedModel.of(self.model, flows, refit=self.refit, title=self.title)

    def __str__(self) -> str:
        return self.title or _name_of(self.model)


def given_model(model: AnyModel | None, refit: bool) -> Fitted | None:
    """The `model` argument of a study or an audit, in the form that tells its file."""
    if model is None:
        if refit:
            raise InputError(
                "--refit is for the model that --model gives. Give one, or leave it out."
            )
        return None
    return model if isinstance(model, Fitted) else Fitted(model)


def _name_of(given: Fitted) -> str:
    return Path(given.file).name if given.file else type(given.model).__name__


@dataclass(frozen=True, repr=False)
class FittedModel:
    """A fitted model that can be hashed and sent to workers, and so be part of a trial."""

    title: str
    pickled: bytes
    """Made in this process from an object in memory, and never read from a file."""
    refit: Recipe | None = None
    """How to train it afresh, if the user has asked for that."""

    @classmethod
    def of(
        cls, model: AnyModel, flows: Sources, *, refit: bool = False, title: str | None = None
    ) -> Self:
        """Take any model that `score` takes. `flows` are some that it will be tested on."""
        given = model if isinstance(model, Fitted) else Fitted(model)
        adopted = as_model(given, flows)
        title = title or (_name_of(given) if given.file else adopted.detector.title)
        try:
            pickled = cloudpickle.dumps(adopted)
        except (pickle.PicklingError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(
                f"{title} cannot be copied to the study's workers ({error}). Give a function "
                "that loads it when first called, or test it with `evaluate` and `attack`."
            ) from None
        return cls(title, pickled, _recipe_of(given, adopted, title) if refit else None)

    @functools.cached_property
    def model(self) -> Model:
        """A copy of the model, so that nothing a study does can change the user's own."""
        model: Model = pickle.loads(self.pickled)
        return model

    @functools.cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(self.pickled).digest()

    def __str__(self) -> str:
        return self.title

    def __repr__(self) -> str:
        return f"{self.title} {self.digest.hex()}"

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        return type(self), (self.title, self.pickled, self.refit)

    def with_inputs(self, flows: Flows, sources: Sources) -> Flows:
        """`flows`, which came from `sources`, each also carrying the cells that the model reads.

        A model may use columns that we leave out, and needs their digits and spelling as they are
        in the file. Among the identity columns, these cells follow each flow through any split.
        """
        numbers = flows.identity[NUMBER_OF_ROW]
        read = pl.concat(
            block.features.with_columns(block.identity[NUMBER_OF_ROW]).filter(
                pl.col(NUMBER_OF_ROW).is_in(numbers.implode())
            )
            for block in FlowReader(self.model.schema).blocks(sources)
        )
        inputs = numbers.to_frame().join(
            read, NUMBER_OF_ROW, "left", coalesce=False, maintain_order="left"
        )
        inputs = inputs.drop(NUMBER_OF_ROW).rename({f"{NUMBER_OF_ROW}_right": NUMBER_OF_ROW})
        inputs = inputs.select(pl.all().name.prefix(self._prefix))
        return replace(flows, identity=flows.identity.with_columns(inputs))

    def as_it_reads(self, flows: Flows) -> Flows:
        """Flows that went through `with_inputs`, with the model's inputs as their features."""
        carried = (c for c in flows.identity if c.name.startswith(self._prefix))
        inputs = pl.DataFrame([c.alias(c.name.removeprefix(self._prefix)) for c in carried])
        if unread := inputs[NUMBER_OF_ROW].null_count() if inputs.width else len(flows):
            raise TrainingError(
                f"{self.title} cannot be given {unread:,} of the test flows, which are not from "
                "the test files. Put labelled attacks in those files."
            )
        return replace(flows, features=inputs.drop(NUMBER_OF_ROW), schema=self.model.schema)

    @property
    def _prefix(self) -> str:
        return f" input of {self.digest.hex()[:8]}: "


FittedField = Annotated[FittedModel, PlainValidator(lambda model: model), PlainSerializer(repr)]
"""A `FittedModel` among settings, where its digest stands for it."""


def _recipe_of(given: Fitted, adopted: Model, title: str) -> Recipe:
    """The recipe that trains a model like this one on other flows."""
    if is_ours(given):
        detector, defences = adopted.detector, adopted.training.get("defences", ())
        if not all(name in DEFENCES for name in defences):
            raise InputError(f"{title} does not record its defences in full. {_NO_REFIT}")
        unseeded = replace(detector, random_state=0)
        return Recipe(
            detector=DETECTORS.choose(unseeded), defences=tuple(map(DEFENCES.choose, defences))
        )
    if isinstance(given.model, str | os.PathLike) or not hasattr(given.model, "fit"):
        raise InputError(
            f"{title} does not say how it was trained: only a FortiNIDS model or an estimator "
            f"with `fit` can be refitted. {_NO_REFIT}"
        )
    if given.preprocess is not None:
        raise InputError(
            f"{title} cannot be refitted apart from its preprocess. Give both as one Pipeline."
        )
    feed = cast(FittedDetector, adopted.detector).feed
    is_named = feed.predictor.columns and not given.columns
    columns = [column.name if is_named else column.source for column in feed.columns]
    return Recipe(detector=DETECTORS.choose(adapt(given.model, columns)))
