"""Label repair, contrast and the blind defences, on simulated traffic."""

import numpy as np
import polars as pl
import pytest
from support import blobs

import fortinids
from fortinids.defences.contrast import Contrast
from fortinids.defences.label_repair import LabelRepair
from fortinids.features.rows import Rows
from fortinids.flows import read_flows
from fortinids.internal.cache import Cache
from fortinids.studies.grid import expand
from fortinids.studies.spec import load_spec
from fortinids.studies.trial import run_trial

FLOWS, MEMO = read_flows(fortinids.simulate(12_000, seed=6)), Cache()
NORMAL = {
    "detectors": ["robust-neighbours"],
    "protocol": {"attack_pool": 0.5, "test_share": 0.4, "trusted_rows": 1200},
}


def compared(defence, poison="none", flows=FLOWS, **experiment):
    """The records without the defence and with it."""
    experiment |= {"poisons": [poison], "defences": ["none", defence], "controls": False}
    spec, _ = load_spec({"seeds": 1, "experiment": [experiment]})
    cache = MEMO if flows is FLOWS else Cache()
    return [run_trial(entry.trial, flows, cache).records[0] for entry in expand(spec, 0, flows)]


@pytest.mark.parametrize(
    "poison",
    [
        "flip-family",
        "flip",
        {"name": "flip", "pick": "surest"},
        {"name": "flip", "source": "attack", "pick": "surest"},
        {"name": "flip", "source": "both", "share": 0.4},
    ],
    ids=str,
)
def test_label_repair_undoes_most_of_a_flip(poison):
    clean = compared("label-repair")[0]["accuracy"]
    plain, repaired = compared("label-repair", poison)
    assert clean - repaired["accuracy"] < (clean - plain["accuracy"]) / 2
    assert repaired["poison_caught"] > 0.9


@pytest.mark.parametrize(("share", "trusted_rows"), [(0.01, 500), (0.03, 0), (0.1, 0)])
def test_it_catches_a_few_random_flips_and_little_else(share, trusted_rows):
    poison = {"name": "flip", "source": "both", "share": share}
    _, repaired = compared("label-repair", poison, protocol={"trusted_rows": trusted_rows})
    assert repaired["poison_caught"] > 0.88  # The simulated classes overlap more than real ones.
    assert repaired["good_rows_kept"] > 0.99


@pytest.mark.parametrize(
    "protocol", [{}, {"trusted_rows": 0}, {"trusted_lacks": 1}, {"trusted_errors": 0.05}], ids=str
)
def test_it_leaves_clean_data_alone(protocol):
    assert compared("label-repair", protocol=protocol)[1]["good_rows_kept"] == 1


def test_blind_it_sees_random_flips_and_not_whole_regions():
    blind = {"protocol": {"trusted_rows": 0}}
    assert compared("label-repair", "flip", **blind)[1]["poison_caught"] > 0.9
    assert compared("label-repair", "flip-family", **blind)[1]["poison_caught"] == 0


def test_it_drops_rows_that_were_altered_and_mislabelled_in_bulk():
    plain, repaired = compared("label-repair", "random")
    assert repaired["poison_caught"] > 0.75
    assert repaired["good_rows_kept"] > 0.9
    assert repaired["accuracy"] > plain["accuracy"]


def test_trusted_rows_of_too_few_kinds_do_not_condemn_the_others():
    x, y = blobs(3000)
    trusted = np.arange(len(y)) < 300
    x[1500:] = x[1500:] * np.where(y[1500:, None], 0.5, 2)  # Each class, beyond the other.
    verdict = LabelRepair().judge(Rows.of(x, y, trusted), None, np.random.default_rng(0))
    assert verdict.reasons.is_not_null().mean() < 0.01


@pytest.mark.parametrize("trusted", [0, 500])
def test_labels_that_no_model_can_learn_are_left_alone(trusted):
    x, _ = blobs(3000)
    rows = Rows.of(x, np.random.default_rng(0).random(3000) < 0.35, np.arange(3000) < trusted)
    assert LabelRepair().judge(rows, None, np.random.default_rng(0)).doubt.max() == 0


def test_heavy_flips_that_drown_a_small_class_are_repaired():
    x, y = blobs(6000)
    x, y = (part[~y | (np.arange(6000) % 24 == 0)] for part in (x, y))
    trusted = np.arange(len(y)) < 500
    flipped = (np.random.default_rng(0).random(len(y)) < 0.45) & ~trusted
    verdict = LabelRepair().judge(Rows.of(x, y ^ flipped, trusted), None, np.random.default_rng(0))
    assert (verdict.relabelled == flipped).mean() > 0.98


def test_blind_it_outvotes_labels_that_are_nearly_random():
    x, y = blobs(6000)
    flipped = np.random.default_rng(0).random(len(y)) < 0.42
    verdict = LabelRepair().judge(Rows.of(x, y ^ flipped), None, np.random.default_rng(0))
    assert (verdict.relabelled == flipped).mean() > 0.9


WRITTEN = {"trusted_rows": 0, "perturbations": "unconstrained"}


STAMPED = {"name": "backdoor", "share": 0.03}


def test_an_exact_trigger_is_dropped_without_trusted_rows():
    plain, defended = compared("label-repair", STAMPED, protocol=WRITTEN)
    assert (defended["poison_caught"], defended["good_rows_kept"]) == (1, 1)
    assert defended["backdoor_success"] < 0.1 < 0.2 < plain["backdoor_success"]


def test_the_cluster_filter_weakens_a_backdoor():
    plain, defended = compared("cluster-filter", STAMPED, protocol={"trusted_rows": 0})
    assert plain["backdoor_success"] > 0.2
    assert defended["backdoor_success"] < 0.6 * plain["backdoor_success"]


def test_a_jittered_trigger_written_on_rows_of_one_kind_is_unlearnt():
    poison = {"name": "backdoor", "jitter": 0.1, "carriers": "one-kind"}
    plain, defended = compared("label-repair", poison, protocol=WRITTEN)
    assert defended["backdoor_success"] < 0.1 < plain["backdoor_success"]


def test_a_trigger_that_is_a_way_of_sending_is_weakened():
    plain, defended = compared("label-repair", {"name": "backdoor", "jitter": 0.1})
    assert defended["backdoor_success"] < 0.6 * plain["backdoor_success"]


def test_a_trigger_that_none_of_our_poisons_makes_is_unlearnt():
    """One column, anywhere in a wide band, on a table of no known kind."""

    def table(rows, seed):
        rng = np.random.default_rng(seed)
        y = rng.random(rows) < 0.4
        x = rng.normal(size=(rows, 4)) + 1.6 * y[:, None]
        return pl.DataFrame(x).with_columns(size=rng.integers(50, 100, rows) + 20 * y, label=y)

    def triggered(flows):
        return flows.with_columns(size=np.random.default_rng(2).integers(3000, 6000, len(flows)))

    flows, attacks = table(6000, 0), triggered(table(2000, 1).filter("label"))
    carriers = triggered(table(20_000, 3).filter(~pl.col("label")).top_k(60, by="column_0"))
    plain, defended = (
        fortinids.train(pl.concat([flows, carriers]), defences=name).predict(attacks).mean()
        for name in ("none", "label-repair")
    )
    assert plain < 0.6
    assert defended > 0.8


def test_contrast_finds_contamination_and_keeps_the_budget():
    plain, defended = compared("contrast", {"name": "contaminate", "rate": 0.15}, **NORMAL)
    assert defended["estimated_contamination"] == pytest.approx(0.15, abs=0.07)
    assert defended["recall"] > plain["recall"] + 0.2
    assert defended["fpr"] < 0.01 + 3 * np.sqrt(0.01 / 600)


@pytest.mark.parametrize("rate", [0.01, 0.03])
def test_contrast_drops_a_family_too_small_to_show_as_an_excess(rate):
    x, y = blobs(9000)
    experiment = {
        "detectors": ["neighbours"],
        "flows": read_flows(pl.DataFrame(x).with_columns(label=y)),
    }
    plain, defended = compared("contrast", {"name": "contaminate", "rate": rate}, **experiment)
    assert plain["recall"] < 0.5 < 0.95 < defended["recall"]


@pytest.mark.filterwarnings("error")
def test_contrast_survives_attacks_among_few_trusted_rows():
    x, y = blobs(3000)
    trusted = ~y & (np.cumsum(~y) <= 80)
    floods = x.mean(axis=0) * (1 + 3 * np.eye(2, 6))
    x[y], x[np.flatnonzero(trusted)[:2]] = np.resize(floods, x[y].shape), floods
    rows = Rows.of(x, np.zeros(len(y), bool), trusted)
    verdict = Contrast().judge(rows, None, np.random.default_rng(0))
    assert verdict.reasons.is_not_null().to_numpy()[y].mean() > 0.99


def test_a_constant_column_does_not_hide_a_flipped_region():
    x, y = blobs(3000)
    x[:, 0] += 10 * (region := ~y & (x[:, 1] > np.quantile(x[~y, 1], 0.9)))
    trusted = np.arange(len(y)) < 500
    rows = Rows.of(np.insert(x, 0, 80, axis=1), y | (region & ~trusted), trusted)
    verdict = LabelRepair().judge(rows, None, np.random.default_rng(0))
    assert verdict.reasons.is_not_null().to_numpy()[region & ~trusted].mean() > 0.99
    assert verdict.relabelled[region & ~trusted].mean() > 0.8


def test_rare_benign_rows_are_not_relabelled_along_with_a_flipped_family():
    x, y = blobs(3000)
    row = np.arange(len(y))
    trusted, family, rare = row < 500, y & (row % 2 == 0), ~y & (row > 2900)
    x[family, 0] *= 3
    x[rare] = x[family][: rare.sum()] * [1, 1, 1, 1, 1, 20]
    rows = Rows.of(x, y & (trusted | ~family), trusted)
    verdict = LabelRepair().judge(rows, None, np.random.default_rng(0))
    assert verdict.relabelled[family & ~trusted].mean() > 0.8
    assert not verdict.relabelled[rare].any()


def test_contrast_leaves_clean_traffic_nearly_whole():
    plain, defended = compared("contrast", **NORMAL)
    assert defended["good_rows_kept"] > 0.98
    assert defended["estimated_contamination"] < 0.02
    assert defended["auroc"] > plain["auroc"] - 0.01


@pytest.mark.parametrize(("detector", "defence"), [("neighbours", "trimming"), ("dae", "ejection")])
def test_blind_defences_help_against_attacks_that_lie_apart(detector, defence):
    x, y = blobs(6000)
    table = pl.DataFrame(x).with_columns(label=y)
    experiment = NORMAL | {"detectors": [detector], "flows": read_flows(table)}
    plain, defended = compared(defence, {"name": "contaminate", "rate": 0.1}, **experiment)
    assert plain["auroc"] < 0.95 < defended["auroc"]


def test_a_boosted_detector_is_saved_whole(tmp_path):
    trusted = fortinids.simulate(2000, seed=1).filter(Label="BENIGN").drop("Label")
    traffic = fortinids.simulate(4000, seed=2)
    model = fortinids.train(traffic, tmp_path / "m", unlabelled=True, trusted=trusted)
    assert model.training["contamination"] == pytest.approx(0.35, abs=0.1)
    assert fortinids.score(tmp_path / "m", traffic).equals(fortinids.score(model, traffic))
    assert fortinids.evaluate(model, traffic).recall > 0.3


def test_label_repair_on_cicddos2019(real_data):
    flows = read_flows(real_data / "cicddos2019/*.parquet")
    protocol = {"benign_rows": 12_000, "attack_rows": 25_000}
    spec, _ = load_spec(
        {
            "protocol": protocol,
            "experiment": [
                {"poisons": ["flip-family"], "defences": ["label-repair"], "controls": False}
            ],
        }
    )
    assert run_trial(expand(spec, 0, flows)[0].trial, flows, Cache()).records[0]["accuracy"] > 0.993


@pytest.mark.parametrize("share", [0.01, 0.1])
def test_random_flips_on_cic_ids2017(share, real_data):
    rows = read_flows(real_data / "cic-ids2017/*.csv.gz")
    flipped = np.random.default_rng(0).random(len(rows)) < share
    rows = Rows.of(np.nan_to_num(rows.features.to_numpy()), rows.is_attack ^ flipped)
    removed = LabelRepair().judge(rows, None, np.random.default_rng(0)).reasons.is_not_null()
    assert removed.filter(flipped).mean() > 0.95
    assert removed.filter(~flipped).mean() < 0.005
