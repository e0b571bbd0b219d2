"""The public files give the counts that their publishers state, and then train and score."""

import pytest

import fortinids
from fortinids import InputError

FILES = [
    ("cicddos2019/*.parquet", "cicflowmeter", 104_528, 34_575),
    ("cicddos2019/raw-head-Syn.csv", "cicflowmeter", 443, 2),
    ("cicddos2019/raw-head-DrDoS_NTP.csv", "cicflowmeter", 367, 295),
    ("cic-ids2017", "cicflowmeter", 9_971, 4_000),
    ("cse-cic-ids2018", "cicflowmeter-corrected", 5_000, 2_500),
    ("nsl-kdd", "kdd", 148_517, 77_054),
    ("kdd99", "kdd", 494_021, 97_278),
    ("unsw-nb15", "unsw-nb15", 82_332, 37_000),
    ("nf-cse-cic-ids2018-v2", "netflow", 37_788, 33_272),
    ("nf-unsw-nb15-v2", "netflow", 71_709, 68_857),
    ("nf-bot-iot-v2", "netflow", 250_000, 894),
    ("rt-iot2022", "rt-iot2022", 123_117, 12_507),
    ("iot23", "zeek", 23_145, 1_923),
    ("ctu13", "argus", 10_000, 126),
    ("sensors/argus/slips-test2*", "argus", 6_751, 0),
    ("sensors/argus/slips-test5*", "argus", 299, 0),
    ("sensors/cicflowmeter-java/2019*", "cicflowmeter", 1_677, 0),
    ("sensors/cicflowmeter-java/2025*", "cicflowmeter", 254, 0),
    ("sensors/cicflowmeter-python", "cicflowmeter-python", 127, 0),
    ("sensors/nfdump/netflow_data_1.csv", "nfdump", 387, 0),
    ("sensors/nfdump/netflow_flows_2*", "nfdump", 3_714, 0),
    ("sensors/suricata", "suricata", 3_512, 0),
    ("sensors/zeek-tsv", "zeek", 360, 0),
    ("sensors/zeek-json", "zeek", 50, 0),
    ("captures/wikipedia.zeek-conn.log", "zeek", 34, 0),
    ("captures/alexa-app.pcapng", "nfstream", 163, 0),
    ("captures/coap_mqtt.pcap", "nfstream", 16, 0),
]
TOO_SMALL = {443, 299, 127, 50, 34, 163, 16}


@pytest.mark.parametrize(("pattern", "dialect", "rows", "benign"), FILES)
@pytest.mark.long
def test_a_file_needs_no_options(real_data, pattern, dialect, rows, benign):
    if ".pcap" in pattern:
        pytest.importorskip("nfstream")
    source = real_data / pattern
    found = fortinids.inspect(source, max_rows=5000)
    assert (found["dialect"], found["rows"], found["labels"].get("benign", 0)) == (
        dialect,
        rows,
        benign,
    )
    if rows in TOO_SMALL:
        with pytest.raises(InputError, match=r"at least \d+"):
            fortinids.train(source)
    else:
        assert fortinids.score(fortinids.train(source, max_rows=5000), source).height == rows


@pytest.mark.parametrize(
    ("folder", "columns"),
    [
        ("unsw-nb15", {"id", "attack_cat", "sttl"}),
        ("nf-unsw-nb15-v2", {"MIN_TTL", "Attack", "SHORTEST_FLOW_PKT"}),
        ("rt-iot2022", {""}),
        ("ctu13", {"target"}),
        ("cse-cic-ids2018", {"Dst IP", "Attempted Category"}),
    ],
)
def test_known_leaks_are_named(real_data, folder, columns):
    assert columns <= {leak["column"] for leak in fortinids.inspect(real_data / folder)["leaks"]}


def test_drift_is_between_networks_and_not_within_one(real_data, tmp_path):
    model = fortinids.train(real_data / "cicddos2019/*-training.parquet", defences="none")

    def is_far(pattern):
        return fortinids.score(model, real_data / pattern, tmp_path / "s.parquet").drift.far

    assert not is_far("cicddos2019/*-testing.parquet")
    assert is_far("sensors/cicflowmeter-java/2019*")
