"""Pieces that a meter writes turned round, with the victim as their source.

Most meters take the sender of a flow's first packet for its source. An attacker who cuts a flow
just before a reply therefore gets a piece in which the two sides have changed columns.
"""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from fortinids.attacks.moves.columns import SIGNED, Column
from fortinids.attacks.moves.entries import Entry
from fortinids.attacks.moves.spans import Span
from fortinids.flows.dialects import Dialect
from fortinids.internal.arrays import LARGEST_FLOAT, Matrix
from fortinids.model.fitted.encoder import STATES

_SOURCE_PORT = 50_000
"""One that a client might use. The bounds allow any."""


class Sides(NamedTuple):
    """How a meter names its two sides. A column that this says nothing of can take any value."""

    words: Mapping[str, str]
    """A part of the names of the source's columns, and what the destination's have for it."""
    port: str | None = None
    """The column of the destination's port."""
    alike: str = ""
    """A pattern for the columns that treat both sides alike, beside plain sizes and gaps."""
    unlike: str = ""
    """A pattern for the columns that have a twin on the other side, but are measured otherwise."""

    def twin(self, name: str) -> str | None:
        """The name of the other side's column, if the name is of one side's."""
        for pair in self.words.items():
            for ours, theirs in pair, pair[::-1]:
                if ours in name:
                    return name.replace(ours, theirs)
        return None


class Turning(NamedTuple):
    """What turning does to the columns of encoded rows, by their positions."""

    twins: dict[int, int]
    """The columns that take another's value."""
    unbounded: dict[int, Span]
    """The columns of which nothing is known for sure."""
    port: int | None

    @classmethod
    def of(
        cls,
        sides: Sides,
        protocol: str,
        columns: Sequence[Column],
        entries: Sequence[Entry],
        dialect: Dialect,
    ) -> Self:
        key = dialect.key
        names = {key(name): name for column in columns for name in column.spelt_out}
        numbers = {key(entry.name): entry.at for entry in entries if isinstance(entry.at, int)}
        twins, unbounded = {}, dict[int, Span]()
        for entry in entries:
            name = names.get(key(entry.name), "")
            is_of_both = (entry.column.quantity or "").startswith(("both.", "gaps."))
            if name and (name == protocol or is_of_both or re.fullmatch(sides.alike, name)):
                continue
            if not isinstance(entry.at, int):
                unbounded |= dict.fromkeys(entry.positions, entry.at.any_value)
                continue
            if (twin := sides.twin(name)) and key(twin) in numbers:
                twins[entry.at] = numbers[key(twin)]
            if entry.at not in twins or re.fullmatch(sides.unlike, name):
                unbounded[entry.at] = SIGNED
                if entry.state is not None:
                    unbounded[entry.state] = Span(0, len(STATES) - 1)
        return cls(twins, unbounded, numbers.get(key(sides.port)) if sides.port else None)

    def rows(self, x: Matrix) -> Matrix:
        """Some pieces, turned round. A column without a twin keeps its value, as an estimate."""
        turned = x.copy()
        turned[:, list(self.twins)] = x[:, list(self.twins.values())]
        if self.port is not None:
            turned[:, self.port] = _SOURCE_PORT
        return turned

    def boxes(self, low: Matrix, high: Matrix) -> tuple[Matrix, Matrix]:
        """Boxes around the pieces of these boxes, once they are turned round."""
        low, high = self.rows(low), self.rows(high)
        for at, span in self.unbounded.items():
            low[:, at], high[:, at] = max(span.low, -LARGEST_FLOAT), min(span.high, LARGEST_FLOAT)
        return low, high
