"""The moves of an attacker who sends the packets, for any meter that has a table of columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from fortinids.attacks.moves.attacker import Move
from fortinids.attacks.moves.base import (
    Amounts,
    Bounds,
    Moves,
    Owner,
    Ownership,
    Pieces,
    Values,
    with_changes,
)
from fortinids.attacks.moves.bounding import bounds_of
from fortinids.attacks.moves.change import FLAG_KNOBS, Change, Knob, in_words
from fortinids.attacks.moves.columns import BY_BYTES, Column
from fortinids.attacks.moves.disguised import Disguised
from fortinids.attacks.moves.entries import Entry, entries_of, layout_of
from fortinids.attacks.moves.ranges import Witness
from fortinids.attacks.moves.record import Layout, Records, Traffic, likely_traffic
from fortinids.attacks.moves.rewriting import rewritten
from fortinids.attacks.moves.sensor import NEVER, TCP_HEADER, Framing, Sensor, Timeouts
from fortinids.attacks.moves.splitting import Piece, count_pieces
from fortinids.attacks.moves.turning import Sides, Turning
from fortinids.flows.dialects import Dialect
from fortinids.internal.arrays import Indices, Mask, Matrix, Scores

_USUAL_OPTIONS = 12
_ROWS_IN_CACHE = 3000
_ROWS_WORTH_TWO_PASSES = 500
"""A pass has a fixed cost, which fewer rows do not repay by the pieces that it rules out."""


@dataclass(frozen=True)
class PacketMoves(Moves):
    """Moves on packets. A subclass describes one meter: its columns, sizes and timeouts."""

    columns: ClassVar[Sequence[Column]]
    required: ClassVar[tuple[str, ...]]
    """The columns without which no move can be worked out. Of "A or B", either will do."""
    protocol: ClassVar[str]
    """The column that names the protocol."""
    framing: ClassVar[Framing]
    timeouts: ClassVar[Timeouts] = Timeouts()
    """The meter's defaults."""
    timeouts_in_words: ClassVar[str | None] = None
    """For a meter whose timeouts depend on the flow."""
    tick_seconds: ClassVar[float] = 1e-6
    sides: ClassVar[Sides] = Sides({})
    witness_rules: ClassVar[tuple[Witness, ...]] = BY_BYTES
    caveats: ClassVar[tuple[str, ...]] = ()
    """Assumptions that are particular to this meter."""

    dialect: Dialect
    units: str | None

    __hash__ = Moves.__hash__

    def may_be_tcp(self, records: Records) -> Values:
        return records.may_be(self.protocol, "tcp", 6)

    def is_tcp(self, records: Records) -> Values:
        return self.may_be_tcp(records) & ~records.may_be(self.protocol, "udp", 17)

    def is_one_way(self, records: Records) -> Values:
        """Whether each record leaves out the victim's replies."""
        return records.zero > 0

    def has_handshake(self, records: Records) -> Values:
        """Whether each record shows a whole TCP handshake. It matters if none has a duration."""
        return records.zero > 0

    def framing_of_sizes(self) -> Framing:
        return self.framing

    def timeouts_of(self, records: Records, is_answered: Values) -> Timeouts:
        return self.timeouts

    def header(self, records: Records, traffic: Traffic) -> Values:
        """The usual bytes of the sender's TCP header. Few meters say, so this is an estimate."""
        options = traffic.own.minimum - self.framing_of_sizes().bare_tcp
        return TCP_HEADER + _USUAL_OPTIONS * (options >= _USUAL_OPTIONS)

    def sensor(self, records: Records) -> Sensor:
        per_second = round(1 / self.dialect.seconds_per_unit(self.units))
        given = self.attacker.active_timeout, self.attacker.idle_timeout

        def timeouts(is_answered: Values) -> Timeouts:
            pairs = zip(given, self.timeouts_of(records, is_answered), strict=True)
            return Timeouts(*(per_second * (u if s is None else s or NEVER) for s, u in pairs))

        return Sensor(
            self.framing_of_sizes(),
            per_second,
            round(self.tick_seconds * per_second, 9),
            timeouts(records.quantity("victim.count", records.zero) > 0),
            timeouts(records.zero > 0),
            self.may_be_tcp(records),
            self.is_tcp(records),
            self.is_one_way(records),
            self.has_handshake(records),
        )

    @cached_property
    def entries(self) -> tuple[Entry, ...]:
        return entries_of(self.encoder, self.columns, self.dialect)

    @cached_property
    def layout(self) -> Layout:
        return layout_of(self.entries, self.dialect)

    @cached_property
    def turning(self) -> Turning:
        return Turning.of(self.sides, self.protocol, self.columns, self.entries, self.dialect)

    @cached_property
    def is_free(self) -> Mask:
        chosen = sum(entry.knob is not None for entry in self.entries)
        return np.arange(len(Knob) + chosen) > Knob.PIECES

    @cached_property
    def _possible(self) -> frozenset[Move]:
        """The budget's moves, with the splitting that slowing down can bring."""
        moves = self.attacker.moves
        return moves | {Move.PIECES} if Move.DELAY in moves else moves

    @cached_property
    def owners(self) -> tuple[Ownership, ...]:
        found: dict[int, Ownership] = {}
        for entry in self.entries:
            name, column = entry.name, entry.column
            owned = Ownership(
                name, column.owner, column.reason, bool(column.bound or not column.by)
            )
            if column.by and column.by.isdisjoint(self._possible):
                owned = Ownership(name, Owner.FIXED, "No move in the budget changes it.", True)
            found |= dict.fromkeys(entry.positions, owned)
        unread = Owner.FIXED, "The model does not get it.", True
        return tuple(
            found.get(at, Ownership(n, *unread)) for at, n in enumerate(self.encoder.sources)
        )

    def unreliable_columns(self, x: Matrix) -> Mask:
        found = np.zeros(x.shape[1], bool)
        for entry in self.entries:
            column = entry.column
            found[entry.positions] = not (
                column.is_reliable or column.by.isdisjoint(self._possible)
            )
        return found

    @property
    def witnesses(self) -> tuple[str, ...]:
        return self.witness_rules if Move.PIECES in self._possible else super().witnesses

    @property
    def assumptions(self) -> tuple[str, ...]:
        found = [
            f"The attacker keeps within this budget: {self.attacker.in_words()}.",
            "The attack keeps its protocol, its port and its own packets, whole and in their "
            "order, and gets no faster. Only the empty packets that close a connection may be "
            "left out.",
            "The victim's replies stay as they were: added packets draw no more of them, and the "
            "sender's options and way of closing do not change them.",
            "The sensor writes the attacker as the source of a flow that is not split, and joins "
            "no other flow to it. A packet at which it ends the flow early, such as a FIN, counts "
            "as splitting.",
        ]
        if Move.PIECES in self._possible:
            found += [
                "A split flow is caught if any piece is. Its pieces share out its packets, and one "
                "that opens with a reply may be written with the victim as its source.",
                f"The sensor ends a flow {self._timeouts_in_words}.",
            ]
        return (*found, *self.caveats)

    @property
    def _timeouts_in_words(self) -> str:
        given = self.attacker.active_timeout, self.attacker.idle_timeout
        if self.timeouts_in_words and None in given:
            if given == (None, None):
                return self.timeouts_in_words
            return f"as you have set, and otherwise {self.timeouts_in_words}"
        active, idle = (
            u if s is None else s or NEVER for s, u in zip(given, self.timeouts, strict=True)
        )
        parts = {f"after {active:g} s": active, f"after {idle:g} s of silence": idle}
        return ", or ".join(words for words, s in parts.items() if s < NEVER) or "by no timeout"

    def bounds(self, x: Matrix, witness: int = 0) -> Bounds:
        rule = self.witness_rules[witness]
        tables = self.entries, self.layout, self.turning
        return bounds_of(x, *tables, self.sensor, self.attacker, rule)

    def _planned(self, x: Matrix, amounts: Amounts) -> tuple[Records, Sensor, Traffic, Change]:
        records = Records(x, self.layout)
        sensor = self.sensor(records)
        traffic = likely_traffic(records, sensor.per_second)
        return records, sensor, traffic, Change.of(amounts.T.copy(), self.attacker, sensor, traffic)

    def _piece(self, x: Matrix, amounts: Amounts, nth: Indices) -> tuple[Matrix, Indices]:
        """The `nth` piece of each row, and how many pieces the row has."""
        moved, counts = np.empty_like(x), np.empty(len(x), np.intp)
        for rows in np.array_split(np.arange(len(x)), len(x) // _ROWS_IN_CACHE + 1):
            records, sensor, traffic, change = self._planned(block := x[rows], amounts[rows])
            counts[rows] = count = count_pieces(traffic, change, sensor)
            piece = Piece.cut(traffic, change, sensor, count, nth[rows])
            disguised = Disguised(records, sensor, traffic, piece, self.header(records, traffic))
            moved[rows] = with_changes(block, rewritten(self._moving, disguised))
            turned = rows[piece.is_turned]
            moved[turned] = self.turning.rows(moved[turned])
        return moved, counts

    @cached_property
    def _moving(self) -> list[Entry]:
        return [entry for entry in self.entries if not entry.column.by.isdisjoint(self._possible)]

    def _lead(self, x: Matrix, amounts: Amounts) -> tuple[Matrix, Indices]:
        return self._piece(x, amounts, np.zeros(len(x), np.intp))

    def _from(self, first: int, x: Matrix, amounts: Amounts, counts: Indices) -> Pieces:
        """The pieces from the `first` on, of rows with so many pieces. The lead is the 0th."""
        row = np.repeat(np.arange(len(x)), counts - first)
        nth = first + np.arange(len(row)) - np.searchsorted(row, row)
        return Pieces(row, self._piece(x[row], amounts[row], nth)[0])

    def apply(self, x: Matrix, amounts: Amounts) -> Matrix:
        unturned = amounts.copy()
        unturned[:, Knob.TURN] = 0
        return self._lead(x, unturned)[0]

    def pieces(self, x: Matrix, amounts: Amounts) -> Pieces:
        _, sensor, traffic, change = self._planned(x, amounts)
        return self._from(0, x, amounts, count_pieces(traffic, change, sensor).astype(np.intp))

    def worst(
        self,
        score: Callable[[Matrix], Scores],
        x: Matrix,
        amounts: Amounts,
        enough: Scores | float = np.inf,
    ) -> tuple[Scores, Matrix]:
        if not len(x):
            return np.zeros(0), x
        if len(x) < _ROWS_WORTH_TWO_PASSES:
            found, scores = x.copy(), np.full(len(x), -np.inf)
            row, unscored = self.pieces(x, amounts)
        else:
            found, counts = self._lead(x, amounts)
            scores = np.array(score(found))
            if ((counts := np.where(scores > enough, 1, counts)) == 1).all():
                return scores, found
            row, unscored = self._from(1, x, amounts, counts)
        answers = score(unscored)
        np.maximum.at(scores, row, answers)
        is_worst = answers == scores[row]
        found[row[is_worst]] = unscored[is_worst]
        return scores, found

    def cost(self, amounts: Amounts) -> Scores:
        spent = amounts.copy()  # Only whole packets are sent, and whole cuts made.
        for knob, move in (Knob.PACKETS, Move.PACKETS), (Knob.PIECES, Move.PIECES):
            limit = self.attacker.limit(move)
            spent[:, knob] = np.floor(spent[:, knob] * limit + 1e-9) / max(limit, 1)
        spent[:, Knob.SIZE] *= spent[:, Knob.PACKETS] > 0
        return super().cost(spent)

    def alone(self, level: float) -> list[Amounts]:
        single = level * np.eye(len(self.is_free))
        knobs = [Knob.PADDING, Knob.PACKETS, Knob.DELAY, Knob.TTL, Knob.WINDOW, Knob.TOS]
        knobs += [Knob.OPTIONS, Knob.CLOSING, *FLAG_KNOBS[:-1], Knob.PIECES]
        chosen = single[len(Knob) :]
        return [*single[knobs], single[Knob.PACKETS] + single[Knob.SIZE], *chosen]

    def describe(self, amounts: Amounts) -> str:
        chosen = [e.name for e in self.entries if e.knob is not None and amounts[e.knob]]
        parts = in_words(amounts, self.attacker), *(f"another {name}" for name in chosen)
        return " and ".join(filter(None, parts))
