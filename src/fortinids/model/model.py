"""An encoder, a detector and a threshold: all that scoring needs."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, Self, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fortinids import __version__
from fortinids.detectors import DETECTORS, Detector
from fortinids.detectors.adapters import Adapter
from fortinids.errors import InputError, listing
from fortinids.features.encoder import Encoder, SingleEncoder
from fortinids.flows import FlowReader, Schema, Sources
from fortinids.flows.dialects import DIALECTS
from fortinids.flows.single import SingleReader
from fortinids.internal.arrays import Mask, Scores, under
from fortinids.internal.display import Displayed
from fortinids.internal.registry import validated
from fortinids.io.model_files import holds_onnx, is_onnx
from fortinids.io.outputs import PathLike, replacing
from fortinids.model.arrays import check_arrays
from fortinids.model.baseline import Baseline
from fortinids.model.families import Families
from fortinids.model.file import FORMAT_VERSION, Manifest, pack, reading, unpack
from fortinids.model.memory import Memory
from fortinids.model.onnx import load_export, save_onnx
from fortinids.model.patterns import PatternBaseline
from fortinids.model.profile import Profile


@dataclass(frozen=True, repr=False)
class Model(Displayed):
    """A trained model: the columns that it reads, their encoding, and its detector."""

    schema: Schema
    encoder: Encoder
    detector: Detector
    training: dict[str, Any]
    """How the model was made: for people to read, and never needed to score."""
    profile: Profile | None = None
    families: Families | None = None
    baseline: Baseline | None = None
    """How hosts behaved, for `incidents`. None if the flows had no times or addresses."""
    patterns: PatternBaseline | None = None
    """A sample of the normal flows, in which `incidents` looks for what is new."""
    memory: Memory | None = None
    """What was cleared or is on probation, for a model that is trained with this as `previous`."""
    held_back: pl.DataFrame = field(default_factory=pl.DataFrame, repr=False)
    """The conversations that wait for a verdict. They have addresses, so the file lacks them."""
    rejected: Mask = field(default_factory=lambda: np.zeros(0, bool), repr=False)
    """The training flows that a defence dropped or relabelled. The file does not hold this."""

    @property
    def threshold(self) -> float:
        """The score above which a flow raises an alert. The detector's `predict` uses the same."""
        return self.detector.threshold_

    @cached_property
    def id(self) -> str | None:
        """The start of the SHA-256 of the model's file. None if it cannot have a file."""
        return _short_digest(self.to_bytes()) if _is_storable(type(self.detector)) else None

    def identified_by(self, file: PathLike | bytes) -> Self:
        """Take the `id` from the model's own file, which another release may have written."""
        content = file if isinstance(file, bytes) else Path(file).read_bytes()
        vars(self)["id"] = _short_digest(content)
        return self

    @classmethod
    def of(
        cls,
        schema: Schema,
        encoder: Encoder,
        detector: Detector,
        threshold: float,
        training: dict[str, Any],
    ) -> Self:
        """A model that asks only for the columns that its encoder uses."""
        return cls(_inputs(schema, encoder), encoder, detector.with_threshold(threshold), training)

    def decision_function(self, flows: Sources) -> Scores:
        """The score of each flow, in input order. Higher is more suspicious.

        Args:
            flows: A pandas or polars frame, files, or a dictionary for each flow. Columns are found
                by name, in any order. One dictionary is the quickest way to score one flow.

        Returns:
            One score for each row. If a row is no flow, the input is refused: `fortinids.score`
            skips such rows, and numbers the others.
        """
        if not self.schema.verbatim and (one := self._single_reader.features(flows)):
            return self.detector.suspicion(self._single_encoder(*one))
        check_arrays(self.training, flows)
        reader = FlowReader(self.schema)
        scores = [self.suspicion(block.features) for block in reader.blocks(flows)]
        if skipped := +reader.account.skipped:
            raise InputError(
                f"{reader.account.source} has rows that cannot be scored ({listing(skipped)}). "
                "Remove them, or use `fortinids.score`, which skips them and numbers the others."
            )
        reader.account.report()
        return np.concatenate(scores)

    @cached_property
    def _single_reader(self) -> SingleReader:
        return SingleReader(_inputs(self.schema, self.encoder))

    @cached_property
    def _single_encoder(self) -> SingleEncoder:
        return SingleEncoder(self.encoder)

    def predict(self, flows: Sources) -> NDArray[np.int64]:
        """For each flow, 1 if it raises an alert, and otherwise 0. See `decision_function`.

        Example:
            >>> import fortinids
            >>> model = fortinids.train(fortinids.simulate(500), defences="none")
            >>> model.predict(fortinids.simulate(100, seed=1)).shape
            (100,)
        """
        return (self.decision_function(flows) > self.threshold).astype(np.int64)

    def _shown(self) -> dict[str, Any]:
        return {
            "detector": self.detector.title,
            "threshold": self.threshold,
            "format": DIALECTS[self.schema.dialect].title,
            "columns": len(self.schema.numbers) + len(self.schema.categories),
            "defences": self.training.get("defences", ()),
            "families": self.families.names if self.families else (),
            "training": {
                k: v for k, v in self.training.items() if v and isinstance(v, int | float)
            },
        }

    def suspicion(self, features: pl.DataFrame) -> Scores:
        """A score for each row of `Flows.features`. Higher is more suspicious."""
        blocks = self.encoder.blocks(features) if features.height else ()
        return np.concatenate([np.zeros(0), *map(self.detector.suspicion, blocks)])

    def save(self, path: PathLike) -> None:
        """Write the model's one file, which `fortinids.load` reads back.

        A name that ends in .onnx gives the file of `fortinids.export`.
        """
        if is_onnx(path):
            save_onnx(self, path)
            return
        with replacing(path) as file:
            file.write(self.to_bytes())

    def to_bytes(self) -> bytes:
        check_storable(type(self.detector))
        manifest = Manifest(
            format_version=FORMAT_VERSION,
            written_by=f"fortinids {__version__}",
            inputs=self.schema,
            encoder=self.encoder,
            detector=DETECTORS.name_of(type(self.detector)),
            options=self.detector.get_params(),
            threshold=self.threshold,
            families=self.families.names if self.families else (),
            training=self.training,
            baseline=self.baseline,
            memory=self.memory,
        )
        parts = {
            "detector": self.detector,
            "profile": self.profile,
            "families": self.families,
            "patterns": self.patterns,
        }
        arrays = {
            f"{n}/{k}": v for n, part in parts.items() if part for k, v in part.arrays().items()
        }
        return pack(manifest, arrays)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a model file. It holds only JSON and arrays, so loading runs no code."""
        if holds_onnx(path):
            return cast(Self, load_export(path))
        with reading(path):
            return cls.from_file(path).identified_by(path)

    @classmethod
    def from_file(cls, file: PathLike | BinaryIO) -> Self:
        manifest, arrays = unpack(file)
        columns, names = len(manifest.encoder.sources), manifest.families
        # Every option is stored, so that a default can change without changing old models.
        detector = validated(DETECTORS.installed(manifest.detector), manifest.options, "detector")
        detector.name_columns(manifest.encoder.names).restore(under("detector/", arrays), columns)
        profile, patterns = under("profile/", arrays), under("patterns/", arrays)
        return replace(
            cls.of(
                manifest.inputs, manifest.encoder, detector, manifest.threshold, manifest.training
            ),
            baseline=manifest.baseline,
            memory=manifest.memory,
            patterns=PatternBaseline.restore(patterns, manifest.encoder) if patterns else None,
            profile=Profile.restore(profile, columns) if profile else None,
            families=Families.restore(names, under("families/", arrays), columns)
            if names
            else None,
        )


def _inputs(schema: Schema, encoder: Encoder) -> Schema:
    used = {"numbers": tuple(encoder.numbers), "categories": tuple(encoder.categories)}
    return schema.model_copy(update=used)


def _short_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def _is_storable(kind: type[Detector]) -> bool:
    return DETECTORS.name_of(kind) in DETECTORS


def check_storable(kind: type[Detector]) -> None:
    if kind.__module__.startswith("fortinids.model."):
        raise InputError("A model that came from elsewhere stays in its own format. Keep that.")
    if not _is_storable(kind):
        other = (
            "convert it to ONNX with its own library"
            if issubclass(kind, Adapter)
            else "declare it as an entry point in the group fortinids.detectors"
        )
        raise InputError(
            "A model file holds no code, and so only a detector that is installed by name. Use "
            f"this one from Python without saving it, or {other}."
        )
