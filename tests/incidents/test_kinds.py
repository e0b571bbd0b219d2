"""What is found, and what is not, in simulated traffic."""

import numpy as np
import polars as pl
import pytest
from incidents import hosts
from incidents.hosts import ATTACKER, DAY, SERVER, VICTIM, holding, judge, learn, office

ATTACKS = hosts.attacks(DAY + 3600)


@pytest.mark.parametrize("name", ATTACKS)
def test_an_attack_is_one_incident_at_the_top(name):
    kind, attack = ATTACKS[name]
    found = judge(attack, office(1))
    (incident,) = holding(found, len(attack)).to_dicts()
    assert incident["kind"] == kind
    assert incident["rank"] <= 2  # By chance, one of the office's false alarms is a strong one.
    members = found.members.filter(id=incident["id"])["row"]
    assert members.max() < len(attack)
    assert len(members) == incident["flows"] >= 0.99 * len(attack)


@pytest.mark.parametrize("name", ["port scan", "flood", "beacon", "guessing", "upload"])
def test_an_attack_in_the_baseline_does_not_become_normal(name):
    earlier, (_, attack) = hosts.attacks(3600)[name][1], ATTACKS[name]
    found = judge(attack, office(1), baseline=learn(office(0), earlier))
    (rank,) = holding(found, len(attack))["rank"]
    assert rank <= 5


def test_one_source_cannot_vouch_for_itself_with_many_servers():
    earlier = [hosts.beacon(600, destination=f"203.0.113.{n}") for n in range(20)]
    attack = hosts.beacon(DAY + 600)
    found = judge(attack, office(1), baseline=learn(office(0), *earlier))
    assert holding(found, len(attack))["kind"].to_list() == ["beacon"]


def test_what_several_hosts_do_is_usual_on_that_service_only():
    ticks = DAY + np.arange(5, DAY - 900, 900)
    clock, other = (
        hosts.flows(ticks, ATTACKER, SERVER, port, protocol="udp") for port in (123, 124)
    )
    usual, new = (judge(table, near_misses=True).table["score"][0] for table in (clock, other))
    assert usual < 0 < 2 < new


def test_a_scan_takes_in_the_open_ports_that_it_finds_and_not_earlier_use():
    scan = hosts.probes(DAY + np.linspace(40_000, 40_002, 600), ATTACKER, VICTIM, np.arange(600))
    banner = hosts.flows(DAY + 40_010, ATTACKER, VICTIM, 8080)
    earlier_use = hosts.flows(DAY + np.array([100, 9000, 70_000]), ATTACKER, VICTIM, 8443)
    found = judge(scan, banner, earlier_use)
    assert sorted(found.members["row"]) == list(range(601))


def test_random_gaps_are_no_beacon():
    times = DAY + np.random.default_rng(0).uniform(0, DAY - 10, 90)
    chance, steady = (
        judge(hosts.flows(t, ATTACKER, SERVER, 443)).table["kind"].to_list()
        for t in (times, np.linspace(times.min(), times.max(), 90))
    )
    assert (chance, steady) == ([], ["beacon"])


def test_peer_to_peer_is_no_scan():
    rng = np.random.default_rng(0)
    peers, ports = hosts.addresses("100.64", range(1000)), rng.integers(1024, 65_535, 1000)
    assert judge(
        hosts.probes(DAY + rng.uniform(0, 900, 1000), ATTACKER, peers, ports)
    ).table.is_empty()


def test_a_host_s_icmp_errors_are_no_scan_but_its_pings_are():
    errors, pings = (
        ATTACKS["sweep"][1].with_columns(protocol=pl.lit("icmp"), source_port=kind)
        for kind in (3, 8)
    )
    assert judge(errors).table.is_empty()
    assert judge(pings).table.select("kind", "port").rows() == [("host-scan", None)]


def test_two_attacks_of_one_host_stay_apart():
    found = judge(ATTACKS["sweep"][1], ATTACKS["beacon"][1])
    assert set(found.table.select("kind", "source", "destination", "port").rows()) == {
        ("host-scan", ATTACKER, None, 445),
        ("beacon", ATTACKER, SERVER, 443),
    }


def test_a_flood_leaves_bystanders_out():
    flood, visit = ATTACKS["flood"][1], hosts.flows(DAY + 3610, "10.0.0.1", VICTIM, 80)
    assert judge(flood, visit).table.select("source", "flows").rows() == [(ATTACKER, len(flood))]


@pytest.mark.parametrize("side", ["source", "destination"])
def test_many_bots_or_many_servers_are_three_incidents(side):
    attack = pl.concat(
        ATTACKS["beacon"][1].with_columns(pl.lit(f"100.64.0.{n}").alias(side)) for n in range(12)
    )
    found = judge(attack)
    assert (found.table.height, found.members.height) == (3, len(attack))


def test_an_attack_of_several_days_is_one_incident():
    attack = hosts.beacon(DAY + 600, hours=70)
    assert judge(attack).table["flows"].to_list() == [len(attack)]


def test_decoys_cannot_use_up_the_budget():
    scan = ATTACKS["port scan"][1]
    decoys = [
        scan.with_columns(
            source=pl.lit(f"100.64.0.{n}"), time=pl.col("time") + pl.duration(minutes=n)
        )
        for n in range(50)
    ]
    attack = ATTACKS["upload"][1]
    found = judge(attack, *decoys, per_day=5)
    assert found.table.height == 51
    assert holding(found, 1)["score"].to_list() == judge(attack, per_day=5).table["score"].to_list()


def test_the_budget_is_met_on_a_noisy_network_and_is_no_quota():
    def noise(day):
        rng = np.random.default_rng(day)
        sizes = 1 + rng.pareto(1.5, 200)
        counts, names = (10 * sizes).astype(int), hosts.addresses(f"100.{day}", range(200))
        sources, times = np.repeat(names, counts), day * DAY + rng.uniform(0, 8e4, counts.sum())
        others = hosts.addresses(f"101.{day}", range(200))
        return [
            office(day),
            hosts.probes(times, sources, VICTIM, rng.integers(1, 65_535, counts.sum())),
            hosts.flows(times, "1" + pl.Series(sources), VICTIM, 22),
            hosts.flows(times[:200], others, VICTIM, 443, bytes_sent=1e6 * sizes),
        ]

    baseline, later = learn(*noise(0)), [*noise(1), *noise(2), *noise(3)]
    for per_day in (20, 60):
        count = judge(*later, baseline=baseline, per_day=per_day).table.height
        assert 0.5 * per_day < count / 3 < 1.5 * per_day
    assert judge(office(1), baseline=baseline).table.height < 10


def test_replies_in_one_way_records_are_no_scan_but_a_low_source_port_hides_none():
    def one_way(table):
        return table.with_columns(pl.col("bytes_received", "packets_received") * None)

    requests = hosts.flows(
        DAY + np.random.default_rng(0).uniform(0, 9000, 30), ATTACKER, VICTIM, 443, protocol="udp"
    )
    replies = requests.with_columns(
        source="destination",
        destination="source",
        source_port="destination_port",
        destination_port="source_port",
    )
    assert judge(one_way(requests), one_way(replies)).table.is_empty()
    scan = hosts.probes(
        DAY + np.arange(300), SERVER, VICTIM, 40_000 + np.arange(300), source_port=53
    )
    assert judge(one_way(scan)).table["kind"].to_list() == ["port-scan"]


def test_flows_need_no_ports_sizes_or_real_dates():
    def bare(table):
        unknown = pl.col("^.*(_port|_sent|_received|protocol|duration)$")
        return table.with_columns(
            pl.when(False).then(unknown), time=pl.col("time") - pl.duration(seconds=hosts.MONDAY)
        )

    attack = ATTACKS["beacon"][1]
    found = judge(bare(attack), bare(office(1)), baseline=learn(bare(office(0))))
    assert holding(found, len(attack)).select("rank", "kind", "port").rows() == [
        (1, "beacon", None)
    ]


@pytest.mark.parametrize(("minutes", "window"), [(0.1, 60), (25, 1200), (720, 43_200), (4320, DAY)])
def test_a_short_baseline_is_compared_with_as_short_a_time(minutes, window):
    def chatter(start, seconds):
        return hosts.flows(start + np.arange(0, seconds, 20), hosts.ATTACKER, VICTIM, 502)

    baseline = learn(chatter(0, minutes * 60))
    assert baseline.window_seconds == window
    flood = hosts.probes(4 * DAY + np.linspace(0, 30, 30_000), SERVER, VICTIM, 80)
    table = judge(flood, chatter(4 * DAY, DAY), baseline=baseline).table
    assert table["kind"][0] == "flood"
    assert table.filter(source=ATTACKER, score=pl.col("score").clip(0.5)).is_empty()


def test_a_short_noisy_baseline_still_shows_what_is_far_beyond_it():
    bursts = [
        hosts.probes(np.full(200, 300 * n), f"10.0.0.{n}", f"10.0.1.{n}", 80) for n in range(9)
    ]
    flood = hosts.probes(np.full(5000, DAY), ATTACKER, VICTIM, 80)
    assert judge(flood, baseline=learn(*bursts)).table["kind"].to_list() == ["flood"]


def test_a_reason_gives_the_baseline_beside_the_value():
    earlier = hosts.probes(np.arange(40), SERVER, VICTIM, np.arange(40))
    found = judge(ATTACKS["port scan"][1], baseline=learn(office(0), earlier))
    expected = "600 ports of 10.0.1.1 probed in 2.0 s; the baseline's highest was 40"
    assert expected in found.table["reasons"][0]


def test_a_reason_says_when_it_compares_the_busiest_minute():
    earlier = hosts.probes(np.arange(2000) * 1.5, SERVER, VICTIM, np.arange(2000))
    found = judge(ATTACKS["port scan"][1], baseline=learn(office(0), earlier))
    expected = "600 ports of 10.0.1.1 probed in 2.0 s; the baseline's highest was 40 in a minute"
    assert expected in found.table["reasons"][0].to_list()


def test_the_baseline_holds_no_address():
    stored = learn(office(0), *(flows for _, flows in hosts.attacks(60).values())).model_dump_json()
    assert not pl.Series([stored]).str.contains(r"\d+\.\d+\.\d+").any()
