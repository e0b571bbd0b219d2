"""A category in encoded rows: as our own encoder holds it, and as that of a user's model does."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fortinids.attacks.moves.base import Values
from fortinids.attacks.moves.spans import ANYTHING, Span
from fortinids.features.encoder import MAX_RANKED_VALUES
from fortinids.internal.arrays import Indices
from fortinids.model.fitted.encoder import Vocabulary

UNLISTED = "(other)"
Texts = Sequence[str | None]


@dataclass(frozen=True)
class OneHot:
    """A column of 0 and 1 for each of the `values`, from the position `start` on."""

    start: int
    values: tuple[str, ...]
    any_value = Span(0, 1)

    @property
    def positions(self) -> list[int]:
        return list(range(self.start, self.start + len(self.values)))

    def read(self, columns: Values) -> tuple[Texts, Indices]:
        """Some texts, and which of them each row has."""
        ones = columns[self.start : self.start + len(self.values)]
        index = (ones * np.arange(1, len(self.values) + 1)[:, None]).sum(axis=0)
        return (None, *self.values), index.astype(int).clip(0, len(self.values))

    def written(self, texts: Texts, index: Indices) -> dict[int, Values]:
        listed = [text if text is None or text in self.values else UNLISTED for text in texts]
        return {
            at: np.array([text == value for text in listed], float)[index]
            for at, value in enumerate(self.values, self.start)
        }


@dataclass(frozen=True)
class Ranked:
    """One column, with the `ranks` of the `values`, of any other text, and of none."""

    at: int
    values: tuple[str, ...]
    ranks: tuple[float, ...]
    any_value = Span(-MAX_RANKED_VALUES, MAX_RANKED_VALUES)

    @property
    def positions(self) -> list[int]:
        return [self.at]

    def read(self, columns: Values) -> tuple[Texts, Indices]:
        index = columns[self.at].clip(-1, len(self.values)).astype(int) + 1
        return (UNLISTED, None, *self.values), index

    def written(self, texts: Texts, index: Indices) -> dict[int, Values]:
        ranks = dict(zip((*self.values, UNLISTED, None), self.ranks, strict=True))
        return {self.at: np.array([ranks.get(text, ranks[UNLISTED]) for text in texts])[index]}


@dataclass(frozen=True)
class Coded:
    """One column, with a code for each text as the sensor spells it."""

    at: int
    vocabulary: Vocabulary
    any_value = ANYTHING

    @property
    def positions(self) -> list[int]:
        return [self.at]

    def read(self, columns: Values) -> tuple[Texts, Indices]:
        codes, index = np.unique(columns[self.at], return_inverse=True)
        return [t if isinstance(t, str) else None for t in self.vocabulary.decode(codes)], index

    def written(self, texts: Texts, index: Indices) -> dict[int, Values]:
        unset = self.vocabulary.unset
        codes = [unset if text is None else self.vocabulary.code(text) for text in texts]
        return {self.at: np.array(codes, float)[index]}


Category = OneHot | Ranked | Coded
