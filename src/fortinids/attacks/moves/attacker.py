"""The attacker's budget."""

import functools
import tomllib
from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, FiniteFloat, ValidationError

from fortinids.errors import InputError, choices, explain
from fortinids.internal.settings import Rate, Settings, Size, listed
from fortinids.io.outputs import PathLike

MTU = 1460
"""The most payload in a packet."""


class Move(StrEnum):
    """Something that the sender of a flow can do to it."""

    PADDING = "padding"
    PACKETS = "packets"
    DELAY = "delay"
    PIECES = "pieces"
    TTL = "ttl"
    WINDOW = "window"
    TOS = "tos"
    OPTIONS = "options"
    FLAGS = "flags"
    CLOSING = "closing"


class MutableColumn(Settings):
    """A column that the attacker can change by up to `by`, and not past `least` or `most`."""

    name: str
    by: Rate
    direction: Literal["up", "down", "both"] = "up"
    least: FiniteFloat | None = None
    most: FiniteFloat | None = None
    whole: bool = False


def _named(columns: Any) -> Any:
    if isinstance(columns, Mapping) and all(isinstance(r, Mapping) for r in columns.values()):
        return [{"name": name, **rules} for name, rules in columns.items()]
    return columns


def _known_moves(names: Any) -> Any:
    if not isinstance(names, str | list | tuple):
        return names
    folded = [str(name).strip().casefold() for name in listed(names)]
    for name in folded:
        if name not in tuple(Move):
            raise ValueError(f"there is no move {name!r}. {choices(name, map(str, Move))}")
    return [move for move in Move if move in folded]


class Attacker(Settings):
    """The budget of one who sends a flow. To keep the attack working, they can only add to it."""

    padding: Size = 100
    """Bytes added to each packet."""
    packets: Size = 10
    """Packets added to the flow."""
    packet_size: Size = 1000
    """Bytes of payload in each of those."""
    seconds: Size = 120
    """Time added to the flow."""
    stretch: Annotated[float, Field(ge=1)] = 100
    """How many times longer the flow may take."""
    headers: bool = True
    """Whether the attacker sets the TTL, type of service, window, options, flags and closing."""
    pieces: Annotated[int, Field(ge=1, le=100)] = 4
    """Into how many flows the attacker may split one on purpose."""
    only: Annotated[tuple[Move, ...] | None, BeforeValidator(_known_moves)] = None
    """The moves that the attacker may make, if not all."""
    active_timeout: Annotated[int, Field(ge=0, le=10**9)] | None = None
    """Seconds after which the sensor ends any flow, if not its default. 0 is never."""
    idle_timeout: Annotated[int, Field(ge=0, le=10**9)] | None = None
    """Seconds of silence after which the sensor ends a flow, if not its default. 0 is never."""
    columns: Annotated[tuple[MutableColumn, ...], BeforeValidator(_named)] = ()
    """For any other table: the columns that can change. They take the place of the moves above."""

    @classmethod
    def read(cls, source: PathLike | Mapping[str, Any] | None, **changes: Any) -> Self:
        """The budget in a TOML file or a dictionary of that shape, with `changes` to its keys."""
        is_file = isinstance(source, str | Path)
        name = str(source) if is_file else "The attacker"
        try:
            given = tomllib.loads(Path(name).read_text("utf-8-sig")) if is_file else source or {}
            return cls.model_validate({**given, **changes})  # type: ignore[dict-item]
        except (OSError, tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(f"{name} cannot be read as TOML: {error}. Correct it.") from None
        except ValidationError as error:
            raise InputError(f"{name}: {explain(error)}") from None

    @property
    def moves(self) -> frozenset[Move]:
        """The moves for which there is any budget."""
        return _moves_of(self)

    def limit(self, move: Move) -> float:
        """The most bytes of padding, packets, seconds of delay or cuts; else 1. Without it, 0."""
        limits = {
            Move.PADDING: self.padding,
            Move.PACKETS: self.packets,
            Move.DELAY: self.seconds,
            Move.PIECES: self.pieces - 1,
        }
        return limits.get(move, 1) if move in self.moves else 0

    def in_words(self) -> str:
        """What the attacker may do, as a list in one line."""
        if self.columns:
            return "; ".join(f"{c.name} {c.direction} by up to {c.by:g}" for c in self.columns)
        words = {
            Move.PADDING: f"up to {self.padding:g} bytes of padding on each packet",
            Move.PACKETS: f"{self.packets:g} more packets of up to {self.packet_size:g} bytes",
            Move.DELAY: f"{self.seconds:g} s of delay, at most {self.stretch:g} times slower",
            Move.PIECES: f"splitting into {self.pieces} flows",
            Move.TTL: "any TTL",
            Move.WINDOW: "any TCP window",
            Move.TOS: "any type of service",
            Move.OPTIONS: "any TCP options",
            Move.FLAGS: "any PSH, URG, ECE and CWR flags",
            Move.CLOSING: "any way of closing",
        }
        return "; ".join(words[move] for move in Move if move in self.moves) or "no moves"

    def times(self, factor: float) -> Self:
        """An attacker with every budget multiplied."""
        amounts = {
            n: factor * getattr(self, n) for n in ("padding", "packets", "packet_size", "seconds")
        }
        columns = tuple(c.model_copy(update={"by": factor * c.by}) for c in self.columns)
        rest = {"stretch": 1 + factor * (self.stretch - 1), "headers": self.headers and factor > 0}
        pieces = 1 + int(factor * (self.pieces - 1) + 1e-9)
        return self.model_copy(update=amounts | rest | {"columns": columns, "pieces": pieces})


@functools.lru_cache(maxsize=64)
def _moves_of(attacker: Attacker) -> frozenset[Move]:
    budgets = {
        Move.PADDING: attacker.padding >= 1,
        Move.PACKETS: attacker.packets >= 1,
        Move.DELAY: attacker.seconds > 0 and attacker.stretch > 1,
        Move.PIECES: attacker.pieces > 1,
    }
    allowed = Move if attacker.only is None else attacker.only
    return frozenset(move for move in allowed if budgets.get(move, attacker.headers))
