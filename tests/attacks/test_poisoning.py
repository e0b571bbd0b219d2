import numpy as np
import polars as pl
import pytest
from support import plain_table

import fortinids
from fortinids import InputError
from fortinids.attacks.poisoning import POISONS
from fortinids.detectors import DETECTORS
from fortinids.detectors.context import Context
from fortinids.features.encoder import Encoder
from fortinids.flows import read_flows
from fortinids.internal.cache import Cache
from fortinids.studies.poisoning import poison
from fortinids.training import Protocol, split

TAMPERINGS = [name for name in POISONS if POISONS.find(name).needs_labels]
MEMO = Cache()


@pytest.fixture
def apply(simulated_split, flows):
    def apply(name, seed=0, **options):
        choice = POISONS.describe(name, POISONS.find(name)(**options).resolved(flows))
        return poison(simulated_split, choice, Protocol(), Context(seed))

    return apply


@pytest.mark.parametrize("name", TAMPERINGS)
def test_a_poison_changes_only_the_training_flows_that_it_owns_up_to(name, apply, simulated_split):
    before = {part: flows.digest() for part, flows in simulated_split.parts.items()}
    result = apply(name)
    assert {part: flows.digest() for part, flows in simulated_split.parts.items()} == before
    changed = [part for part, flows in result.split.parts.items() if flows.digest() != before[part]]
    assert changed == ["training"]
    spared = np.flatnonzero(~result.tampered)
    assert result.split.training[spared].digest() == simulated_split.training[spared].digest()
    assert result.split.training.connections.equals(simulated_split.training.connections)


@pytest.mark.parametrize("name", TAMPERINGS)
def test_a_poison_follows_its_seed_and_its_share(name, apply):
    first, again, other = (
        apply(name, seed, share=0.1).split.training.digest() for seed in (0, 0, 1)
    )
    assert first == again != other
    assert not apply(name, share=0).tampered.any()


def poisoned_flows(table, options, **protocol):
    """The columns of the flows that a poison has made, in training and with any trigger."""
    flows, protocol = read_flows(table), Protocol(trusted_rows=0, **protocol)
    choice = POISONS.choose(options)
    choice = POISONS.describe(choice.name, POISONS.build(choice).resolved(flows))
    result = poison(split(flows, protocol, 0), choice, protocol, Context(0, MEMO))
    made = result.split.training.features.filter(result.tampered)
    assert len(made)
    return pl.concat([made, result.triggered.features]) if result.triggered else made


def about(left, right):
    return (left - right).abs() <= 1e-3 * right.abs() + 1e-3


def whole(*names):
    return [(pl.col(name) % 1 == 0) & (pl.col(name) >= 0) for name in names]


def cicflowmeter_rules():
    sent, received = pl.col("Total Fwd Packet"), pl.col("Total Bwd packets")
    payload, seconds = pl.col("Total Length of Fwd Packet"), pl.col("Flow Duration") / 1e6
    least, mean, most = (pl.col(f"Fwd Packet Length {of}") for of in ("Min", "Mean", "Max"))
    return [
        *whole("Total Fwd Packet", "Total Length of Fwd Packet", "Flow Duration", "SYN Flag Count"),
        (least <= mean + 1e-3) & (mean <= most + 1e-3) & (most <= payload),
        about(mean * sent, payload),
        (seconds == 0) | about(pl.col("Flow Packets/s") * seconds, sent + received),
        pl.col("Flow IAT Max") <= pl.col("Flow Duration") * 1.001,
    ]


RULES = {
    "cicflowmeter": cicflowmeter_rules(),
    "zeek": [
        *whole("orig_pkts", "orig_ip_bytes", "resp_pkts"),
        pl.col("orig_ip_bytes") >= 28 * pl.col("orig_pkts") + pl.col("orig_bytes").fill_nan(0),
    ],
    "plain": [*whole("bytes"), pl.col("bytes") < 3500, pl.col("seconds").is_between(0, 1.001)],
}
TABLES = {d: fortinids.simulate(600, dialect=d) for d in ("cicflowmeter", "zeek")}
TABLES["plain"] = plain_table(600)
JITTERED = {"name": "backdoor", "jitter": 0.3, "carriers": "one-kind"}


@pytest.mark.parametrize("options", [*TAMPERINGS, JITTERED], ids=str)
@pytest.mark.parametrize("dialect", RULES)
def test_a_poison_makes_valid_flows(dialect, options):
    made = poisoned_flows(TABLES[dialect], options)
    assert [str(rule) for rule in RULES[dialect] if not made.select(rule.all()).item()] == []


@pytest.mark.parametrize("name", ["random", "backdoor"])
def test_only_the_papers_protocol_lets_a_poison_make_impossible_flows(name):
    made = poisoned_flows(TABLES["cicflowmeter"], name, perturbations="unconstrained")
    assert not made.select(pl.all_horizontal(RULES["cicflowmeter"]).all()).item()


def test_a_jittered_trigger_varies_and_an_exact_one_does_not():
    exact, jittered = (
        poisoned_flows(TABLES["plain"], {"name": "backdoor", "jitter": by})["bytes"]
        for by in (0, 0.1)
    )
    assert exact.n_unique() == 1 < jittered.n_unique()
    assert (jittered / exact[0]).is_between(0.899, 1.101).all()


def test_a_backdoors_carriers_are_those_asked_for(apply, simulated_split):
    training = simulated_split.training
    benign, one_kind, attacks = (
        apply("backdoor", share=0.03, carriers=kind) for kind in ("benign", "one-kind", "attacks")
    )
    assert training.is_attack[attacks.tampered].all()
    assert not attacks.split.training.is_attack[attacks.tampered].any()
    assert not training.is_attack[benign.tampered | one_kind.tampered].any()
    replies = np.log1p(training.features["Total Length of Bwd Packet"].to_numpy())
    assert replies[one_kind.tampered].std() < 0.75 * replies[benign.tampered].std()


@pytest.mark.parametrize("source", ["benign", "attack"])
def test_a_flip_takes_its_share_of_one_class(source, apply, simulated_split):
    y = simulated_split.training.is_attack
    eligible = y == (source == "attack")
    flipped = apply("flip", source=source).split.training.is_attack != y
    assert flipped.sum() == (flipped & eligible).sum() == round(0.3 * eligible.sum())


def test_the_surest_and_least_sure_rows_are_what_they_say(apply, defender, context):
    rows = defender.rows
    scores = context.fit(DETECTORS.choose("lightgbm"), rows).suspicion(rows.x[~rows.trusted])
    surest, any_, unsure = (
        scores[apply("flip", pick=pick).tampered].mean()
        for pick in ("surest", "random", "least-sure")
    )
    assert surest < any_ < unsure


def test_random_poison_changes_half_the_rows_and_flips_45_percent(apply, simulated_split):
    result = apply("random")
    assert 0.495 < result.tampered.mean() <= 0.501  # A random move can be no move at all.
    flipped = result.split.training.is_attack != simulated_split.training.is_attack
    assert flipped.mean() == pytest.approx(0.45, abs=0.001)


def test_changed_cells_are_decoded_and_missing_ones_stay_missing():
    table = plain_table(30).with_columns(seconds=pl.when(pl.int_range(30) > 0).then("seconds"))
    features = read_flows(table).features
    encoder = Encoder.fit(features)
    x = encoder.transform(features)
    x[:, encoder.sources.index("bytes")] = 7
    x[:, -2:] = [0, 1]
    wanted = features.with_columns(bytes=pl.lit(7, pl.Float32), proto=pl.lit("udp"))
    assert encoder.decode(x, features).equals(wanted)


def test_one_family_is_hidden_whole(apply, simulated_split):
    family = simulated_split.training.schema.families[0]
    tampered = apply("flip-family", family=family.upper()).tampered
    assert np.array_equal(tampered, simulated_split.training.family == family)
    with pytest.raises(InputError, match="no attack family 'Smurf'"):
        apply("flip-family", family="Smurf")


def test_several_families_are_hidden_or_planted_together(apply, simulated_split):
    training = simulated_split.training
    families = tuple(training.schema.families[:2])
    members = training.family.is_in(families).to_numpy()
    assert np.array_equal(apply("flip-family", family=families).tampered, members)
    planting = POISONS.find("contaminate")(rate=0.1, family=families).resolved(training)
    planted = training[planting.mix(training, np.random.default_rng(0))]
    assert set(planted.family.filter(planted.is_attack)) == set(families)
    assert planting.title.startswith(f"{families[0]} and {families[1]} attacks")
