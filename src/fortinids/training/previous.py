"""The model in use, as `train --previous` takes it."""

import logging

from fortinids.errors import InputError, listing
from fortinids.flows import Flows
from fortinids.flows.dialects import DIALECTS
from fortinids.io.model_files import holds_onnx
from fortinids.io.outputs import PathLike
from fortinids.model import Model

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


def check_can_score(previous: Model, flows: Flows) -> None:
    """Refuse a model that reads the flows' columns in another way, or reads others."""
    then, now, source = previous.schema, flows.schema, flows.account.source
    if (then.dialect, then.units) != (now.dialect, now.units):
        raise InputError(
            f"{source} holds {DIALECTS[now.dialect].title} flows, and the previous model is for "
            "another format or other units. Leave out --previous."
        )
    missing = {*then.numbers} - {*now.numbers} | {*then.categories} - {*now.categories}
    if missing:
        raise InputError(
            f"{source}: the previous model reads the column {listing(sorted(missing))}, which "
            "these flows lack or leave out. Give the options --ignore and --keep that it was "
            "trained with, or leave out --previous."
        )
