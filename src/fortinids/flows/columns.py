"""Matching a file's header to the columns that a job needs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from fortinids.errors import InputError, choices, listing
from fortinids.flows.dialects import ANY_TABLE, DIALECTS, Dialect, Role, recognise
from fortinids.flows.dialects.base import LABEL_KEYS
from fortinids.flows.table import Schema

FEATURE_ROLES = (Role.NUMBER, Role.CATEGORY, Role.UNDECIDED)


@dataclass(frozen=True)
class Column:
    position: int
    role: Role


@dataclass
class Matcher:
    """Matches one header after another. A column keeps the name it was first met under.

    With a `schema`, the features are the schema's. Without one, they are all that may be used.
    """

    schema: Schema | None = None
    ignore: Collection[str] = ()
    keep: Collection[str] = ()
    left_out: dict[str, str] = field(default_factory=dict)
    _dialect: Dialect | None = None
    _names: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.schema:
            self._dialect = DIALECTS[self.schema.dialect]

    @property
    def dialect(self) -> Dialect:
        return self._dialect or ANY_TABLE

    def meet(self, file: str, header: Sequence[str]) -> None:
        """Recognise a file's dialect, and refuse one that does not go with the others."""
        found = recognise(header)
        known = self._dialect or found
        if (found.edition_of or found.name) == (known.edition_of or known.name):
            self._dialect = found if found.edition_of else known
        # A file that has lost a telling column is better told which one, further on.
        elif not (self.schema and ANY_TABLE in (found, known)):
            others = "the training flows" if self.schema else "the files before it"
            raise InputError(
                f"{file} is in the {found.title} format, but {others} are in the "
                f"{known.title} format. Give files of one format."
            )

    def columns(self, file: str, header: Sequence[str]) -> dict[str, Column]:
        """Every distinct column of a header, by its lasting name."""
        key, required = self.dialect.key, self._required()
        self._names |= {key(name): name for name in required}
        keys = list(map(key, header))
        ignored, kept = set(map(key, self.ignore)), set(map(key, self.keep))
        overruled = dict.fromkeys(self.dialect.broken(keys), Role.BROKEN)
        overruled |= dict.fromkeys(kept, Role.UNDECIDED)
        found: dict[str, Column] = {}
        for position, (spelt, known_as) in enumerate(zip(header, keys, strict=True)):
            name = self._names.setdefault(known_as, spelt)
            if name in found:
                self.left_out[f"{spelt} (column {position + 1})"] = "repeats an earlier column"
            elif known_as in ignored:
                self.left_out[name] = "ignored on request"
            else:
                role = required.get(name) or overruled.get(known_as) or self.dialect.role(spelt)
                found[name] = Column(position, role)
        if missing := [name for name in required if name not in found]:
            raise InputError(
                f"{file} lacks the column {listing(missing, most=4)}, which the training "
                f"flows had. Give {self.dialect.title} flows with the same columns."
            )
        if self.schema:
            return {n: c for n, c in found.items() if n in required or c.role not in FEATURE_ROLES}
        return found

    def check_named_columns(self, where: str) -> None:
        for name in (*self.ignore, *self.keep):
            if self.dialect.key(name) not in self._names:
                known = self._names.values()
                raise InputError(f"{where} has no column {name!r}. {choices(name, known)}")

    def label_positions(self, file: str, header: Sequence[str], given: str | None) -> list[int]:
        """Where the labels are, and then any second label, which may name the family.

        The first is as the user says, else as the model learnt, else as the usual names go.
        """

        def key(name: str) -> str:
            return self.dialect.key(name).replace(" ", "")

        positions = {key(name): at for at, name in reversed(list(enumerate(header)))}
        given = None if given is None else str(given)  # pandas may name a column by a number.
        if given is not None and key(given) not in positions:
            raise InputError(f"{file} has no column {given!r}. {choices(given, header)}")
        learnt = self.schema.label if self.schema else None
        named = [name for name in (given, learnt) if name is not None]
        passed_over = set(map(key, (*self.ignore, *self.keep, *self._required())))
        keys = [*map(key, named), *(k for k in map(key, LABEL_KEYS) if k not in passed_over)]
        return list(dict.fromkeys(positions[k] for k in keys if k in positions))[:2]

    def _required(self) -> dict[str, Role]:
        if self.schema is None:
            return {}
        numbers = dict.fromkeys(self.schema.numbers, Role.NUMBER)
        return numbers | dict.fromkeys(self.schema.categories, Role.CATEGORY)
