"""The evasions over moves, the sanity checks of Carlini et al. (2019), and `attack`."""

import numpy as np
import polars as pl
import pytest
from support import plain_table

import fortinids
from fortinids.attacks.evasion import EVASIONS, Disguise, Target, attempt
from fortinids.detectors import DETECTORS

DISGUISES = [name for name in EVASIONS if issubclass(EVASIONS.find(name), Disguise)]
DISGUISES.remove("moves-guided")  # It needs trees, and is tested with the proofs.
SIZES = {"columns": {"bytes": {"by": 3000, "direction": "down", "least": 0}}}


@pytest.fixture(scope="module")
def run(defender, simulated_split, context):
    network = context.fit(DETECTORS.choose({"name": "mlp", "epochs": 30}), defender.rows)
    target = Target(network, defender.constraints, defender.rows, context)
    x, y = defender.encoder.transform(simulated_split.test.features), simulated_split.test.is_attack

    def run(name, **options):
        result = attempt(
            EVASIONS.find(name)(**options), target, x, y, np.random.default_rng(0), cheapest=True
        )
        assert np.array_equal(result.x[~y], x[~y])
        np.testing.assert_allclose(result.scores, network.suspicion(result.x))
        return result, (result.scores[y] > 0.5).mean()

    return run


@pytest.mark.parametrize("name", DISGUISES)
def test_a_disguise_is_seeded_and_does_harm(name, run):
    (first, recall), (second, _) = run(name), run(name)
    assert np.array_equal(first.x, second.x)
    assert recall < run("moves-random", times=0)[1] - 0.1


@pytest.mark.parametrize("name", ["moves-search", "moves-gradient", "moves-random"])
def test_no_budget_changes_nothing(name, run):
    assert not run(name, times=0)[0].changed.any()


def test_more_knowledge_and_more_budget_do_no_worse(run):
    recalls = {name: run(name)[1] for name in DISGUISES}
    assert max(recalls["moves-search"], recalls["moves-gradient"]) < recalls["moves-random"] - 0.1
    assert recalls["moves-search"] <= recalls["moves-blind"] + 0.02
    assert recalls["moves-gradient"] <= recalls["moves-transfer"] + 0.02
    assert (
        run("moves-search", times=5)[1]
        <= recalls["moves-search"]
        <= run("moves-search", times=0.1)[1]
    )
    assert run("moves-search", queries=1000)[1] > recalls["moves-search"] - 0.05


def test_a_deep_anomaly_detector_is_attacked_along_its_gradient(traffic):
    model = fortinids.train(traffic, detector="dae", options={"epochs": 60})
    found = fortinids.attack(
        model, traffic, max_flows=200, evasions=["moves-gradient", "moves-random"]
    )
    assert found.evasions["moves-gradient"] < found.evasions["moves-random"] <= found.recall


def test_attack_reports_what_worked_and_keeps_the_flows(cli, model_file, traffic_file, tmp_path):
    options = "--evasion", "moves-search", "--queries", 60
    found = cli(
        "attack", model_file, traffic_file, "-o", tmp_path / "out.csv", *options, "--json"
    ).json
    curve = [point["recall"] for point in found["recall_by_budget"]]
    assert curve == sorted(curve, reverse=True)
    assert (curve[0], curve[-1]) == (found["recall"], found["robust_recall"])
    assert found["robust_recall"] < found["recall"] - 0.3
    again = fortinids.evaluate(model_file, tmp_path / "out.csv")
    assert again.rows == round((1 - found["robust_recall"]) * found["rows"])
    assert again.recall < 0.01
    words = cli("attack", model_file, traffic_file, *options).out
    assert " hides " in words
    assert found["features"][0] in " ".join(words.split())


def test_the_cheapest_evasion_is_near_the_true_one():
    table = plain_table(900)
    model = fortinids.train(table, defences="none")
    flood = table.filter(label="flood").with_columns(bytes=pl.lit(2600))
    found = fortinids.attack(model, flood, attacker=SIZES, evasions="moves-search")
    assert [(point["budget"], point["recall"]) for point in found.recall_by_budget][3::2] == [
        (0.1, 1),
        (1, 0),
    ]
    assert (found.features, found.tricks) == (
        ["bytes"],
        ["Lowering bytes by 1,200 hides 100% of flood flows."],
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--evasion moves-gradient", "'moves-search' or 'moves-transfer'"),
        ("--evasion search", "cannot exist"),
        ("--budget pading=3", "Did you mean 'padding'"),
        ("--budget padding=-3", "greater than or equal to 0"),
        ("--attacker absent.toml", "absent.toml"),
    ],
)
def test_an_attack_that_cannot_run_calls_nothing_robust(
    options, message, cli, model_file, traffic_file
):
    ran = cli("attack", model_file, traffic_file, *options.split())
    assert (ran.status, ran.out) == (2, "")
    assert message in ran.err


def test_a_table_without_moves_asks_for_them():
    with pytest.raises(fortinids.InputError, match="--attacker"):
        fortinids.attack(fortinids.train(plain_table()), plain_table())
