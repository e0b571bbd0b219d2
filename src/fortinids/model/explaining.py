"""Why a flow raised an alert, for any detector."""

import numpy as np
import polars as pl

from fortinids.arrays import Matrix, Scores
from fortinids.model.model import Model
from fortinids.model.profile import Profile

REASONS = 3
_MINOR = 0.05
_USUAL_SHARE, _MOST_USUAL_VALUES = 0.9, 4


def reasons(model: Model, profile: Profile, features: pl.DataFrame) -> pl.Series:
    """For each flow, a list of the features that raise its score most.

    Each entry has the `feature`, its `value` in this flow, and what is `usual` in benign flows.
    """
    names = list(dict.fromkeys(model.encoder.sources))
    x = model.encoder.transform(features)
    parts = blame(model, x, profile.nearest_prototype(x))
    top = np.argsort(-parts, axis=1, kind="stable")[:, :REASONS]
    leading = np.take_along_axis(parts, top, axis=1)
    rows, places = np.nonzero((leading > _MINOR * leading[:, :1].clip(0)) | (top == top[:, :1]))
    chosen, usual = top[rows, places], _usual(model, profile)
    entries = [
        pl.DataFrame({"row": rows[picked], "place": places[picked]}).with_columns(
            feature=pl.lit(names[at]),
            value=_in_words(features[names[at]].gather(rows[picked])),
            usual=pl.lit(usual[names[at]]),
        )
        for at in np.union1d(chosen, [0])
        for picked in [chosen == at]
    ]
    lists = pl.concat(entries).sort("row", "place").group_by("row")
    found = lists.agg(reasons=pl.struct("feature", "value", "usual"))
    everyone = pl.DataFrame({"row": np.arange(features.height)})
    return everyone.join(found, "row", "left", maintain_order="left")["reasons"]


def in_one_line(reasons: pl.Expr) -> pl.Expr:
    feature, value, usual = (pl.element().struct[part] for part in ("feature", "value", "usual"))
    return reasons.list.eval(pl.format("{} = {} (usual: {})", feature, value, usual)).list.join(
        "; "
    )


def blame(model: Model, x: Matrix, calm: Matrix) -> Scores:
    """For each row and source column, its part in the gap between the scores of `x` and `calm`.

    It estimates the Shapley values from two passes. A classifier can be just as sure without any
    one feature, so the changes accumulate, in one order and in its reverse. To an anomaly detector
    every mixture of two flows is strange, so each feature is swapped alone, in either direction.
    Where the two rows agree, the part is minus infinity.
    """
    accumulate = model.detector.needs_labels

    def score(rows: Matrix) -> Scores:
        scores = model.detector.suspicion(rows)
        return np.log((scores + 1e-6) / (1 - scores + 1e-6)) if accumulate else scores

    sources = np.array(model.encoder.sources)
    groups = [np.flatnonzero(sources == name) for name in dict.fromkeys(sources)]
    differs = np.column_stack([(x[:, group] != calm[:, group]).any(axis=1) for group in groups])
    parts = np.where(differs, 0, -np.inf)
    for start, end, sign in (x, calm, 1), (calm, x, -1):
        rows, scores = start.copy(), score(start)
        for at, group in enumerate(groups):
            changed = np.flatnonzero(differs[:, at])
            rows[:, group] = end[:, group]
            after = score(rows[changed])
            parts[changed, at] += sign * (scores[changed] - after) / 2
            if accumulate:
                scores[changed] = after
            else:
                rows[:, group] = start[:, group]
    return parts


def _usual(model: Model, profile: Profile) -> dict[str, str]:
    encoder = model.encoder
    lows, highs = (_in_words(pl.Series(bound)) for bound in profile.usual)
    usual = {
        name: low if low == high else f"{low} to {high}"
        for name, low, high in zip(encoder.numbers, lows, highs, strict=False)
    }
    for name, values in encoder.categories.items():
        shares = profile.mean[encoder.sources.index(name) :][: len(values)]
        options, shares = [*values, "none"], np.append(shares, 1 - shares.sum())
        order = np.argsort(-shares, kind="stable")
        count = int(np.searchsorted(shares[order].cumsum(), _USUAL_SHARE)) + 1
        listed = [options[at] for at in order[: min(count, _MOST_USUAL_VALUES)]]
        usual[name] = ", ".join(listed + ["..."] * (count > _MOST_USUAL_VALUES))
    return usual


def _in_words(values: pl.Series) -> pl.Series:
    if values.dtype == pl.String:
        return values.fill_null("none")
    exact = values.cast(pl.Float64).fill_nan(None)
    rounded = exact.round().zip_with(
        (exact.abs() >= 1000).fill_null(False), exact.round_sig_figs(3)
    )
    return rounded.cast(pl.String).str.strip_suffix(".0").fill_null("missing")
