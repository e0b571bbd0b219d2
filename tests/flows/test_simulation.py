import hashlib
import ipaddress
import math
import os
import statistics
import subprocess
import sys

import lightgbm
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fortinids.simulation import Capture, aggregate, cicflowmeter, simulate, simulate_capture
from fortinids.simulation.traffic import ACK, BEHAVIOURS, FIN, PSH, SYN

IDENTITY = ["Flow ID", "Src IP", "Src Port", "Dst IP", "Timestamp"]
AFTERNOON = 1_742_216_400_000_000  # 17 March 2025, 13:00 UTC

# A handshake, a request, a four-packet answer, six idle seconds and a FIN.
CONVERSATION = [
    (0, True, 0, 40, SYN, 64240),
    (100, False, 0, 40, SYN | ACK, 65160),
    (200, True, 50, 32, PSH | ACK, 502),
    (1_000, False, 100, 32, ACK, 510),
    (2_000, False, 100, 32, ACK, 510),
    (3_000, False, 100, 32, ACK, 510),
    (5_000, False, 300, 32, PSH | ACK, 509),
    (6_005_000, True, 0, 20, FIN | ACK, 502),
]


def capture_of(packets):
    schema = ["time", "forward", "payload", "header", "flags", "window"]
    table = pl.DataFrame(packets, schema, orient="row")
    flow = {"flow": 7, "src_ip": "10.0.0.1", "src_port": 40000, "dst_ip": "10.0.0.2"}
    return Capture(
        table.with_columns(pl.col("time") + AFTERNOON, flow=pl.lit(7, pl.Int64)),
        pl.DataFrame(flow | {"dst_port": 80, "protocol": 6, "label": "BENIGN"}),
    )


@pytest.fixture(scope="module")
def flows():
    return simulate(14_000)


def test_known_answer():
    expected = {
        "Flow ID": "10.0.0.1-10.0.0.2-40000-80-6",
        "Timestamp": "17/03/2025 01:00:00 PM",
        "Flow Duration": 6_005_000,
        "Total Fwd Packet": 3,
        "Total Bwd packets": 5,
        "Total Length of Fwd Packet": 50,
        "Total Length of Bwd Packet": 600,
        "Bwd Packet Length Std": statistics.stdev([0, 100, 100, 100, 300]),
        "Flow IAT Std": statistics.stdev([100, 100, 800, 1000, 1000, 2000, 6_000_000]),
        "Fwd IAT Min": 200,
        "Fwd IAT Max": 6_004_800,
        "Bwd IAT Total": 4_900,
        "Fwd Header Length": 92,
        "Bwd Header Length": 168,
        "Packet Length Mean": 650 / 9,
        "FIN Flag Count": 1,
        "SYN Flag Count": 2,
        "PSH Flag Count": 2,
        "ACK Flag Count": 7,
        "Fwd Bytes/Bulk Avg": 0,
        "Bwd Bytes/Bulk Avg": 600,
        "Bwd Packet/Bulk Avg": 4,
        "Bwd Bulk Rate Avg": 150_000,
        "Subflow Bwd Bytes": 600,
        "FWD Init Win Bytes": 64240,
        "Bwd Init Win Bytes": 509,
        "Fwd Act Data Pkts": 1,
        "Fwd Seg Size Min": 20,
        "Active Mean": 5_000,
        "Idle Mean": 6_000_000,
        "Label": "BENIGN",
    }
    row = aggregate(capture_of(CONVERSATION)).select(*expected).row(0, named=True)
    assert row == pytest.approx(expected)


@pytest.mark.parametrize(("payload", "byte_rate"), [(0, math.nan), (30, math.inf)])
def test_rates_at_zero_duration(payload, byte_rate):
    row = aggregate(capture_of([(0, True, payload, 8, 0, 0)]))
    rates = row.select("Flow Bytes/s", "Flow Packets/s", "Fwd Packets/s").row(0)
    np.testing.assert_equal(rates, (byte_rate, math.inf, 0))


@pytest.mark.parametrize(
    ("packets", "message"),
    [
        (CONVERSATION[1:], "forward packet"),
        ([*CONVERSATION, (120_000_001, True, 0, 20, ACK, 502)], "within 120 s"),
    ],
)
def test_impossible_flows_are_refused(packets, message):
    with pytest.raises(ValueError, match=message):
        aggregate(capture_of(packets))


def test_a_row_depends_on_its_own_packets_only(monkeypatch):
    capture = simulate_capture(500)
    expected = aggregate(capture).gather_every(3).reverse()
    monkeypatch.setattr(cicflowmeter, "_BATCH_FLOWS", 64)
    packets = capture.packets.sort("time", descending=True, maintain_order=True)
    actual = aggregate(Capture(packets, capture.flows.gather_every(3).reverse()))
    assert_frame_equal(actual, expected, check_exact=True)


def test_cic_relations(flows):
    def column(name):
        return flows[name].to_numpy().astype(float)

    def holds(name, dividend, divisor=1):
        expected = np.where(divisor > 0, dividend / np.maximum(divisor, 1), 0)
        np.testing.assert_allclose(column(name), expected, rtol=1e-9, atol=1e-6, err_msg=name)

    duration = column("Flow Duration")
    counts = {"Fwd": column("Total Fwd Packet"), "Bwd": column("Total Bwd packets")}
    n, total, squares = sum(counts.values()), 0, 0
    for side, count in counts.items():
        size = column(f"Total Length of {side} Packet")
        holds(f"{side} Packets/s", 1e6 * count, duration)
        holds(f"{side} Packet Length Mean", size, count)
        holds(f"{side} Segment Size Avg", size, count)
        holds(f"{side} IAT Mean", column(f"{side} IAT Total"), count - 1)
        assert (column(f"{side} IAT Total") <= duration).all()
        mean, std = (column(f"{side} Packet Length {name}") for name in ("Mean", "Std"))
        total, squares = total + size, squares + (count - 1) * std**2 + count * mean**2

    with np.errstate(divide="ignore", invalid="ignore"):
        np.testing.assert_allclose(column("Flow Bytes/s"), 1e6 * total / duration)
        np.testing.assert_allclose(column("Flow Packets/s"), 1e6 * n / duration)
    packets = simulate_capture(flows.height).packets
    first = packets.unique("flow", keep="first", maintain_order=True)["payload"].to_numpy()
    holds("Packet Length Mean", total + first, n + 1)
    holds("Average Packet Size", total + first, n)
    holds("Packet Length Variance", squares + first**2 - (total + first) ** 2 / (n + 1), n)
    holds("Packet Length Variance", column("Packet Length Std") ** 2)
    holds("Flow IAT Mean", duration, n - 1)
    holds("Down/Up Ratio", counts["Bwd"] // counts["Fwd"])
    for extreme, pick in ("Min", np.minimum), ("Max", np.maximum):
        fwd, bwd = (column(f"{side} Packet Length {extreme}") for side in counts)
        holds(f"Packet Length {extreme}", np.where(counts["Bwd"] > 0, pick(fwd, bwd), fwd))
    for group in (name.removesuffix(" Mean") for name in flows.columns if name.endswith(" Mean")):
        assert (column(f"{group} Min") <= column(f"{group} Mean")).all()
        assert (column(f"{group} Mean") <= column(f"{group} Max")).all()
    assert (column("Fwd Act Data Pkts") <= counts["Fwd"]).all()
    assert (column("Fwd Header Length") >= counts["Fwd"] * column("Fwd Seg Size Min")).all()
    assert (column("Flow IAT Max") <= duration).all()
    assert duration.max() <= 120e6


@pytest.mark.parametrize("rows", [1, 2, 37, 501])
def test_exactly_the_rows_asked_for(rows):
    assert simulate(rows).shape == (rows, 84)


def test_no_rows_is_refused():
    with pytest.raises(ValueError, match="at least 1"):
        simulate(0)


def test_five_hundred_rows_hold_every_family():
    labels = simulate(500)["Label"]
    assert set(labels) == {behaviour.label for behaviour in BEHAVIOURS}
    assert (labels != "BENIGN").mean() == pytest.approx(0.35, abs=0.01)


def test_flows_are_in_time_order_between_reserved_addresses(flows):
    assert flows["Timestamp"].str.to_datetime("%d/%m/%Y %I:%M:%S %p").is_sorted()
    assert not any(
        ipaddress.ip_address(ip).is_global for ip in {*flows["Src IP"], *flows["Dst IP"]}
    )


def test_the_seed_decides_the_frame_in_any_process():
    script = (
        "import hashlib; from fortinids.simulation import simulate;"
        "print(hashlib.sha256(simulate(2000, seed=3).write_csv().encode()).hexdigest())"
    )
    environment = os.environ | {"POLARS_MAX_THREADS": "7"}
    digest = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    here = simulate(2000, seed=3)
    assert digest.strip() == hashlib.sha256(here.write_csv().encode()).hexdigest()
    assert not here.equals(simulate(2000, seed=4))


def test_no_single_feature_separates_the_classes(flows):
    attack = (flows["Label"] != "BENIGN").to_numpy()
    for feature in flows.drop(*IDENTITY, "Label"):
        values = feature.to_numpy()
        # Vote within each of 100 quantile bins, which also catches a class that sits in a band.
        bins = np.searchsorted(np.sort(values)[:: len(values) // 100], values)
        attacks, everything = np.bincount(bins, attack), np.bincount(bins)
        assert np.maximum(attacks, everything - attacks).sum() < 0.9 * len(values), feature.name


def test_boosting_does_well_but_misses_some_quiet_bots(flows):
    features = flows.drop(*IDENTITY, "Label").to_numpy()
    attack = (flows["Label"] != "BENIGN").to_numpy()
    options = {"objective": "binary", "num_threads": 1, "verbose": -1}
    model = lightgbm.train(options, lightgbm.Dataset(features[:10_000], attack[:10_000]))
    correct = (model.predict(features[10_000:]) > 0.5) == attack[10_000:]
    by_label = flows[10_000:].select("Label", correct=correct).group_by("Label").mean()
    assert 0.975 < correct.mean() < 0.995
    assert by_label.sort("correct")["Label"][0] == "Quiet bot"
