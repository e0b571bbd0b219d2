import numpy as np
import polars as pl
import pytest
from support import plain_table

import fortinids
from fortinids.attacks.poisoning import POISONS
from fortinids.detectors.context import Context
from fortinids.flows import read_flows
from fortinids.internal.cache import Cache
from fortinids.internal.registry import Choice
from fortinids.studies.grid import expand
from fortinids.studies.poisoning import poison
from fortinids.studies.spec import load_spec
from fortinids.studies.trial import run_trial
from fortinids.training import Protocol, defender_of, split
from fortinids.training.calibration import best_f1, best_f1_near_prevalence
from fortinids.training.contamination_paper import pool_share, preprocessed

PROTOCOL = Protocol(unlabelled=True, test_share=0.5, attack_pool=0.4, trusted_rows=100)


def contaminated(flows, **options):
    choice = POISONS.choose({"name": "contaminate"} | options)
    return poison(split(flows, PROTOCOL, 0), choice, PROTOCOL, Context())


@pytest.mark.parametrize("rate", [0, 0.05, 0.12, 0.5])
def test_the_rate_is_reached_even_if_attacks_run_short(rate, flows):
    given = contaminated(flows, rate=rate)
    assert given.tampered.mean() == pytest.approx(rate, abs=0.001)
    assert (given.left_out > 0) == (rate == 0.5)
    assert not given.split.training_and_trusted().is_attack.any()


def test_one_family_can_be_planted_alone(flows):
    attack = POISONS.find("contaminate")(rank=2).resolved(flows)
    mixed = flows[attack.mix(flows, np.random.default_rng(0))]
    assert list(mixed.label_counts()) == [
        "benign",
        list(flows[flows.distinct_rows].label_counts())[2],
    ]


def test_attacks_outside_training_do_not_shape_the_encoder_and_stand_out():
    is_attack = pl.col("label") == "flood"
    table = plain_table(900).with_columns(
        proto=pl.when(is_attack).then(pl.lit("gre")).otherwise("proto"), urgent=is_attack
    )
    flows = read_flows(table, keep="urgent")
    recipe = PROTOCOL.recipe(Choice(name="neighbours"))
    encoder = defender_of(contaminated(flows, rate=0).split, recipe, Context()).encoder
    assert encoder.categories["proto"] == ("tcp", "udp")
    x = encoder.transform(flows.features)
    assert np.array_equal(x[:, -1], flows.is_attack)
    assert np.array_equal(x[:, encoder.sources.index("urgent")], flows.is_attack)


def test_the_papers_pool_is_what_its_datasets_needed():
    assert [pool_share(38_527, 71_463), pool_share(198_371, 97_278)] == [0.2, 0.4]


def test_the_papers_preprocessing_scales_all_rows_and_drops_its_columns(flows):
    features = preprocessed(flows).features
    assert "Flow Duration" not in features
    assert set(features.min().row(0)) == {0}
    assert set(features.max().row(0)) == {1}


def test_tuned_thresholds():
    scores = np.arange(100.0)
    assert (scores > best_f1(scores >= 70, scores)).sum() == 30
    assert (scores > best_f1_near_prevalence(scores >= 70, scores)).sum() == 30
    hopeless = scores < 30
    assert (scores > best_f1(hopeless, scores)).sum() == 100
    assert (scores > best_f1_near_prevalence(hopeless, scores)).sum() <= 35


def test_the_test_rows_stay_the_same_and_the_report_has_the_papers_figures(traffic, tmp_path):
    rates = {"name": "contaminate", "rate": {"each": [0.05, 0.5]}}
    spec = {
        "map": True,
        "protocol": {"attack_pool": 0.4},
        "experiment": [
            {"title": "Rates", "detectors": ["neighbours"], "poisons": [rates]},
            {"title": "Classes", "detectors": ["neighbours"], "poisons": ["contaminate"]},
        ],
    }
    study = fortinids.study(spec, traffic, tmp_path, seeds=1, workers=1)
    sizes = study.results.select(
        pl.col("families").list.eval(pl.element().struct["rows"]), "test_rows"
    )
    assert sizes.n_unique() == 1
    assert "benign training flows were left out" in study.report.read_text()
    assert (
        "Flag everything" in (tmp_path / "figures/1-rates-f1-against-contamination.svg").read_text()
    )
    assert {"figures/2-classes-accuracy-by-class.svg", "figures/map.svg"} < set(
        study.summary["files"]
    )


@pytest.mark.long
def test_clean_nsl_kdd_is_within_two_points_of_the_paper(real_data):
    published = {
        "alad": 89.4,
        "dae": 94.1,
        "dagmm": 86.0,
        "dsebm": 93.4,
        "duad": 91.7,
        "neutralad": 94.4,
    }
    flows, cache = read_flows(real_data / "nsl-kdd"), Cache()
    for _, trial in expand(load_spec("contamination")[0], 0, flows):
        if f1 := not trial.poison and published.pop(trial.recipe.detector.name, None):
            assert 100 * run_trial(trial, flows, cache).records[0]["f1"] > f1 - 2
    assert not published
