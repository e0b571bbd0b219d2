"""What the metadata of an ONNX file may say about its graph, and the names in our own graphs."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, Literal, Self

import onnx
from pydantic import FiniteFloat, ValidationError, field_validator

from fortinids.errors import InputError, explain
from fortinids.features.encoder import Encoder
from fortinids.flows import Schema
from fortinids.internal.settings import Settings
from fortinids.io.outputs import PathLike
from fortinids.model.fitted import OutputKind

SCORE, ALERT = "score", "alert"
ENCODED = "fortinids/encoded"
"""The tensor between the encoder and the detector."""
TIE, TIE_OF_TREES = 2e-5, 1e-6
"""The share of a threshold by which a score may pass it, and be taken for equal to it."""
DESCRIPTION_KEY, EXPORT_VERSION = "fortinids", 1


class Stated(Settings):
    """What anyone may state about a graph, each field under its own key."""

    feature_names: tuple[str, ...] = ()
    output_name: str | None = None
    model_output: OutputKind | None = None
    classes: tuple[str, ...] = ()
    benign_class: tuple[str, ...] = ()
    threshold: FiniteFloat | None = None
    takes_missing: bool | None = None
    """Whether the graph itself deals with NaN and infinity."""

    @classmethod
    def of(cls, path: PathLike, metadata: Mapping[str, str]) -> Self:
        try:
            return cls(**{key: metadata[key] for key in cls.model_fields if metadata.get(key)})  # type: ignore[arg-type]
        except ValidationError as error:
            raise InputError(
                f"The metadata of {path} cannot be read ({explain(error)}). Correct it there."
            ) from None

    @field_validator("feature_names", "classes", "benign_class", mode="before")
    @classmethod
    def _listed(cls, text: Any) -> list[str]:
        """From a list in JSON or as Python prints it, or from names between commas."""
        if text.lstrip().startswith("["):
            return list(map(str, json.loads(text if '"' in text else text.replace("'", '"'))))
        return [name.strip() for name in text.split(",") if name.strip()]


class Description(Settings):
    """What lets an export load back as the model that it was."""

    format_version: int
    graph: str
    """The `digest` of the graph. If a tool has changed the graph, the rest may no longer hold."""
    inputs: Schema
    encoder: Encoder
    detector: str
    needs_labels: bool
    link: Literal["probability", "mean"] | None
    """For a classifier made of trees, what leads from their total to its score."""
    training: dict[str, Any]
    """The little of `Model.training` that tells nothing about the flows."""


def digest(graph: onnx.GraphProto) -> str:
    return hashlib.sha256(graph.SerializeToString(deterministic=True)).hexdigest()
