"""What earlier retrainings and people's verdicts say about today's flows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from fortinids.defences.likeness import SAME, SAME_KIND, Space, distance_to, leaders
from fortinids.features.distances import nearest
from fortinids.features.encoder import Encoder
from fortinids.features.rows import Rows
from fortinids.flows import Flows
from fortinids.flows.review import GROUP, INFERRED, VERDICT
from fortinids.internal.arrays import Indices, Mask, Matrix
from fortinids.model.memory import CLEARED, CONDEMNED, HELD, Memory
from fortinids.training.splitting import Split

PROBATION = 2
"""New traffic that many hosts send is held back at so many retrainings, and learnt at the next."""

_CLEARED_COPIES_SHARE = 0.05
_CONDEMNED_COPIES = 10
_MOST_REMEMBERED = 500
_MOST_CONSIDERED = 20_000


def lasting_verdicts(verified: Flows) -> Mask:
    """The flows that were judged for what they are, and not drawn at random."""
    return verified.review_marks.is_in([VERDICT, GROUP]).fill_null(False).to_numpy()


def spare_copies(split: Split, rng: np.random.Generator) -> Mask:
    """Among the training and trusted flows, the cleared copies that would outweigh the others."""
    verified, count = split.trusted, len(split.training)
    cleared = verified.review_marks.eq_missing(VERDICT).to_numpy() & ~verified.is_attack
    spare = count + rng.permutation(np.flatnonzero(cleared))[round(_CLEARED_COPIES_SHARE * count) :]
    return np.isin(np.arange(count + len(verified)), spare)


def judged_rows(memory: Memory | None, split: Split, encoder: Encoder) -> tuple[Rows, Rows]:
    """The cleared and the condemned flows of a memory, which today's flows may lack."""
    like = split.training.features
    x = encoder.transform(memory.features(like.schema) if memory else like.clear())
    standing = np.array(memory.standing if memory else ())
    rows = Rows.synthetic(x, standing == CONDEMNED)
    return rows[standing == CLEARED], rows[np.flatnonzero(rows.y).repeat(_CONDEMNED_COPIES)]


@dataclass(frozen=True)
class Precedents:
    """Flows with their points, each with a standing as in `Memory`."""

    features: pl.DataFrame
    points: Matrix
    standing: Indices
    lasts: Mask
    """Whether to remember it. A flow that was only drawn at random serves for today."""

    @classmethod
    def of(cls, verified: Flows, memory: Memory | None, space: Space) -> Self:
        """One flow for each sort that has a verdict today, and those of the `memory`.

        A new verdict replaces an old one on the same sort of flow.
        """
        seen = np.flatnonzero(verified.review_marks.ne_missing(INFERRED))
        rows = seen[:: len(seen) // _MOST_CONSIDERED + 1]
        features, is_attack = verified.features[rows], verified.is_attack[rows]
        standing = np.where(is_attack, CONDEMNED, CLEARED)
        today = cls(
            features, space(features), standing, lasting_verdicts(verified)[rows]
        )._thinned()
        if memory is None:
            return today
        features = memory.features(features.schema)
        earlier = cls(
            features, space(features), np.array(memory.standing), np.ones(len(features), bool)
        )
        return today + earlier[distance_to(earlier.points, today[today.lasts].points) > SAME / 2]

    def clears(self, points: Matrix) -> Mask:
        """Which points are the same as a cleared flow, and nearer to it than to a condemned one."""
        to_cleared = distance_to(points, self.points[self.standing == CLEARED])
        cleared = to_cleared <= SAME
        condemned = self.points[self.standing == CONDEMNED]
        cleared[cleared] = to_cleared[cleared] <= distance_to(points[cleared], condemned)
        return cleared

    def holds(self, points: Matrix) -> Mask:
        """Which points are of a kind that was held, even if the last model let it pass."""
        return distance_to(points, self.points[self.standing == HELD]) <= SAME_KIND

    def retrainings_held(self, points: Matrix, candidates: Mask) -> Indices:
        """For each candidate, at how many retrainings in a row its kind has now been one.

        It is 0 for the other points, and for one that is of a kind with a condemned flow.
        """
        rows = np.flatnonzero(candidates)
        rows = rows[distance_to(points[rows], self.points[self.standing == CONDEMNED]) > SAME_KIND]
        counts = np.zeros(len(points), np.intp)
        counts[rows] = 1
        waiting = self[self.standing > 0]
        rows = rows[distance_to(points[rows], waiting.points) <= SAME_KIND]
        if len(rows):
            counts[rows] += waiting.standing[nearest(points[rows], waiting.points)]
        return counts

    @staticmethod
    def releases(retrainings: Indices) -> Mask:
        return retrainings > PROBATION

    def memory(
        self,
        features: pl.DataFrame,
        points: Matrix,
        held: Mask,
        retrainings: Indices,
        rng: np.random.Generator,
    ) -> Memory | None:
        """The verdicts, the flows that are `held`, and those with `retrainings` on probation."""
        kept = self[self.lasts & np.isin(self.standing, [CLEARED, CONDEMNED])]
        for standing in held * HELD, retrainings:
            rows = rng.permutation(np.flatnonzero(standing))[:_MOST_CONSIDERED]
            lasts = np.ones(len(rows), bool)
            kept += type(self)(features[rows], points[rows], standing[rows], lasts)
        kept = kept._thinned()
        return Memory.of(kept.features, kept.standing.tolist()) if len(kept.standing) else None

    def _thinned(self) -> Self:
        """Without the flows that are the same as an earlier one of the same standing."""
        kept = np.zeros(len(self.standing), bool)
        for standing, lasts in set(zip(self.standing, self.lasts, strict=True)):
            rows = np.flatnonzero((self.standing == standing) & (self.lasts == lasts))
            kept[rows[leaders(self.points[rows], SAME / 2, _MOST_REMEMBERED)]] = True
        return self[kept]

    def __getitem__(self, rows: Mask) -> Self:
        return type(self)(
            self.features.filter(rows), self.points[rows], self.standing[rows], self.lasts[rows]
        )

    def __add__(self, other: Self) -> Self:
        return type(self)(
            pl.concat([self.features, other.features.select(self.features.columns)]),
            np.concatenate([self.points, other.points]),
            np.concatenate([self.standing, other.standing]),
            np.concatenate([self.lasts, other.lasts]),
        )
