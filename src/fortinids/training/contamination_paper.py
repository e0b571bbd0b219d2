"""The steps of Nkashama et al. (2022) that no deployed detector could take."""

from dataclasses import replace

import numpy as np
import polars as pl

from fortinids.features.encoder import Encoder
from fortinids.flows import BENIGN, Flows
from fortinids.flows.dialects import DIALECTS

HIGHEST_RATE = 0.12
_CIC = DIALECTS["cicflowmeter"]
_CIC_DROPPED = (
    "Protocol", "Flow Duration", "Init Fwd Win Byts", "Init Bwd Win Byts", "Bwd PSH Flags",
    "Bwd URG Flags",
)  # fmt: skip


def with_kdd_labels_swapped(flows: Flows) -> Flows:
    """KDD99 with its classes swapped: it is four fifths attacks, so the paper detects the rest."""
    if flows.schema.dialect != "kdd" or flows.is_attack.mean() < 0.75:
        return flows
    family = pl.Series(["normal (labels swapped)", BENIGN]).gather(flows.is_attack.astype(int))
    return replace(flows, family=family)


def preprocessed(flows: Flows) -> Flows:
    """The flows with one-hot categories and min-max scaling, both learnt from all rows."""
    flows = _cleaned_cic(flows) if flows.schema.dialect == _CIC.name else flows
    encoder = Encoder.fit(flows.features)
    x = encoder.transform(flows.features).astype(np.float64)
    scaled = (x - x.min(axis=0)) / np.ptp(x, axis=0).clip(np.finfo(float).tiny)
    features = pl.DataFrame(scaled.astype(np.float32), list(encoder.names), orient="row")
    return replace(flows, features=features)


def _cleaned_cic(flows: Flows) -> Flows:
    names = {_CIC.key(name): name for name in flows.features.columns}
    broken = [pl.col(pl.Float32).is_nan()] + [
        pl.col(names[key]) < 0 for key in ("fwd header len", "flow iat mean") if key in names
    ]
    flows = flows[np.flatnonzero(~flows.features.select(pl.any_horizontal(broken)).to_numpy())]
    dropped = [n for key, n in names.items() if "bulk" in key or key in map(_CIC.key, _CIC_DROPPED)]
    features = flows.features.drop(dropped)
    if port := names.get("dst port"):
        # CatBoost's encoding: the share of attacks among the earlier rows with this port.
        attack = pl.col(" attack")
        share = (attack.cum_sum() - attack + flows.is_attack.mean()) / (pl.int_range(pl.len()) + 1)
        labelled = features.with_columns(pl.Series(" attack", flows.is_attack, pl.Float64))
        features = features.with_columns(
            labelled.select(share.over(port).cast(pl.Float32).alias(port))
        )
    return replace(flows, features=features)


def pool_share(benign_training_rows: int, attacks: int) -> float:
    """The share of attacks set aside for contamination: 20% if that is enough, or else 40%."""
    needed = benign_training_rows * HIGHEST_RATE / (1 - HIGHEST_RATE)
    return 0.2 if 0.2 * attacks >= needed else 0.4
