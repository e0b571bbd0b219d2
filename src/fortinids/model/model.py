"""An encoder, a detector and a threshold: all that scoring needs."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from fortinids import __version__
from fortinids.arrays import Scores
from fortinids.detectors import DETECTORS, Detector
from fortinids.flows import Schema
from fortinids.model.encoder import Encoder
from fortinids.model.file import FORMAT_VERSION, Manifest, pack, reading, unpack
from fortinids.outputs import PathLike, replacing
from fortinids.parts import validated


@dataclass(frozen=True)
class Model:
    schema: Schema
    encoder: Encoder
    detector: Detector
    threshold: float
    """A flow raises an alert if its score is above this."""
    training: dict[str, Any]
    """How the model was made: for people to read, and never needed to score."""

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
        used = {"numbers": tuple(encoder.numbers), "categories": tuple(encoder.categories)}
        return cls(schema.model_copy(update=used), encoder, detector, threshold, training)

    def suspicion(self, features: pl.DataFrame) -> Scores:
        blocks = (self.encoder.transform(block) for block in features.iter_slices(200_000))
        return np.concatenate([np.zeros(0), *map(self.detector.suspicion, blocks)])

    def save(self, path: PathLike) -> None:
        """Write the model's one file. `fortinids.load` reads it back."""
        with replacing(path) as file:
            file.write(self.to_bytes())

    def to_bytes(self) -> bytes:
        manifest = Manifest(
            format_version=FORMAT_VERSION,
            written_by=f"fortinids {__version__}",
            inputs=self.schema,
            encoder=self.encoder,
            detector=DETECTORS.name_of(type(self.detector)),
            options=self.detector.get_params(),
            threshold=self.threshold,
            training=self.training,
        )
        return pack(manifest, self.detector.arrays())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a model file. It holds only JSON and arrays, so loading runs no code."""
        with reading(path):
            manifest, arrays = unpack(path)
            # Every option is stored, so that a default can change without changing old models.
            detector = validated(DETECTORS.find(manifest.detector), manifest.options, "detector")
            detector.restore(arrays, len(manifest.encoder.sources))
        return cls.of(
            manifest.inputs, manifest.encoder, detector, manifest.threshold, manifest.training
        )
