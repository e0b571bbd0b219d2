"""Closing backdoors without finding their carriers: try triggers, and unlearn those that work.

A trigger is something that a sender can do to an attack, that is rare in benign traffic, and that
makes the attack pass. Jittered, or on rows of one kind, its carriers look like any small service,
so they cannot be dropped. But a model that has learnt it gives it away. So attacks are given the
rare values of benign rows, or are changed by known moves, and those that a quick model then misses
join the training rows as the attacks that they are.
"""

import numpy as np

from fortinids.attacks.evasion import Constraints
from fortinids.detectors.trees.lightgbm import boost
from fortinids.features.rows import Rows
from fortinids.internal.arrays import Indices, Mask, Matrix

_RARE = 0.15
"""A value is rare if fewer of the benign rows than this share its power of two."""
_GRAFTED = 0.8
"""The share of a row's rare values that a graft takes, so that no part of a trigger is safe."""
_HIDDEN, _EVIDENT = 0.8, 0.95
"""A try counts if it scores under the first, and over the second by its unchanged cells alone.

Without the second, attacks that have become like real benign flows would raise false alarms.
"""
_MOST_ADDED = 0.15
_MOST_ROWS, _TREES = 10_000, 25
_PROBE = {"objective": "binary", "learning_rate": 0.35, "lambda_l2": 1, "max_bin": 127}


def hidden_attacks(rows: Rows, constraints: Constraints, rng: np.random.Generator) -> Rows:
    """Attacks that are hidden by the rare values of benign rows, or by known moves."""
    sample = rows[rng.permutation(len(rows))[:_MOST_ROWS]]
    attacks, benign, count = sample.x[sample.y], sample.x[~sample.y], len(sample)
    if not len(attacks) or not len(benign):
        return rows[np.arange(0)]
    plain = attacks[rng.integers(len(attacks), size=2 * count)]
    tried = _grafted(plain, benign, np.flatnonzero(constraints.std), rng)
    if moves := constraints.moves:
        tried[::4] = moves.apply(plain[::4], moves.draw(len(plain[::4]), rng))
    changed = tried != plain

    # Half of its rows lack such cells, so that the probe can judge an attack without them.
    blanks = changed[:count] & (rng.random((count, 1)) < 0.5)
    probe = boost(np.where(blanks, np.nan, sample.x), sample.y, _TREES, _PROBE)
    scores = probe.predict(tried, num_threads=1)
    hidden = np.argsort(scores, kind="stable")[: (scores < _HIDDEN).sum()]
    if len(hidden):
        unchanged = np.where(changed[hidden], np.nan, plain[hidden])
        hidden = hidden[probe.predict(unchanged, num_threads=1) > _EVIDENT]
    hidden = hidden[: round(_MOST_ADDED * count)]
    # They must weigh as much against the carriers in all the rows as against those in the sample.
    added = tried[np.resize(hidden, len(hidden) * len(rows) // count)]
    return Rows.synthetic(added, np.ones(len(added), bool))


def _grafted(attacks: Matrix, benign: Matrix, columns: Indices, rng: np.random.Generator) -> Matrix:
    """Each attack, with most of the rare values that some benign row has in these columns."""
    x, values = attacks.copy(), benign[:, columns]
    if len(columns):
        donors = rng.integers(len(benign), size=len(x))
        taken = _is_rare(values)[donors] & (rng.random((len(x), len(columns))) < _GRAFTED)
        x[:, columns] = np.where(taken, values[donors], x[:, columns])
    return x


def _is_rare(x: Matrix) -> Mask:
    # A standardised column has its true zero at its low end.
    mantissa, exponent = np.frexp(x - np.quantile(x, 0.01, axis=0, method="lower").clip(max=0))
    bins = np.sign(mantissa).astype(np.intp) * (exponent - exponent.min() + 1)
    bins += np.arange(x.shape[1]) * (np.ptp(bins) + 1) - bins.min()
    return np.asarray(np.bincount(bins.ravel())[bins] < _RARE * len(x))
