"""Timestamps, as tools and spreadsheets spell them. One without a zone is taken for UTC."""

import functools
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl
from dateutil.parser import parse

TIME = pl.Datetime("us", "UTC")

_HOUR, _DAY, _LEAP_YEAR = 3600, 86_400, 366 * 86_400
_NO_YEAR = datetime(1972, 1, 1)  # A leap year, so that every date without a year exists.
_STAMP = (
    r"(?i)^(?:(?<date>[^:]*?)[ T._,]+)??(?<hour>[012]?\d):(?<minute>\d\d)"
    r"\s*(?<half>[ap]m)?\s*"
    r"(?:(?<zone>[-+]\d\d):?(?<zone_minute>\d\d)?)?[a-z ]*(?<year> \d{4})?$"
)
_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.]\d\d(?:\d\d)?$"
_WITHOUT_DATE = r"^(\d{4})?$"
_WITHOUT_YEAR = r"^(\d\d?[-/.]\d\d?|[A-Za-z]{3} +\d\d?)$"
_LAST_AFTERNOON_HOUR = 7
_LONGEST_DISORDER = 2 * _HOUR  # A sensor writes a long flow after shorter ones that began later.


@dataclass
class Clock:
    """Reads the stamps of one input, at once or block by block, and remembers what they showed.

    With `twelve_hours`, a day comes before its month, and AM and PM may have been left out.
    """

    twelve_hours: bool = False
    problem: str | None = None
    """Why the order of the stamps cannot be told, if it cannot."""
    _month_first: bool | None = None
    _afternoon: bool | None = None
    _latest: float | None = None
    """The last stamp that had no date or no year, in seconds."""

    def read(self, stamps: pl.Series, files: pl.Series | None = None) -> pl.Series:
        """The time of each stamp, or null. `files` tells which file each came from."""
        epochs = stamps.cast(pl.Float64, strict=False)
        if epochs.null_count() > stamps.null_count() and stamps.str.contains(r"^\d+,\d+$").any():
            epochs = stamps.str.replace(",", ".").cast(pl.Float64, strict=False)
        if (
            epochs.is_between(1.99e13, 2.1e13).sum() > len(epochs) / 2
        ):  # No epoch, but as in 20250317090000.
            compact = epochs.cast(pl.Int64, strict=False).cast(pl.String)
            return compact.str.to_datetime("%Y%m%d%H%M%S", strict=False).cast(TIME).alias("time")
        times = _from_epochs(epochs.to_numpy())
        if epochs.null_count() == stamps.null_count():
            return times
        is_spelt = epochs.is_null() & stamps.is_not_null()
        file = pl.lit(0) if files is None else files.filter(is_spelt)
        rows = _split_at_the_hour(stamps.filter(is_spelt)).with_columns(file=file)
        # Stamps of one hour have the same stem, so few of those need the slow reading.
        stems = _parts(rows.select("file", "stem").unique())
        stems = stems.with_columns(start=self._midnights(stems))
        parts = rows.join(stems, ["file", "stem"], maintain_order="left")
        parts = parts.with_columns(pl.col("seconds") + pl.col("rest"))
        if self.twelve_hours and stems["is_bare"].any():
            parts = self._with_afternoons(parts)
        seconds = parts["start"] + parts["seconds"]
        if stems["date"].str.contains(f"{_WITHOUT_DATE}|{_WITHOUT_YEAR}").all() and seconds.count():
            seconds = self._unwrapped(stems, seconds)
        spelt = (seconds * 1e6).round().cast(pl.Int64, strict=False).cast(TIME).alias("time")
        return spelt if is_spelt.all() else times.scatter(is_spelt.arg_true(), spelt)

    def _midnights(self, parts: pl.DataFrame) -> pl.Series:
        """When each stamp's day began, in seconds. Files may order day and month differently."""
        dates = parts.select("file", "date").unique()
        shown = {file: _is_month_first(some["date"]) for (file,), some in dates.group_by("file")}
        if dates["date"].str.extract(r"^\d\d-\d\d-(\d\d)$").drop_nulls().n_unique() > 1:
            self.problem = "its years have two digits, and could be days. Write dates as 2025-03-17"
        known = [order for order in shown.values() if order is not None]
        self._month_first = known[0] if known else self._month_first
        usual = self._guess_order(dates["date"]) if self._month_first is None else self._month_first
        starts = [
            _midnight(date, usual if shown[file] is None else bool(shown[file]))
            for file, date in dates.rows()
        ]
        table = dates.with_columns(start=pl.Series(starts, dtype=pl.Float64))
        return parts.join(table, ["file", "date"], "left", maintain_order="left")["start"]

    def _guess_order(self, dates: pl.Series) -> bool:
        """Whether months come first, where no day is over 12. The number that varies is the day."""
        first, second = (dates.str.extract(_YEAR_LAST, at).drop_nulls() for at in (1, 2))
        if self.twelve_hours or second.n_unique() <= 1:
            return False
        if first.n_unique() > 1:
            self.problem = (
                f"{dates.min()!r} could be day first or month first. Write dates as 2025-03-17"
            )
        return True

    def _with_afternoons(self, parts: pl.DataFrame) -> pl.DataFrame:
        """Move hours 1 to 7 to the afternoon, in those files whose clock lacks its AM and PM."""
        bare = parts.filter("is_bare")
        shown = {file: _is_afternoon(some) for (file,), some in bare.group_by("file")}
        undecided = bare.filter(pl.col("file").is_in([f for f, s in shown.items() if s is None]))
        usual = _runs_past_noon(undecided) if undecided.height else None
        known = {found for found in shown.values() if found is not None}
        if usual is None:
            usual = self._afternoon or known == {True}
            if not known and self._afternoon is None and _has_both_halves(undecided):
                self.problem = "its hours lack AM and PM, and could be either. Write 24-hour times"
        self._afternoon = usual if known or usual else self._afternoon
        files = [file for file, found in shown.items() if (usual if found is None else found)]
        is_afternoon = pl.col("is_bare") & pl.col("file").is_in(files) & _is_early()
        return parts.with_columns(pl.col("seconds") + 12 * _HOUR * is_afternoon)

    def _unwrapped(self, stems: pl.DataFrame, seconds: pl.Series) -> pl.Series:
        """Stamps without a date run on past midnight, and those without a year past December."""
        lacks_date = stems["date"].str.contains(_WITHOUT_DATE).all()
        known = seconds.drop_nulls().to_numpy()
        start = known[0] if self._latest is None else self._latest
        running = np.unwrap(np.append(start, known), period=_DAY if lacks_date else _LEAP_YEAR)
        self._latest = float(running[-1])
        is_disordered = np.diff(running).min() < -_LONGEST_DISORDER
        if lacks_date and (is_disordered or stems["file"].n_unique() > 1):
            self.problem = "its times lack a date, and are not one run in order. Write dates too"
        return seconds.scatter(seconds.is_not_null().arg_true(), running[1:])


def _from_epochs(epochs: np.ndarray) -> pl.Series:
    """Each in seconds, or in the smaller unit that its size shows."""
    thousands = np.searchsorted([1e11, 1e14, 1e17], np.abs(epochs))
    micros = np.round(epochs * np.array([1e6, 1e3, 1, 1e-3])[thousands])
    known = np.where(
        np.abs(micros) < 2.5e17, micros, np.iinfo(np.int64).min
    )  # That is NumPy's NaT.
    return pl.Series("time", known.astype(np.int64).view("datetime64[us]")).cast(TIME)


def _split_at_the_hour(stamps: pl.Series) -> pl.DataFrame:
    """Each stamp's `stem`, with its minutes and seconds taken out, and those as the `rest`."""
    head, minute, tail = (pl.col("pieces").struct[at] for at in range(3))
    ending = pl.col("ending")
    second = tail.str.strip_suffix(ending).str.replace(",", ".", literal=True)
    rest = minute.cast(pl.Float64, strict=False) * 60 + second.cast(pl.Float64, strict=False)
    table = (
        stamps.to_frame("whole")
        .lazy()
        .with_columns(pieces=pl.col("whole").str.splitn(":", 3))
        .with_columns(ending=tail.str.strip_chars_start("0123456789.,"))
        .with_columns(rest=rest)
    )
    stem = pl.when(pl.col("rest").is_null()).then("whole").otherwise(head + ":00" + ending)
    return table.select(pl.col("rest").fill_null(0), stem=stem).collect(engine="in-memory")


def _parts(stems: pl.DataFrame) -> pl.DataFrame:
    """Adds each stem's `date` as text, its `hour` as written, and its UTC `seconds` in the day."""
    text = pl.col("stem").str.strip_chars()
    hour, minute, zone, zone_minute = (
        pl.col(name).cast(pl.Float64) for name in ("hour", "minute", "zone", "zone_minute")
    )
    half = pl.col("half").str.to_lowercase()
    hours = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    offset = (zone * 60 + zone.sign() * zone_minute.fill_null(0)).fill_null(0)
    date = (
        pl.when(hour.is_null())
        .then(text)
        .otherwise(pl.concat_str("date", "year", ignore_nulls=True))
    )
    return stems.with_columns(text.str.extract_groups(_STAMP).struct.unnest()).select(
        "file",
        "stem",
        hour=hour,
        date=date,
        seconds=(hours * 3600 + (minute - offset) * 60).fill_null(0),
        is_bare=half.is_null() & hour.is_not_null() & date.str.contains(_YEAR_LAST),
    )


@functools.lru_cache(maxsize=1024)
def _midnight(date: str, month_first: bool) -> float | None:
    if re.match(_WITHOUT_DATE, date):
        return (datetime(int(date or 1970) or 1, 1, 1) - datetime(1970, 1, 1)).total_seconds()
    if ":" not in date and re.search(r"\d", date) and len(date) < 40:
        with suppress(ValueError, OverflowError):
            day_first = not month_first and bool(re.match(_YEAR_LAST, date))
            day = parse(date, default=_NO_YEAR, dayfirst=day_first, ignoretz=True)
            return (day - datetime(1970, 1, 1)).total_seconds()
    return None


def _is_month_first(dates: pl.Series) -> bool | None:
    first, second = (dates.str.extract(_YEAR_LAST, at).cast(pl.Int32) for at in (1, 2))
    return False if (first > 12).any() else True if (second > 12).any() else None


def _is_early() -> pl.Expr:
    return pl.col("hour").is_between(1, _LAST_AFTERNOON_HOUR)


def _has_both_halves(parts: pl.DataFrame) -> bool:
    return bool(parts.group_by("date").agg(both=_is_early().n_unique() > 1)["both"].any())


def _is_afternoon(parts: pl.DataFrame) -> bool | None:
    """Whether a file's hours 1 to 7 are afternoon. None if the signs are absent or clash."""
    if not parts["hour"].is_between(1, 12).all():
        return False
    place = pl.col("index")
    first, last = (place.filter(~_is_early()).quantile(q).over("date") for q in (0.05, 0.95))
    before, after = (
        parts.with_row_index()
        .select(
            before=(place < first).filter(_is_early()).mean(),
            after=(place > last).filter(_is_early()).mean(),
        )
        .fill_null(0)
        .row(0)
    )
    # Within each date, since one day's late start says nothing of the order of the rows.
    in_day = pl.col("seconds", "index") - pl.col("seconds", "index").mean().over("date")
    late = parts.with_row_index().filter(~_is_early()).select(in_day)
    is_newest_first = late.select(pl.corr("seconds", "index") < -0.5).item()
    by_order = (after > before) != bool(is_newest_first) if max(before, after) > 0.95 else None
    signs = {by_order, _runs_past_noon(parts)} - {None}
    return signs.pop() if len(signs) == 1 else None


def _runs_past_noon(parts: pl.DataFrame) -> bool | None:
    """True if traffic runs on from 12:59 to 1:00 and pauses before 8:00. False if the reverse."""
    early, late = (parts.filter(side)["seconds"].to_numpy() for side in (_is_early(), ~_is_early()))
    if not (len(early) and len(late)):
        return None
    at_one, at_eight = early.min() + 12 * _HOUR - late.max(), late.min() - early.max()
    if min(at_one, at_eight) < _HOUR / 2 < _HOUR < max(at_one, at_eight):
        return bool(at_one < at_eight)
    return None
