"""Why a flow raised an alert, for any detector."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fortinids.features.encoder import Encoder
from fortinids.flows.connections import named_as
from fortinids.flows.dialects import DIALECTS
from fortinids.internal.arrays import Mask, Matrix, Scores
from fortinids.model.model import Model
from fortinids.model.profile import Profile

REASONS = 3
NO_REASON = "no feature stands out by itself"
"""What stands in text for an empty list of reasons."""

_MINOR = 0.05
_USUAL_SHARE, _MOST_USUAL_VALUES = 0.9, 4
_REASON = pl.Struct(dict.fromkeys(["feature", "value", "usual"], pl.String()))


def reasons(model: Model, profile: Profile, features: pl.DataFrame) -> pl.Series:
    """For each flow, a list of the features that raise its score most, and that differ markedly.

    Each entry has the `feature`, its `value` in this flow, and what is `usual` in benign flows.
    A flow is compared with the benign flows that are most like it. If it hardly differs from
    those, they are themselves of a rare kind, and it is compared with typical flows.
    """
    x = model.encoder.transform(features)
    found = _compared(model, profile, features, profile.nearest_prototype(x), "similar")
    if len(rest := np.flatnonzero(found.list.len() == 0)):
        median = profile.edges[None, len(profile.edges) // 2]
        typical = profile.nearest_prototype(median).repeat(len(rest), axis=0)
        second = _compared(model, profile, features[rest], typical, "typical")
        places = np.arange(len(found))
        places[rest] = len(found) + np.arange(len(rest))
        found = pl.concat([found, second]).gather(places)
    return found


def in_words(reasons: pl.Expr) -> pl.Expr:
    """A column of `reasons`, with each reason as text."""
    feature, value, usual = (pl.element().struct[part] for part in ("feature", "value", "usual"))
    return reasons.list.eval(pl.format("{} = {} (usual: {})", feature, value, usual))


def in_one_line(reasons: pl.Expr) -> pl.Expr:
    """A column of `reasons` as text."""
    return in_words(reasons).list.join("; ").replace("", NO_REASON)


def attributions(model: Model, x: Matrix, baseline: Matrix) -> Scores:
    """For each row and source column, its share of the score of `x` less that of `baseline`.

    It estimates the Shapley values from two passes. A classifier can be just as sure without any
    one feature, so the changes accumulate, in one order and in its reverse. To an anomaly detector
    every mixture of two flows is strange, so each feature is swapped alone, in either direction.
    Where the two rows agree, the result is minus infinity.
    """
    accumulate = model.detector.needs_labels

    def score(rows: Matrix) -> Scores:
        scores = model.detector.suspicion(rows)
        return np.log((scores + 1e-6) / (1 - scores + 1e-6)) if accumulate else scores

    sources = np.array(model.encoder.sources)
    groups = [np.flatnonzero(sources == name) for name in dict.fromkeys(sources)]
    differs = np.column_stack([(x[:, group] != baseline[:, group]).any(axis=1) for group in groups])
    effects = np.where(differs, 0, -np.inf)
    for start, end, sign in (x, baseline, 1), (baseline, x, -1):
        rows, scores = start.copy(), score(start)
        for at, group in enumerate(groups):
            changed = np.flatnonzero(differs[:, at])
            rows[:, group] = end[:, group]
            after = score(rows[changed])
            effects[changed, at] += sign * (scores[changed] - after) / 2
            if accumulate:
                scores[changed] = after
            else:
                rows[:, group] = start[:, group]
    return effects


def _compared(
    model: Model, profile: Profile, features: pl.DataFrame, others: Matrix, called: str
) -> pl.Series:
    """The reasons why each flow scores above its row of `others`, which are `called` so."""
    x = model.encoder.transform(features)
    columns = _columns(model, profile)
    effects = attributions(model, x, others)
    strongest = effects.max(axis=1, keepdims=True)
    stands_out = np.column_stack([column.stands_out(x, others) for column in columns])
    effects[~stands_out | (effects <= _MINOR * strongest.clip(0))] = -np.inf
    top = np.argsort(-effects, axis=1, kind="stable")[:, :REASONS]
    rows, places = np.nonzero(np.isfinite(np.take_along_axis(effects, top, axis=1)))
    chosen = top[rows, places]
    entries = []
    for at in np.union1d(chosen, [0]):
        column, picked = columns[at], rows[chosen == at]
        entry = pl.DataFrame({"row": picked, "place": places[chosen == at]}).with_columns(
            feature=pl.lit(column.name),
            value=_as_text(features[column.name].gather(picked)),
            usual=column.usual(x[picked], others[picked], f" in {called} flows"),
        )
        entries.append(entry)
    lists = pl.concat(entries).sort("row", "place").group_by("row")
    found = lists.agg(reasons=pl.struct("feature", "value", "usual"))
    everyone = pl.DataFrame({"row": np.arange(features.height)})
    listed = everyone.join(found, "row", "left", maintain_order="left")["reasons"]
    return listed.fill_null(pl.lit([], pl.List(_REASON)))


@dataclass(frozen=True)
class _Number:
    """A numeric feature, with the range that holds 90% of its benign values."""

    name: str
    at: int
    low: float
    high: float
    is_quantity: bool
    """False for a flag or a port, whose range says little."""

    def stands_out(self, x: Matrix, others: Matrix) -> Mask:
        """Whether a value is clearly out of range, or else far from the other flows'.

        Far is a factor of two, or half the width of the usual range.
        """
        value, other = x[:, self.at].astype(float), others[:, self.at].astype(float)
        gap, size = np.abs(value - other), np.maximum(np.abs(value), np.abs(other))
        is_far = gap >= np.minimum(size, self.high - self.low) / 2
        return np.asarray(self._is_out_of_range(value) | (is_far & _is_visible(gap, size)))

    def usual(self, x: Matrix, others: Matrix, where: str) -> pl.Series:
        at_large = " to ".join(
            _as_text(pl.Series([self.low, self.high])).unique(maintain_order=True)
        )
        nearby = _as_text(pl.Series(others[:, self.at])) + where
        both = f"{at_large}, but " + nearby if self.is_quantity else nearby
        return both.set(pl.Series(self._is_out_of_range(x[:, self.at].astype(float))), at_large)

    def _is_out_of_range(self, value: Scores) -> Mask:
        """Beyond an end of the range by a tenth of that end, or of the range's width."""
        end = value.clip(self.low, self.high)
        gap, size = np.abs(value - end), np.maximum(np.abs(value), np.abs(end))
        is_clear: Mask = gap >= np.minimum(size, self.high - self.low) / 10
        return is_clear & _is_visible(gap, size)


@dataclass(frozen=True)
class _Category:
    """A categorical feature, with the `mean` of the encoded benign flows."""

    name: str
    encoder: Encoder
    mean: Matrix

    def stands_out(self, x: Matrix, others: Matrix) -> Mask:
        """Whether a value is rare, or else not the other flows'."""
        own = self.encoder.places(self.name, x)
        differs: Mask = own != self.encoder.places(self.name, others)
        return differs | ~np.isin(own, self._common()[0])

    def usual(self, x: Matrix, others: Matrix, where: str) -> pl.Series:
        options = pl.Series([*self.encoder.categories[self.name], "none"])
        common, are_more = self._common()
        at_large = ", ".join([*options.gather(common), *["..."] * are_more])
        nearby = options.gather(self.encoder.places(self.name, others)) + where
        is_rare = ~np.isin(self.encoder.places(self.name, x), common)
        return (f"{at_large}, but " + nearby).set(pl.Series(is_rare), at_large)

    def _common(self) -> tuple[list[int], bool]:
        """The places of the commonest values, and whether it takes more of them to be usual."""
        values, at = len(self.encoder.categories[self.name]), self.encoder.sources.index(self.name)
        if self.name in self.encoder.ranked:
            return list(range(min(values, _MOST_USUAL_VALUES))), values > _MOST_USUAL_VALUES
        listed = self.mean[at : at + values]
        shares = np.append(listed, 1 - listed.sum())
        order = np.argsort(-shares, kind="stable")
        count = int(np.searchsorted(shares[order].cumsum(), _USUAL_SHARE)) + 1
        return order[: min(count, _MOST_USUAL_VALUES)].tolist(), count > _MOST_USUAL_VALUES


def _columns(model: Model, profile: Profile) -> list[_Number | _Category]:
    """The features, in the order of their attributions."""
    encoder = model.encoder
    names = {DIALECTS[model.schema.dialect].key(name): name for name in encoder.numbers}
    ports = {names[key] for key in named_as("destination_port", names)}
    columns: list[_Number | _Category] = []
    for at, name in enumerate(encoder.numbers):
        is_flag = {*profile.usual[:, at], *profile.edges[:, at]} <= {0, 1}
        low, high = profile.usual[:, at].tolist()
        columns.append(_Number(name, at, low, high, not is_flag and name not in ports))
    return columns + [
        _Category(name, encoder, profile.mean) for name in encoder.categories if encoder.width(name)
    ]


def _is_visible(gap: Scores, size: Scores) -> Mask:
    """Whether two numbers still differ once they are rounded for the reader."""
    return (gap >= 1) | (gap > 0.02 * size)


def _as_text(values: pl.Series) -> pl.Series:
    if values.dtype == pl.String:
        return values.fill_null("none")
    exact = values.cast(pl.Float64).fill_nan(None)
    rounded = exact.round().zip_with(
        (exact.abs() >= 1000).fill_null(False), exact.round_sig_figs(3)
    )
    return rounded.cast(pl.String).str.strip_suffix(".0").fill_null("missing")
