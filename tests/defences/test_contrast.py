"""What contrast estimates, and that learning one attack does not cost the others."""

import gzip

import numpy as np
import polars as pl
import pytest
from support import blobs

import fortinids
from fortinids.defences.contrast import Contrast
from fortinids.defences.excess import excess_over
from fortinids.features.encoder import Encoder
from fortinids.features.rows import Rows
from fortinids.flows import read_flows


@pytest.mark.parametrize("trusted", [20, 300, 2000])
@pytest.mark.parametrize("share", [0, 0.01, 0.12, 0.7])
def test_the_range_holds_the_true_share(share, trusted):
    rng, attacks = np.random.default_rng(0), round(3000 * share)
    shift = 2.5 * (np.arange(3000) < attacks)
    found = [excess_over(rng.normal(size=trusted), rng.normal(shift)) for _ in range(100)]
    estimate, low, high = np.array(found).T
    assert ((low <= share) & (share <= high)).mean() >= 0.98
    assert ((low <= estimate) & (estimate <= high)).all()
    assert np.median(high - low) < 4.5 / np.sqrt(min(trusted, 1000))
    if trusted > 20:
        assert np.median(estimate) == pytest.approx(share, abs=0.01 + share / 5)


@pytest.mark.parametrize("share", [0, 0.12])
def test_so_it_does_on_simulated_traffic_with_300_trusted_rows(share):
    flows = read_flows(fortinids.simulate(5000, seed=4, dialect="zeek"))
    x = Encoder.fit(flows.features, novelty=True).transform(flows.features)
    estimates = []
    for rng in map(np.random.default_rng, range(4)):
        benign = rng.permutation(x[~flows.is_attack])[: 300 + round(2000 * (1 - share))]
        mixed = np.vstack([benign, rng.permutation(x[flows.is_attack])[: round(2000 * share)]])
        rows = Rows.of(mixed, np.zeros(2300, bool), np.arange(2300) < 300)
        verdict = Contrast().judge(rows, None, rng)
        low, high = verdict.contamination_range
        assert low <= share <= high < 0.35
        estimates.append(verdict.contamination)
    assert share / 2 <= np.median(estimates) < share + 0.02  # It misses attacks that look benign.


def test_the_range_holds_attacks_that_only_the_reviewer_can_tell():
    x, y = blobs(3000)
    row = np.arange((~y).sum())
    rows = Rows.of(x[~y], (row < 600) & (row % 2 == 0), row < 600)
    assert Contrast().judge(rows, None, np.random.default_rng(0)).contamination_range[1] > 0.5


@pytest.mark.parametrize(("listed", "at_most"), [(1000, 0.42), (5, 0.6)])
def test_a_review_narrows_the_range_unless_it_leaves_attacks_out(listed, at_most):
    log = traffic(benign=2000, known=1000)
    sample = log.head(600)
    trusted = pl.concat([sample.filter(label="benign"), sample.filter(label="known").head(listed)])
    low, high = fortinids.train(log.drop("label"), trusted=trusted).training["contamination_range"]
    assert 0.25 < low <= 1 / 3 <= high < at_most


def traffic(benign=0, rare=0, known=0, look_alike=0, new=0, seed=0):
    """Benign flows of one common kind and many rare ones, two attacks, and flows like the first."""
    rng = np.random.default_rng(seed)
    centres = [
        np.zeros((benign, 5)),
        rng.normal(0, 3, (rare, 5)),
        np.tile([1.5, 1.5, 0, 0, 0], (known + look_alike, 1)),
        np.tile([0, 0, -9, 9, 9], (new, 1)),
    ]
    values = np.exp(12 + rng.normal(np.vstack(centres), 0.3))
    labels = np.repeat(
        ["benign", "known", "benign", "new"], [benign + rare, known, look_alike, new]
    )
    return pl.DataFrame(values).with_columns(label=labels).sample(fraction=1, shuffle=True, seed=0)


@pytest.mark.parametrize("look_alike", [0, 120])
@pytest.mark.parametrize("reviewed", ["benign flows", "all flows"])
def test_learning_one_attack_does_not_cost_another(reviewed, look_alike):
    log = traffic(benign=3000, rare=60, known=2000, look_alike=look_alike)
    sample = log.head(1500)
    trusted = sample if reviewed == "all flows" else sample.filter(label="benign")
    model = fortinids.train(log.drop("label"), trusted=trusted)
    assert fortinids.score(model, traffic(new=200, seed=1))["alert"].mean() > 0.95
    benign = traffic(benign=3000, rare=60, look_alike=look_alike, seed=1)
    assert fortinids.score(model, benign)["alert"].mean() < 0.025
    if not look_alike:  # Otherwise no threshold can both catch it and keep the budget.
        assert fortinids.score(model, traffic(known=200, seed=1))["alert"].mean() > 0.95


def test_an_attack_that_is_too_slight_to_stand_out_is_learnt_from_examples():
    def flows(rows, label, seed):
        values = np.random.default_rng(seed).normal(size=(rows, 20))
        if label == "attack":
            values[:, :3] = values[:, :3] / 10 + 1.7
        return pl.DataFrame(100 + values).with_columns(label=pl.lit(label))

    log, later = flows(3000, "benign", 0).drop("label"), flows(300, "attack", 1)
    verified = pl.concat([flows(300, "benign", 2), flows(30, "attack", 3)])
    blind, taught = fortinids.train(log), fortinids.train(log, trusted=verified)
    assert blind.predict(later).mean() < 0.3
    assert taught.predict(later).mean() > 0.9


def test_a_review_of_the_iot_log_finds_its_cc_and_keeps_the_later_flood(real_data):
    (path,) = (real_data / "iot23").glob("*34-1*")
    text = gzip.decompress(path.read_bytes()).replace(b"   ", b"\t").replace(b"#fields\t", b"")
    log = pl.read_csv(text, separator="\t", comment_prefix="#", infer_schema=False)
    log = log.sort(pl.col("ts").cast(float))
    earlier, later = log.head(6000), log.slice(6000)
    unlabelled = earlier.drop("label", "detailed-label")
    model = fortinids.train(unlabelled, trusted=earlier.sample(1000, seed=0))
    found = fortinids.evaluate(model, later)
    assert min(found.families[name].recall for name in ("C&C", "DDoS")) > 0.95
    assert found.fpr < 0.03
