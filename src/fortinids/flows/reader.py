"""Reading flows block by block, in bounded memory."""

from collections.abc import Collection, Iterator, Sequence

import polars as pl

from fortinids.flows.columns import Matcher
from fortinids.flows.connections import column_for, connections_in
from fortinids.flows.flows import NUMBER_OF_ROW, Flows, Schema
from fortinids.flows.labels import DETAIL, LABEL
from fortinids.flows.parser import FILE, UNREADABLE, Parser
from fortinids.flows.times import TIME, Clock
from fortinids.io.records import nulls
from fortinids.io.sources import Sources


class FlowReader:
    """Reads flows that must have the columns of `like`, such as a model's schema.

    Args:
        like: The schema.
        labelled: Also read the labels, for `families`.
        label: The column of labels, if it is not the schema's.
        benign: The labels that mean benign, if they are not the schema's.
        first_row: The number of the first record. The count runs on from one source to the next.
    """

    def __init__(
        self,
        like: Schema,
        *,
        labelled: bool = False,
        label: str | None = None,
        benign: str | Collection[str] = (),
        first_row: int = 0,
    ) -> None:
        matcher = Matcher(like, None if label is None else str(label))
        self._parser = Parser(matcher, counts_labels=labelled, first_row=first_row)
        self._like, self._benign = like, strings(benign)
        self._clock = Clock(matcher.dialect.has_twelve_hour_clock)
        self._labels: list[pl.DataFrame] | None = [] if labelled else None
        self.account = self._parser.account

    @property
    def next_row(self) -> int:
        """The number that the next record will get."""
        return self._parser.next_row

    def blocks(self, sources: Sources) -> Iterator[Flows]:
        """Blocks of flows, without families: what a label means is known only at the end."""
        for table in self._parser.tables(sources):
            if self._labels is not None:
                self._labels.append(table.select(LABEL, DETAIL))
            yield as_flows(table, self._parser, self._like, nulls(table.height), self._clock)

    def families(self) -> pl.Series:
        """The family of each flow that was read, or null. Those without one count as skipped."""
        family = self.families_if_any()
        self.account.skip_unlabelled(self._parser.labels.column)
        return family

    def families_if_any(self) -> pl.Series:
        """The same for a job that can use flows without labels, so that none counts as skipped."""
        return self._parser.meaning(self._benign).of(pl.concat(self._labels or ()))


def as_flows(
    table: pl.DataFrame,
    parser: Parser,
    schema: Schema,
    family: pl.Series,
    clock: Clock,
    more_identity: Sequence[str] = (),
) -> Flows:
    """The flows in a table of the parser's."""
    matcher, account = parser.matcher, parser.account
    features = sorted((*schema.numbers, *schema.categories), key=matcher.dialect.key)
    identity = [NUMBER_OF_ROW, *(matcher.names[key] for key in matcher.identity), *more_identity]
    if "time" in matcher.roles:
        stamps = table[column_for("time")]
        if "date" in matcher.roles:
            stamps = table[column_for("date")].str.strip_chars() + " " + stamps
        times = clock.read(stamps, table[FILE])
        account.unclear_time = clock.problem
    else:
        times = nulls(table.height).cast(TIME)
    seconds_per_unit = matcher.dialect.seconds_per_unit(parser.units)
    return Flows(
        features=pl.DataFrame([table[name] for name in features]),
        family=family.alias("family"),
        identity=pl.DataFrame([table[name] for name in identity]),
        connections=connections_in(table, matcher.roles, times, seconds_per_unit),
        unreadable=table[UNREADABLE].alias("unreadable"),
        schema=schema,
        account=account,
    )


def strings(values: object) -> list[str]:
    """One value or several, as a list of texts."""
    many = isinstance(values, Collection) and not isinstance(values, str)
    return [str(value) for value in (values if many else [values])]  # type: ignore[attr-defined]
