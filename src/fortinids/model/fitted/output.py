"""What a model's output means, and how it becomes a score that rises with suspicion."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from fortinids.detectors.base import probability
from fortinids.detectors.thresholds import EVEN_ODDS
from fortinids.errors import InputError, listing
from fortinids.flows import strings
from fortinids.flows.cells import as_word
from fortinids.flows.dialects.base import BENIGN_WORDS
from fortinids.internal.arrays import Mask, Scores

OutputKind = Literal["probability", "logit", "margin", "score", "normality", "label"]

_THRESHOLDS = {"probability": EVEN_ODDS, "logit": EVEN_ODDS, "label": EVEN_ODDS, "margin": 0.0}
_NEGATIVE_CLASSES = {("0", "1"): "0", ("-1", "1"): "-1", ("false", "true"): "false"}
_ROUNDING = 0.02  # Probabilities in half precision are this far from adding up.
_OPTIONS = {
    "output": "--model-output",
    "output_name": "--output-name",
    "benign_class": "--benign-class",
}


def stating(option: str) -> str:
    """How a user states something about a model, for messages."""
    return f"Fitted(model, {option}=...) or {_OPTIONS.get(option, f'--{option}')}"


@dataclass(frozen=True)
class Output:
    """The meaning of a model's output, as far as it is known.

    A probability, logit or margin has a column for each class, or one, which is the second's.
    """

    kind: OutputKind | None = None
    classes: tuple[Any, ...] = ()
    """In the order of the columns. Without them, the classes are numbered from 0."""
    benign: tuple[Any, ...] = ()
    """Without these, they are the classes with a word for benign traffic, or the 0 of 0 and 1."""
    threshold: float | None = None
    """In the output's own units, but for a logit, whose threshold is a probability."""
    cut: float | None = None
    """The model's own threshold between two classes: over it, it predicts the second."""

    def amended(self, kind: OutputKind | None, benign: object, threshold: float | None) -> Self:
        """This, with what a user states in the place of what the model says."""
        own = self if kind in (None, self.kind) else replace(self, threshold=None, cut=None)
        return replace(
            own,
            kind=kind or self.kind,
            benign=self.benign if benign is None else tuple(strings(benign)),
            threshold=own.threshold if threshold is None else threshold,
        )

    def settled(self, title: str, width: int) -> "Reading":
        """How to read `width` columns of output. Whatever is still unknown is refused."""
        if self.kind is None:
            raise InputError(
                f"Nothing in {title} says what its output means. State it with "
                f"{stating('output')}: 'probability' or 'logit' of attack; or, with a threshold, "
                "'score' if higher is more suspicious, and 'normality' if lower is."
            )
        threshold = _THRESHOLDS.get(self.kind) if self.threshold is None else self.threshold
        if threshold is None:
            raise InputError(
                f"{title} gives a {self.kind}, and has no threshold. State it with "
                f"{stating('threshold')}."
            )
        if self.kind in ("score", "normality", "label") and width != 1:
            raise InputError(
                f"{title} gives {width} values for each flow, and a {self.kind} is one. If there "
                f"is one for each class, state 'probability' or 'logit' with {stating('output')}. "
                "If not, wrap the model so that it returns one."
            )
        if self.kind in ("score", "normality"):
            sign = 1 if self.kind == "score" else -1
            return Reading(title, self.kind, width, sign * threshold, (), np.array([sign < 0]))
        if self.kind != "margin" and not 0 <= threshold < 1:
            raise InputError(
                f"The threshold of {title} is a probability of attack, so it cannot be "
                f"{threshold:g}. Give one from 0 to below 1."
            )
        classes = _words(self.classes or range(max(width, 2)))
        if self.kind == "label" and self.benign and not self.classes:
            return Reading(title, self.kind, width, threshold, _words(self.benign), None)
        if self.kind != "label" and len(classes) != max(width, 2):
            raise InputError(
                f"{title} has {len(classes)} classes, and gives {width} values for each flow. "
                "Give a function that returns the probability of an attack."
            )
        is_benign = self._are_benign(title, classes)
        if self.threshold is None and self.cut is not None:
            threshold = self.cut if is_benign[0] else 2 * threshold - self.cut
        return Reading(title, self.kind, width, threshold, classes, is_benign)

    def _are_benign(self, title: str, classes: tuple[str, ...]) -> Mask:
        benign = (
            set(_words(self.benign))
            or {name for name in classes if re.fullmatch(BENIGN_WORDS, name)}
            or {_NEGATIVE_CLASSES.get(tuple(sorted(classes)), "")}  # type: ignore[arg-type]
        )
        if not benign < set(classes):
            cause = (
                f"{listing(self.benign)} cannot be the benign class of {title}"
                if self.benign
                else f"Nothing in {title} says which class is benign"
            )
            raise InputError(
                f"{cause}. Name one of {listing(self.classes or classes, most=16)} with "
                f"{stating('benign_class')}."
            )
        return np.isin(classes, list(benign))


@dataclass(frozen=True)
class Reading:
    """A settled way from a model's output to scores, of which those over `threshold` alert."""

    title: str
    kind: OutputKind
    width: int
    threshold: float
    classes: tuple[str, ...]
    is_benign: Mask | None
    """For each class. If None, the `classes` are the benign ones, and any other is an attack."""

    @property
    def gives_probability(self) -> bool:
        return self.kind in ("probability", "logit", "label")

    @property
    def signs(self) -> Scores:
        """For each column of the output, 1 if it speaks for an attack, and -1 if against."""
        assert self.is_benign is not None
        return np.where(self.is_benign[-self.width :], -1.0, 1.0)

    def scores(self, output: NDArray[Any]) -> Scores:
        """A score for each row of an output of shape (rows, columns)."""
        if self.kind == "label":
            return self._are_attacks(output[:, 0]).astype(np.float64)
        if output.dtype.kind not in "biuf":
            raise InputError(
                f"{self.title} returns text, and no {self.kind}. If it returns classes, state "
                f"'label' with {stating('output')}, and name the benign class."
            )
        values, signs = output.astype(np.float64), self.signs
        if self.kind == "probability":
            self._check_probabilities(values)
            if len(signs) == 1:
                return values[:, 0] if signs[0] > 0 else 1 - values[:, 0]
            return values[:, signs > 0].sum(axis=1).clip(0, 1)  # type: ignore[no-any-return]
        join = np.logaddexp if self.kind == "logit" else np.maximum
        margin: Scores = (
            values[:, 0] * signs[0]
            if len(signs) == 1
            else join.reduce(values[:, signs > 0], 1) - join.reduce(values[:, signs < 0], 1)
        )
        return probability(margin) if self.kind == "logit" else margin

    def _are_attacks(self, labels: NDArray[Any]) -> Mask:
        distinct, places = np.unique(labels.astype(str), return_inverse=True)
        words = _words(distinct)
        if self.is_benign is None:
            return ~np.isin(words, self.classes)[places]
        if unknown := sorted(set(words) - set(self.classes) - {"true", "false"}):
            raise InputError(
                f"{self.title} returns the label {listing(unknown, most=3)}. Name the one that "
                f"means benign with {stating('benign_class')}."
            )
        benign = {*np.array(self.classes)[self.is_benign]}
        return ~np.isin(words, [*benign, *["false"] * ("0" in benign)])[places]

    def _check_probabilities(self, values: Scores) -> None:
        off = np.abs(values.sum(axis=1) - 1) > _ROUNDING if values.shape[1] > 1 else False
        if len(odd := values[(np.abs(values - 0.5) > 0.5 + 1e-6).any(axis=1) | off]):
            raise InputError(
                f"{self.title} returns {', '.join(f'{value:.4g}' for value in odd[0, :4])} for a "
                f"flow, so it gives no probabilities. State what it gives with {stating('output')}"
                ": 'logit'; or, with a threshold, 'score' or 'normality'."
            )


def _words(classes: Any) -> tuple[str, ...]:
    """Classes in the form in which 1, 1.0 and "1", or "Normal." and "normal", are equal."""
    return tuple(as_word(str(name)) or "" for name in classes)
