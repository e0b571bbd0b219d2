"""Learning the baseline from the training flows."""

from collections import defaultdict

import polars as pl

from fortinids.internal.arrays import Scores
from fortinids.model.baseline import DAY_SECONDS, DEFAULT_PER_DAY, HOLE_MINUTES, Baseline
from fortinids.serving.incidents.allowing import Rules
from fortinids.serving.incidents.conversations import measure_conversations
from fortinids.serving.incidents.findings import find
from fortinids.serving.incidents.floods import measure_floods
from fortinids.serving.incidents.grouping import group
from fortinids.serving.incidents.keys import keyed
from fortinids.serving.incidents.measures import MEASURES, named_service
from fortinids.serving.incidents.records import MINUTE, key, records, with_hosts
from fortinids.serving.incidents.store import Store, Windows
from fortinids.serving.incidents.tails import MOST_SERVICES, WITNESSES, fit_tail

_WINDOW_MINUTES = (1, 2, 5, 10, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720, 1440)
_NEARLY = 0.9
"""A log that covers this share of a window counts as covering it."""
_MANY_SOURCES = 20
"""With fewer, each pair of hosts is a sample, or nothing could ever be usual."""
_UNSEEN_HOURS_FACTOR = 5
"""A baseline under a day may have missed the busy hours. Its rates are raised by this much."""
_MOST_PER_DAY, _MOST_SCORES = 500, 20_000
_MARGIN_WITHOUT_ALERTS = 0.25
"""Half of what a classifier's score has above its threshold."""
_FEW_ALERTS = 20


class BaselineLearner:
    """Takes all training flows, block by block and in any order, and gives their `Baseline`."""

    def __init__(self) -> None:
        self._store, self._held_back = Store(), Store()
        self._quiet_flows, self._shortfall = 0, 0.0

    def feed(self, connections: pl.DataFrame, rows: pl.Series, margins: Scores) -> None:
        """Add a block of flows. The arguments are those of `Engine.feed`."""
        self._store.add(with_hosts(records(connections, rows, margins)))
        quiet = margins[margins <= 0]
        self._quiet_flows += len(quiet)
        self._shortfall -= float(quiet.sum())

    def feed_held_back(self, connections: pl.DataFrame, rows: pl.Series, margins: Scores) -> None:
        """Add flows that may not make anything usual. Their incidents still count in a day's."""
        self._held_back.add(with_hosts(records(connections, rows, margins)))

    def forget(self, rows: pl.Series) -> None:
        """Leave out flows that turned out to be labelled as attacks."""
        for store in self._store, self._held_back:
            store.keep(~pl.col("row").is_in(rows.implode()))

    def baseline(self) -> Baseline | None:
        """None if no flow had a time and both addresses."""
        least = self._shortfall / max(self._quiet_flows, 1) / 2
        return learn(self._store, self._held_back, float(f"{least:.2g}"))  # Alike in any order.


def learn(store: Store, held_back: Store | None = None, least_margin: float = 0) -> Baseline | None:
    """The baseline of the flows in a store, or None if it is empty.

    Every day has odd hosts such as those that were `held_back`, so the threshold must leave room
    for their incidents. On a small network, one host could fill that room, and they are ignored.
    """
    flows = store.scan()
    # A log begins when its first flow ends. Long flows in it may have started days before.
    begin = _streamed(flows.select(pl.col("end").min())).item()
    if begin is None:
        return None
    starts = pl.col("start").clip(begin) // MINUTE
    minutes = _streamed(flows.select(starts.unique().sort())).to_series()
    covered = int(minutes.diff().fill_null(1).clip(1, HOLE_MINUTES).sum())
    length = max(n for n in _WINDOW_MINUTES if n * _NEARLY <= covered)
    windows = Windows(length * 60, minutes[0] * 60 % DAY_SECONDS)
    has_many = _has_many_sources(store)
    held_back = held_back if held_back and has_many else Store()
    counts = store.counts(windows)
    margin = _typical_margin(flows, held_back.scan(), least_margin)
    observations, common = _observe(store, windows, counts, margin, has_many)

    has_days = windows.seconds == DAY_SECONDS
    doubt = 1 if has_days else _UNSEEN_HOURS_FACTOR
    tails = {
        name: fit_tail(
            observations.filter(measure=name),
            measure,
            common,
            covered / length,
            DAY_SECONDS / windows.seconds,
            doubt,
        )
        for name, measure in MEASURES.items()
    }
    baseline = Baseline(
        window_seconds=windows.seconds,
        origin_seconds=windows.origin_seconds,
        days=covered * 60 / DAY_SECONDS,
        flows=sum(counts.values()),
        alert_margin=margin,
        tails=tails,
    )
    if not has_days:
        return baseline
    scores = _own_scores([store, held_back], baseline, windows, has_many)
    return baseline.model_copy(update={"scores": scores})


def _has_many_sources(store: Store) -> bool:
    answered = store.scan().filter(~pl.col("probe"))
    sources = _streamed(answered.select(pl.col("source").hash().unique().head(_MANY_SOURCES)))
    return sources.height == _MANY_SOURCES


def _observe(
    store: Store, windows: Windows, counts: dict[int, int], margin: float, has_many: bool
) -> tuple[pl.DataFrame, list[str]]:
    """Every observation, with its `sample` and service's `name`; and the services in common use."""
    user = pl.col("sender") if has_many else key("sender", "receiver")
    found, users = [], []
    for batch in store.batches(windows, counts):
        pieces = keyed(batch)
        found.append(measure_floods(pieces))
        for flows in (piece.collect() for piece in pieces):
            found.append(measure_conversations(flows, margin)[0])
            served = flows.filter(~pl.col("probe")).select("service", user=user).unique()
            users.append(served.group_by("service").head(WITNESSES))
    services = pl.concat(users).group_by(name=named_service()).agg(pl.col("user").n_unique())
    common = services.filter(pl.col("user") >= WITNESSES)["name"].sort().head(MOST_SERVICES)
    sample = "sender" if has_many else "subject"
    return pl.concat(found).with_columns(name=named_service(), sample=sample), common.to_list()


def _own_scores(
    stores: list[Store], baseline: Baseline, windows: Windows, has_many: bool
) -> tuple[float, ...]:
    """The scores of the baseline's own incidents. One that lasts counts on each of its days."""
    threshold, lowest = baseline.threshold(), baseline.threshold(_MOST_PER_DAY)
    days = defaultdict(list)
    for store in stores:
        for batch in store.batches(windows, store.counts(windows)):
            findings = find(batch, baseline, threshold, lowest, Rules())
            for window, day in findings.partition_by("window", as_dict=True).items():
                days[window].append(group(day, threshold).select("id", "source", "score"))
    scores = []
    for incidents in days.values():
        ranked = pl.concat(incidents).sort("score", "id", descending=True)
        ranked = ranked.unique("id", keep="first", maintain_order=True)
        scores += (ranked.filter(_is_within_share()) if has_many else ranked)["score"].to_list()
    return tuple(sorted(scores, reverse=True)[:_MOST_SCORES])


def _is_within_share() -> pl.Expr:
    """Whether a source has at most half of the usual budget, or of the incidents down to this.

    Otherwise one host could fill the day's budget, and lift the threshold above its own attacks.
    """
    rank = pl.int_range(1, pl.len() + 1)
    own = rank.over("source")
    return pl.col("source").is_null() | (2 * own <= rank.clip(DEFAULT_PER_DAY))


def _typical_margin(flows: pl.LazyFrame, held_back: pl.LazyFrame, least: float) -> float:
    """The median of the highest margins of the pairs of hosts with alerts.

    A source that was held back counts once, so that it cannot make its own alerts typical. A few
    alerts that barely pass the threshold would make every later one look strong. So then the result
    is no less than `least`: half of how far the other flows stay under the threshold.
    """
    highest = pl.concat(
        some.filter(pl.col("margin") > 0).group_by(unit=unit).agg(pl.col("margin").max())
        for some, unit in [(flows, key("source", "destination")), (held_back, key("source"))]
    )
    margin, alerts = _streamed(highest.select(pl.col("margin").median(), pl.len())).row(0)
    return float(max(margin or _MARGIN_WITHOUT_ALERTS, least * (alerts < _FEW_ALERTS)))


def _streamed(query: pl.LazyFrame) -> pl.DataFrame:
    return query.collect(engine="streaming")
