"""Matching a file's header to the columns that a job needs."""

from collections.abc import Collection
from dataclasses import dataclass, field

from fortinids.errors import InputError, choices, listing
from fortinids.flows.dialects import ANY_TABLE, DIALECTS, Dialect, Role, recognise
from fortinids.flows.dialects.base import LABEL_KEYS
from fortinids.flows.files import Table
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
    left_out: dict[str, str] = field(default_factory=dict)
    _dialect: Dialect | None = None
    _names: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.schema:
            self._dialect = DIALECTS[self.schema.dialect]

    @property
    def dialect(self) -> Dialect:
        return self._dialect or ANY_TABLE

    def columns(self, table: Table) -> dict[str, Column]:
        """Every distinct column of the table, by its lasting name."""
        self._check_dialect(table)
        key = self.dialect.key
        required = self._required()
        self._names |= {key(name): name for name in required}
        ignored = set(map(key, self.ignore))
        found: dict[str, Column] = {}
        for position, spelt in enumerate(table.header):
            name = self._names.setdefault(key(spelt), spelt)
            if name in found:
                self.left_out[f"{spelt} (column {position + 1})"] = "repeats an earlier column"
            elif key(spelt) in ignored:
                self.left_out[name] = "ignored on request"
            else:
                found[name] = Column(position, required.get(name) or self.dialect.role(spelt))
        if missing := [name for name in required if name not in found]:
            raise InputError(
                f"{table.name} lacks the column {listing(missing, most=4)}, which the training "
                f"flows had. Give {self.dialect.title} flows with the same columns."
            )
        if self.schema:
            return {n: c for n, c in found.items() if n in required or c.role not in FEATURE_ROLES}
        return found

    def check_ignored(self, where: str) -> None:
        for name in self.ignore:
            if self.dialect.key(name) not in self._names:
                known = self._names.values()
                raise InputError(f"{where} has no column {name!r}. {choices(name, known)}")

    def label_position(self, table: Table, given: str | None) -> int:
        """Where the labels are: as the user says, else as the model learnt, else by name."""
        key = self.dialect.key
        positions = {key(name): at for at, name in reversed(list(enumerate(table.header)))}
        learnt = [self.schema.label] if self.schema else []
        for name in [given] if given is not None else [*learnt, *LABEL_KEYS]:
            if key(name) in positions:
                return positions[key(name)]
        if given is not None:
            raise InputError(
                f"{table.name} has no column {given!r}. {choices(given, table.header)}"
            )
        raise InputError(
            f"{table.name} has no column of labels, which this needs. Name it with --label, "
            "and its benign values with --benign."
        )

    def _required(self) -> dict[str, Role]:
        if self.schema is None:
            return {}
        numbers = dict.fromkeys(self.schema.numbers, Role.NUMBER)
        return numbers | dict.fromkeys(self.schema.categories, Role.CATEGORY)

    def _check_dialect(self, table: Table) -> None:
        found = recognise(table.header)
        self._dialect = self._dialect or found
        # A file that has lost a telling column is better told which one, further on.
        if found is self._dialect or (self.schema and ANY_TABLE in (found, self._dialect)):
            return
        others = "the training flows" if self.schema else "the files before it"
        raise InputError(
            f"{table.name} is in the {found.title} format, but {others} are in the "
            f"{self._dialect.title} format. Give files of one format."
        )
