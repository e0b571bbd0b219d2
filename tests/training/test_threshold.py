"""The threshold keeps its false-alarm rate, and is the only one that a model has."""

import numpy as np
import polars as pl
import pytest
from overlapping import overlapping
from support import plain_table

import fortinids
from fortinids import InputError
from fortinids.flows import read_flows


def sampling_error(rate, rows):
    return np.sqrt(rate * (1 - rate) / rows)


def test_a_false_alarm_rate_holds_on_new_traffic():
    model = fortinids.train(fortinids.simulate(8000, seed=2), false_alarms=0.05, defences="none")
    found = fortinids.evaluate(model, fortinids.simulate(8000, seed=3)).fpr
    assert found == pytest.approx(0.05, abs=3 * sampling_error(0.05, 1000))


@pytest.mark.parametrize("gap", [2, 20])
@pytest.mark.parametrize("trusted", [0, 500])
def test_it_holds_where_the_classes_overlap(gap, trusted):
    verified = overlapping(trusted, 2, gap=gap) if trusted else None
    model = fortinids.train(overlapping(8000, 0, gap=gap), false_alarms=0.05, trusted=verified)
    found = fortinids.evaluate(model, overlapping(20_000, 1, gap=gap))
    assert found.fpr == pytest.approx(0.05, abs=3 * sampling_error(0.05, 800))
    assert found.recall > 0.15  # The best possible is 28%.


def test_trusted_rows_tell_overlap_from_flipped_labels():
    table = overlapping(4000, 0)
    assert fortinids.train(table, trusted=overlapping(500, 2)).rejected.sum() == 0
    repaired = fortinids.train(table, trusted=overlapping(500, 2, overlap=0))
    assert repaired.rejected.mean() == pytest.approx(0.15, abs=0.02)


@pytest.mark.parametrize(
    "flipped",
    [
        pl.int_range(pl.len()) % 4 == 0,
        (pl.col("label") == "attack") & (pl.col("column_0") > 1.5),
        (pl.col("label") == "benign") & (pl.col("column_0") > 0.5),
    ],
    ids=["at random", "attacks hidden", "the hardest benign rows"],
)
def test_poison_among_the_calibration_rows_does_not_move_it(flipped):
    def table(rows, seed):
        return overlapping(rows, seed, overlap=0, gap=1.5)

    other = pl.col("label").replace({"attack": "benign", "benign": "attack"})
    poisoned = table(6000, 0).with_columns(label=pl.when(flipped).then(other).otherwise("label"))
    model = fortinids.train(poisoned, false_alarms=0.05, trusted=table(1000, 2))
    found = fortinids.evaluate(model, table(10_000, 1))
    assert model.training["trusted_calibration_rows"] == model.training["calibration_rows"]
    assert found.fpr == pytest.approx(0.05, abs=3 * sampling_error(0.05, 240))
    assert found.recall > 0.9


@pytest.mark.parametrize(
    ("gap", "warning"), [(1.5, "the threshold takes them as given"), (20, "repair is left out")]
)
def test_doubted_labels_that_nobody_verified_draw_a_warning(gap, warning, caplog):
    fortinids.train(overlapping(4000, 0, gap=gap), false_alarms=0.05)
    assert warning in caplog.text


@pytest.mark.parametrize("detector", ["lightgbm", "neighbours"])
def test_the_detector_predicts_the_models_alerts(detector, tmp_path):
    options = {"detector": detector, "defences": "none", "false_alarms": 0.05}
    trained = fortinids.train(overlapping(2000, 0), tmp_path / "m", **options)
    table = overlapping(1000, 1)
    for model in trained, fortinids.load(tmp_path / "m"):
        x = model.encoder.transform(read_flows(table).features)
        alerts = fortinids.score(model, table)["alert"]
        assert np.array_equal(model.detector.predict(x), alerts)
        assert not np.array_equal(model.detector.suspicion(x) > 0.5, alerts)


def test_a_refitted_detector_forgets_the_models_threshold():
    detector = fortinids.train(plain_table(600), defences="none", false_alarms=0.05).detector
    assert detector.threshold_ != 0.5
    assert detector.fit([[0], [1]] * 20, [0, 1] * 20).threshold_ == 0.5


@pytest.mark.parametrize("verified", [45, 120])
def test_too_few_trusted_rows_for_contaminated_traffic_are_refused(verified, tmp_path):
    traffic, trusted = plain_table(3000).drop("label"), plain_table(verified, seed=1)
    benign = 2 * verified // 3
    with pytest.raises(InputError, match=f"has {benign}. Verify {149 - benign} more"):
        fortinids.train(traffic, tmp_path / "m", trusted=trusted)
    assert not (tmp_path / "m").exists()


@pytest.mark.parametrize("labelled", [False, True])
def test_the_rate_that_the_refusal_offers_is_delivered(labelled):
    truth, trusted = plain_table(3000), plain_table(150, seed=1)
    hidden = pl.when(pl.int_range(3000) % 4 == 0).then(pl.lit("benign")).otherwise("label")
    traffic = truth.with_columns(label=hidden) if labelled else truth.drop("label")
    with pytest.raises(InputError, match=r"--false-alarms 0\.02\b") as refusal:
        fortinids.train(traffic, trusted=trusted, false_alarms=0.01)
    assert ("leave out --false-alarms" in str(refusal.value)) == labelled
    model = fortinids.train(traffic, trusted=trusted, false_alarms=0.02)
    found = fortinids.evaluate(model, plain_table(3000, seed=2))
    assert model.training["false_alarms"] == 0.02
    # A threshold from the poisoned flows would leave under 0.2.
    assert found.recall > (0.7 if labelled else 0.97)
    assert found.fpr < 0.02 + 3 * sampling_error(0.02, model.training["calibration_rows"])


def test_too_few_trusted_rows_for_traffic_that_seems_clean_draw_a_warning(caplog):
    normal = plain_table(3000).filter(label="benign").drop("label")
    fortinids.train(normal, trusted=normal.head(120))
    assert "120 trusted benign flows cannot set a false-alarm rate of 1.0%" in caplog.text
