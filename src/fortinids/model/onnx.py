"""Someone else's model, from an ONNX file. The runtime runs its graph, and no other code."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fortinids.arrays import Arrays, Mask, Matrix, Scores
from fortinids.detectors.base import Detector, probability
from fortinids.errors import InputError, listing
from fortinids.evaluation.thresholds import EVEN_ODDS
from fortinids.extras import require
from fortinids.flows import Schema, Sources
from fortinids.flows.dialects import Role, recognise
from fortinids.flows.files import tables_in
from fortinids.flows.files.sources import is_piped
from fortinids.model.encoder import Encoder
from fortinids.model.model import Model
from fortinids.outputs import PathLike

_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(int64)": np.int64}
_BENIGN_CLASSES = {"0", "false", "benign", "normal"}


@dataclass(kw_only=True, eq=False)
class OnnxDetector(Detector):
    kind = "ONNX model"
    needs_labels = True

    name: str
    session: Any

    def _suspicion(self, x: Matrix) -> Scores:
        inputs = self.session.get_inputs()
        parts = [x] if len(inputs) == 1 else np.hsplit(x, len(inputs))
        feed = {
            given.name: (part if len(given.shape) > 1 else part[:, 0]).astype(_TYPES[given.type])
            for given, part in zip(inputs, parts, strict=True)
        }
        try:
            outputs = self.session.run(None, feed) if len(x) else [np.zeros(0)]
        except Exception as error:  # The runtime's exceptions share no base class.
            raise InputError(
                f"{self.name} cannot score these flows ({str(error)[:160]})."
            ) from None
        return self._chance_of_attack(outputs, len(x))

    def _chance_of_attack(self, outputs: list[Any], rows: int) -> Scores:
        last, last_name = outputs[-1], self.session.get_outputs()[-1].name.casefold()
        if isinstance(last, list):  # scikit-learn's converter gives a dictionary for each row.
            benign = [key for key in last[0] if str(key).casefold() in _BENIGN_CLASSES]
            if not benign:
                raise InputError(f"{self.name} has no benign class among {listing(last[0])}.")
            return np.array([1 - row[benign[0]] for row in last])
        values = np.asarray(last, np.float64).reshape(rows, -1) if rows else np.zeros((0, 1))
        if values.shape[1] == 1 and last_name == "scores":  # Its outlier detectors: below 0 is odd.
            return probability(-values[:, 0])
        if self._gives_logits:
            values = probability(values) if values.shape[1] == 1 else _softmax(values)
        return values[:, 0] if values.shape[1] == 1 else 1 - values[:, 0]

    def probe(self) -> None:
        """See once whether it gives probabilities, so that no score depends on its batch."""
        self._gives_logits = False
        rows = np.logspace(-2, 8, 32)[:, None] * np.random.default_rng(0).normal(
            size=(32, self.n_features_in_)
        )
        scores = self._suspicion(rows.astype(np.float32))
        self._gives_logits = bool((scores < -1e-4).any() or (scores > 1 + 1e-4).any())

    def _fit(self, x: Matrix, y: Mask) -> None:
        raise InputError("An ONNX model cannot be trained here.")

    def _arrays(self) -> Arrays:
        raise InputError("An ONNX model stays in its own file.")

    def _restore(self, arrays: Arrays, columns: int) -> None:
        raise ValueError("an ONNX model has no arrays")


def load_onnx(path: PathLike, flows: Sources, columns: Sequence[str]) -> Model:
    """Wrap the model, which gets the `columns` of `flows` as they are, with 0 for a missing value.

    Without `columns`, they are those that the model names, or else all the flows' measurements.
    """
    session = _open(path)
    inputs = session.get_inputs()
    if odd := [given.name for given in inputs if given.type not in _TYPES or len(given.shape) > 2]:
        raise InputError(
            f"{path}: input {listing(odd)} is not numbers. Export a model that takes them."
        )
    if is_piped(flows):
        raise InputError("An ONNX model's columns are matched ahead, so give a file, not a pipe.")
    header = next(tables_in(flows)).header
    dialect = recognise(header)
    stored = session.get_modelmeta().custom_metadata_map.get("feature_names", "")
    named = json.loads(stored) if stored.startswith("[") else list(filter(None, stored.split(",")))
    measured = [c for c in header if dialect.role(c) not in (Role.IDENTITY, Role.LEAK)]
    names = list(columns) or ([given.name for given in inputs] if inputs[1:] else named or measured)
    width = len(inputs) if inputs[1:] else inputs[0].shape[-1]
    if len(set(map(dialect.key, names))) != len(names) or (
        isinstance(width, int) and width != len(names)
    ):
        raise InputError(
            f"{path} takes {width} columns, and there are {len(names)} to give it. "
            "List them, in its order, with --columns."
        )
    detector = OnnxDetector(name=str(path), session=session)
    detector.n_features_in_ = len(names)
    detector.probe()
    encoder = Encoder(numbers=dict.fromkeys(names, 0), categories={})
    return Model.of(Schema(dialect=dialect.name), encoder, detector, EVEN_ODDS, {})


def _open(path: PathLike) -> Any:
    require("onnxruntime", "onnx", f"{path} is an ONNX model, and running it")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(4)
    try:
        return onnxruntime.InferenceSession(
            Path(path).read_bytes(), providers=["CPUExecutionProvider"]
        )
    except Exception as error:
        raise InputError(
            f"{path} cannot be read as ONNX ({str(error)[:120]}). Export it again, as one file."
        ) from None


def _softmax(logits: Scores) -> Scores:
    odds: Scores = np.exp(logits - logits.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds
