"""Someone else's ONNX model, as a fitted model."""

import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fortinids.errors import InputError, listing
from fortinids.io.outputs import PathLike
from fortinids.model.fitted import Fitted, Output, Predictor, Table
from fortinids.model.fitted.output import stating
from fortinids.model.fitted.table import Form
from fortinids.model.onnx.metadata import Stated
from fortinids.model.onnx.reading.batches import Batches
from fortinids.model.onnx.reading.inputs import Gaps, Input, Inputs
from fortinids.model.onnx.reading.meaning import meaning_of
from fortinids.model.onnx.structure import Structure

log = logging.getLogger(__name__)


class OnnxPredictor(Predictor):
    """A graph whose meaning comes from the user, or else its metadata, or else its structure."""

    def __init__(self, path: PathLike, graph: Structure, given: Fitted) -> None:
        self.title = title = Path(path).name
        self._stated = stated = Stated.of(path, graph.metadata)
        self._kind = given.output or stated.model_output
        name = given.output_name or stated.output_name
        self.meaning = meaning_of(title, graph, name, as_label=self._kind == "label")
        self._check_settled(given)
        gaps = Gaps.of(title, graph, self.meaning.tensors, stated.takes_missing)
        self._inputs = Inputs(Input.all_of(title, graph), gaps)
        self._batches = Batches(graph.part(graph.inputs, self.meaning.tensors), self._inputs.each)
        self._describe_inputs(is_overruled=bool(given.columns))

    def inputs(self, table: Table, form: Form) -> Table:
        """The table itself, since one array could not hold both numbers and text."""
        return table

    def run(self, inputs: Any) -> NDArray[Any]:
        values, names = self.meaning.values(self._results(inputs)), self._stated.classes
        is_numbered = self.meaning.output.kind == "label" and values.dtype.kind in "biu"
        return np.take(names, values) if names and is_numbered else values

    def output(self, inputs: Any) -> Output:
        results, stated = self._results(inputs), self._stated
        own, width = self.meaning.output_for(results), results[0].shape[1]
        if not own.classes and own.kind and width == self.width and width > 2:
            own = Output()  # It is an autoencoder, which returns its input.
        elif self.meaning.way == "dense layer" and not self._kind:
            log.warning(
                "%s ends in a dense layer, as a classifier does, so its output is read as logits. "
                "Confirm or correct that with %s.",
                self.title,
                stating("output"),
            )
        if stated.classes and own.classes in ((), tuple(range(len(stated.classes)))):
            own = replace(own, classes=stated.classes)
        return own.amended(stated.model_output, stated.benign_class or None, stated.threshold)

    def steps(self) -> list[Any]:
        from fortinids.model.onnx.reading.trees import steps_in

        self._inputs.gaps.has_warned = True  # Reading the trees tries gaps that no flow has.
        graph = Structure(self._batches.session.model())
        return steps_in(graph, self.meaning.tensors[0], self._inputs)

    def _check_settled(self, given: Fitted) -> None:
        """Refuse what `Output` would take for granted, though this graph leaves it open."""
        meaning, stated = self.meaning, self._stated
        has_direction = self._kind in ("score", "normality") or stated.benign_class
        if meaning.is_doubtful and given.benign_class is None and not has_direction:
            among = f", of {listing(classes)}," if (classes := meaning.output.classes) else ""
            raise InputError(
                f"Nothing in {self.title} says which of its labels is benign: they may mark "
                f"classes, outliers or clusters. Name it{among} with {stating('benign_class')}."
            )
        has_threshold = (given.threshold, stated.threshold) != (None, None)
        if meaning.own_verdict and meaning.output.kind and not has_threshold:
            raise InputError(
                f"{self.title} gives the verdict {meaning.own_verdict!r} by a rule that FortiNIDS "
                f"cannot follow. State its threshold with {stating('threshold')}, or read only "
                f"that verdict with {stating('output_name')}."
            )

    def _describe_inputs(self, *, is_overruled: bool) -> None:
        inputs, names = self._inputs.each, self._stated.feature_names
        self.width, widths = self._inputs.width, [given.width for given in inputs]
        kinds = [given.dtype.kind == "O" for given in inputs for _ in range(given.width or 0)]
        self.is_text = dict(enumerate(kinds))
        if len(widths) > 1 and set(widths) == {1} and len(names) != len(widths):
            # `export` gives this name to a column that has the name of an output.
            names = tuple(re.sub(r"^input (score|alert)$", r"\1", given.name) for given in inputs)
        if names and self.width not in (None, len(names)) and not is_overruled:
            raise InputError(
                f"{self.title} takes {self.width} columns, and its metadata names {len(names)}. "
                f"List them all, in its order, with {stating('columns')}."
            )
        self.columns = () if is_overruled and not widths[1:] else names

    def _results(self, inputs: Any) -> list[NDArray[Any]]:
        return self._batches.run(self._inputs.tensors(inputs))
