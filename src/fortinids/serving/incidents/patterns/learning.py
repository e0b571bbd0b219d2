"""Learning the baseline of patterns from the training flows."""

import math

import numpy as np
import polars as pl

from fortinids.features.encoder import Encoder
from fortinids.flows import Flows
from fortinids.internal.arrays import Indices
from fortinids.model.baseline import DAY_SECONDS
from fortinids.model.patterns import MOST_WINDOW_FLOWS, Bins, Codes, PatternBaseline
from fortinids.serving.incidents.patterns.search import LEAST_EVIDENCE, find_patterns

_SAMPLE_FLOWS = 20_000
_WINDOWS_A_DAY, _FEWEST_WINDOW_FLOWS = 4, 2000
_MOST_TRIAL_WINDOWS = 24
_RANK = 3
"""The usual evidence comes from a day's third strongest pattern, so two attacks cannot raise it."""


def learn_patterns(
    flows: Flows, encoder: Encoder, rng: np.random.Generator
) -> PatternBaseline | None:
    """The baseline of the flows that are not labelled as attacks, or None if there are none.

    Scattered flows that a defence rejected stay in, or the odd flows of every day would be new.
    """
    normal = np.flatnonzero(~flows.is_attack)
    if not len(normal):
        return None
    sampled = rng.permutation(normal)[:_SAMPLE_FLOWS]
    sample = flows.features[sampled]
    bins = Bins.learn(encoder, sample)
    codes = bins.encode(sample)

    window_flows, usual = MOST_WINDOW_FLOWS, LEAST_EVIDENCE
    times = flows.connections["time"].gather(normal)
    if days := _days(times):
        in_order = normal[times.arg_sort().to_numpy()]
        windows = math.ceil(_WINDOWS_A_DAY * max(days, 1))
        window_flows = min(max(len(normal) // windows, _FEWEST_WINDOW_FLOWS), MOST_WINDOW_FLOWS)
        cut = np.array_split(in_order, max(len(normal) // window_flows, _WINDOWS_A_DAY))
        trials = cut[:: math.ceil(len(cut) / _MOST_TRIAL_WINDOWS)]
        evidence = _own_evidence(flows, trials, bins, codes, sampled)
        # The trials see only so much of a day if the flows are many, or are a sample.
        account = flows.account
        seen = len(trials) / len(cut) * (account.sampled / account.rows if account.sampled else 1)
        usual = _reached_daily(evidence, max(days, 1 / _WINDOWS_A_DAY) * seen)
    return PatternBaseline(bins, codes[np.lexsort(codes.T[::-1])], window_flows, usual)


def _days(times: pl.Series) -> float:
    """How long the flows span, without a few stray times. It is 0 if they have no times."""
    seconds = times.drop_nulls().dt.epoch("s").to_numpy()
    if not len(seconds):
        return 0
    first, last = np.quantile(seconds, [0.001, 0.999], method="nearest")
    return float(last - first) / DAY_SECONDS


def _own_evidence(
    flows: Flows, windows: list[Indices], bins: Bins, codes: Codes, sampled: Indices
) -> list[float]:
    """The evidence for each pattern that tells a window of the training flows from the rest.

    Real traffic comes in bursts, so normal days have new patterns too.
    """
    evidence = []
    for rows in windows:
        rest = codes[~np.isin(sampled, rows)]
        if len(rows) and len(rest):
            matches = find_patterns(bins.encode(flows.features[rows]), rest, bins.is_category)
            evidence += [match.evidence for match in matches]
    return evidence


def _reached_daily(evidence: list[float], days: float) -> float:
    """What patterns reach once a day, if ten times the evidence is ten times as rare."""
    rank = round(_RANK * max(days, 1))
    ranked = sorted(evidence, reverse=True)
    reached = ranked[rank - 1] if rank <= len(ranked) else LEAST_EVIDENCE
    return reached * rank / days
