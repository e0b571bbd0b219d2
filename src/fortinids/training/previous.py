"""The model in use, as `train --previous` takes it."""

import logging
from dataclasses import replace
from typing import TypeVar

from fortinids.errors import InputError, listing
from fortinids.features.encoder import Encoder
from fortinids.flows import Flows, Schema
from fortinids.flows.dialects import DIALECTS
from fortinids.io.model_files import holds_onnx
from fortinids.io.outputs import PathLike
from fortinids.model import Model
from fortinids.model.memory import Memory
from fortinids.model.patterns import PatternBaseline

Part = TypeVar("Part", Encoder, Memory)

log = logging.getLogger(__name__)


def load_previous(given: Model | PathLike) -> Model:
    """The model, or the one in this file."""
    if isinstance(given, Model):
        return given
    if not isinstance(given, str) and not hasattr(given, "__fspath__"):
        raise InputError(
            f"previous cannot be a {type(given).__name__}. Give a model that `train` made, or its "
            "file."
        )
    model = Model.load(given)
    if holds_onnx(given):
        log.warning(
            "%s is an export, which has forgotten what was cleared or is on probation. Give the "
            ".fnids file as --previous to keep that.",
            given,
        )
    return model


def able_to_score(previous: Model, flows: Flows) -> Model:
    """The model, with its columns spelt as these flows spell them.

    It is refused if it reads them in another way, or reads others.
    """
    then, now, source = previous.schema, flows.schema, flows.account.source
    if (then.dialect, then.units) != (now.dialect, now.units):
        raise InputError(
            f"{source} holds {DIALECTS[now.dialect].title} flows, and the previous model is for "
            "another format or other units. Leave out --previous."
        )
    previous = _respelt(previous, now)
    then = previous.schema
    missing = {*then.numbers} - {*now.numbers} | {*then.categories} - {*now.categories}
    if missing:
        raise InputError(
            f"{source}: the previous model reads the column {listing(sorted(missing))}, which "
            "these flows lack or leave out. Give the options --ignore and --keep that it was "
            "trained with, or leave out --previous."
        )
    return previous


def _respelt(model: Model, like: Schema) -> Model:
    """Two releases of a sensor may spell a column differently."""
    key = DIALECTS[like.dialect].key
    spellings = {key(name): name for name in (*like.numbers, *like.categories)}

    def renamed(part: Part) -> Part:
        numbers, categories = (
            {spellings.get(key(name), name): held for name, held in columns.items()}
            for columns in (part.numbers, part.categories)
        )
        return part.model_copy(update={"numbers": numbers, "categories": categories})

    encoder = renamed(model.encoder)
    return replace(
        Model.of(model.schema, encoder, model.detector, model.threshold, model.training),
        baseline=model.baseline,
        patterns=model.patterns and PatternBaseline.restore(model.patterns.arrays(), encoder),
        memory=model.memory and renamed(model.memory),
    )
