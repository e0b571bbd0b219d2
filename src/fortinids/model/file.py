"""The model file: a zip of `model.json` and `arrays.safetensors`."""

import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
import safetensors.numpy
from pydantic import FiniteFloat, ValidationError, field_validator, model_validator

from fortinids.errors import InputError, TrainingError, explain
from fortinids.features.encoder import Encoder
from fortinids.flows import Schema
from fortinids.flows.dialects import DIALECTS
from fortinids.internal.arrays import Arrays
from fortinids.internal.settings import Settings
from fortinids.io.booster_files import library_of
from fortinids.io.outputs import PathLike
from fortinids.model.baseline import Baseline
from fortinids.model.memory import Memory

FORMAT_VERSION = 2
_MANIFEST, _ARRAYS = "model.json", "arrays.safetensors"
_MAX_BYTES = {_MANIFEST: 2**25, _ARRAYS: 2**31}


class Manifest(Settings):
    """The content of `model.json`: all of a model but its arrays."""

    format_version: int
    written_by: str
    inputs: Schema
    encoder: Encoder
    detector: str
    options: dict[str, Any]
    threshold: FiniteFloat
    families: tuple[str, ...]
    training: dict[str, Any]
    baseline: Baseline | None = None
    """From version 2."""
    memory: Memory | None = None
    """From version 2."""

    @field_validator("inputs")
    @classmethod
    def _known_dialect(cls, inputs: Schema) -> Schema:
        if inputs.dialect not in DIALECTS:
            raise ValueError(f"there is no format {inputs.dialect!r}")
        return inputs

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        columns = {*self.encoder.numbers, *self.encoder.categories}
        if not self.encoder.sources:
            raise ValueError("it uses no column")
        if columns != {*self.inputs.numbers, *self.inputs.categories}:
            raise ValueError("its inputs are not the columns that it encodes")
        if len(set(self.families)) < len(self.families):
            raise ValueError("it lists a family twice")
        return self


def pack(manifest: Manifest, arrays: Arrays) -> bytes:
    """The bytes of a model file. The same model always gives the same bytes."""
    if not _all_finite(arrays):
        raise TrainingError("The model holds values that are not numbers. Scale down huge columns.")
    contents = {
        _MANIFEST: manifest.model_dump_json(indent=1).encode(),
        _ARRAYS: safetensors.numpy.save({k: np.asarray(v, order="C") for k, v in arrays.items()}),
    }
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in contents.items():
            if len(content) > _MAX_BYTES[name]:
                raise InputError("The model is too large to be read back. Train a smaller one.")
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)
    return packed.getvalue()


def unpack(path: PathLike | BinaryIO) -> tuple[Manifest, Arrays]:
    """The checked contents of a model file. Call it within `reading`."""
    with zipfile.ZipFile(path) as archive:
        stored = json.loads(_member(archive, _MANIFEST))
        if (version := stored["format_version"]) not in range(1, FORMAT_VERSION + 1):
            raise _Refusal(
                f"has format version {version}, and this release reads versions up to "
                f"{FORMAT_VERSION}. Upgrade FortiNIDS."
            )
        arrays = safetensors.numpy.load(_member(archive, _ARRAYS))
    if not _all_finite(arrays):
        raise ValueError("it holds values that are not numbers")
    return Manifest.model_validate(stored), arrays


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Turn whatever a damaged file provokes into one message."""
    if not Path(path).is_file():
        raise InputError(f"{path}: there is no such model file. Make one with `fortinids train`.")
    if library := library_of(path):
        raise InputError(
            f"{path} is a model of {library}, and this needs one from `fortinids train`. You can "
            "give it to `score`, `evaluate`, `attack`, `compare` and `audit --model`."
        )
    try:
        yield
    except _Refusal as error:
        raise InputError(f"{path} {error}") from None
    except Exception as error:  # zipfile, zlib, json, safetensors and pydantic each have their own.
        cause = explain(error) if isinstance(error, ValidationError) else str(error)
        raise InputError(
            f"{path} is damaged, or is not a FortiNIDS model ({cause[:160]}). "
            "Copy it again, or train a new one."
        ) from None


class _Refusal(Exception):
    pass


def _all_finite(arrays: Arrays) -> bool:
    return all(np.isfinite(array).all() for array in arrays.values())


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    size = archive.getinfo(name).file_size
    if size > _MAX_BYTES[name]:
        raise _Refusal(
            f"unpacks to {size / 2**20:,.0f} MiB, and the limit for {name} is "
            f"{_MAX_BYTES[name] // 2**20:,} MiB. Train a smaller model."
        )
    with archive.open(name) as member:
        return member.read(size + 1)
