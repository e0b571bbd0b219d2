"""Our moves and bounds, beside what simulated sensors and real meters make of the packets."""

import importlib.util
import re
import shutil

import numpy as np
import polars as pl
import pytest
import real_meters
from metered import CAPTURE, SOURCES, amounts_of, encoded, escapes, flows_of, rows_of
from packet_attacker import ACK, PSH, URG, Budget, disguise, disguise_plainly

from fortinids.flows import read_flows
from fortinids.simulation import Capture

# Short flows, which no meter cuts when they are slowed a little.
_SPAN = pl.col("time").max() - pl.col("time").min()
IS_SHORT = CAPTURE.packets.group_by("flow", maintain_order=True).agg(_SPAN < 400_000)["time"]
SHORT = Capture(
    CAPTURE.packets.filter(pl.col("flow").is_in(IS_SHORT.arg_true().implode())),
    CAPTURE.flows.filter(IS_SHORT),
)
PLAIN = disguise_plainly(SHORT, padding=40, added=3, size=500, delay=0.1, flags=URG)
KNOBS = {"padding": 0.4, "packets": 0.3, "size": 0.5, "delay": 0.1, "tail": 0.5, "urg": 1}

# Every other column must agree for 95% of the flows.
APPROXIMATE = {
    "cicflowmeter": "Bulk|(ACK|PSH|URG) Flag Count",
    "zeek": "service",
    "netflow": "NUM_PKTS|THROUGHPUT|DURATION",
    "nfdump": "(?!)",
    "suricata": "app_proto",
    "argus": "State|Dir|SrcWin",
    "nfstream": "_ms$|src2dst_min_ps|application",
}
PROGRAMS = {"argus": ("argus", "ra"), "nfdump": ("nfpcapd", "nfdump"), "nfstream": ()}


def disagreeing(dialect, moves, x, truth):
    ours = moves.apply(x, amounts_of(moves, len(x), **KNOBS))
    agrees = np.isclose(ours, truth, rtol=0.02, atol=0.5).mean(axis=0)
    return {
        name: round(float(share), 2)
        for name, share in zip(moves.encoder.names, agrees, strict=True)
        if share < 0.95 and not re.search(APPROXIMATE[dialect], name)
    }


@pytest.mark.parametrize("dialect", APPROXIMATE)
def test_our_moves_agree_with_the_simulated_sensors(dialect):
    x, moves = rows_of(dialect)
    truth = read_flows(SOURCES[dialect](PLAIN), like=flows_of(dialect).schema, labels="ignored")
    assert disagreeing(dialect, moves, x[IS_SHORT], moves.encoder.transform(truth.features)) == {}


class Meter:
    """A real meter, and the flows of `SHORT` of which it made one record from the attacker."""

    def __init__(self, name, folder):
        self.name, self.folder = name, folder
        flows, origins = self._metered(SHORT, "original")
        x, self.moves = encoded(flows)
        self.schema = flows.schema
        single = (origins >= 0) & (np.bincount(origins[origins >= 0])[origins] == 1)
        self.x, self.rows = x[single], np.full(SHORT.flows.height + 1, -1)
        self.rows[origins[single]] = np.arange(len(self.x))

    def _metered(self, capture, title, **how):
        real_meters.write_capture(capture, path := self.folder / f"{title}.pcap")
        flows = read_flows(getattr(real_meters, self.name)(path), labels="ignored", **how)
        return flows, real_meters.origins(flows.connections["source"])

    def pieces(self, capture, title):
        """The records of a disguised capture, and the row of `x` that each hides."""
        flows, origins = self._metered(capture, title, like=self.schema)
        rows = self.rows[origins]
        if self.name != "nfdump":  # Its records of replies are meant to be the victim's.
            turned = real_meters.origins(flows.connections["destination"])
            rows = self.rows[np.maximum(origins, turned)]
        return rows[rows >= 0], self.moves.encoder.transform(flows.features)[rows >= 0]


@pytest.fixture(scope="module", params=PROGRAMS)
def meter(request, tmp_path_factory):
    if not all(map(shutil.which, PROGRAMS[request.param])):
        pytest.skip(f"{request.param} is not installed (Debian: argus-server argus-client nfdump)")
    if request.param == "nfstream" and not importlib.util.find_spec("nfstream"):
        pytest.skip("nfstream is not installed (the extra 'packets')")
    return Meter(request.param, tmp_path_factory.mktemp(request.param))


def test_what_a_real_meter_writes_lies_within_the_bounds(meter):
    # These meters cut at a FIN or RST, which is splitting, and go by the first packet's flags.
    budget = Budget(added_flags=(ACK, PSH | ACK), first_place=1)
    row, pieces = meter.pieces(disguise(SHORT, 0, budget, timeouts=None), "disguised")
    assert len(set(row)) > 0.95 * len(meter.x) > 0.8 * SHORT.flows.height
    assert len(row) > 2 * len(set(row))
    for witness in range(len(meter.moves.witnesses)):
        assert escapes(meter.moves, meter.x, row, pieces, witness) == {}


def test_our_moves_agree_with_a_real_meter(meter):
    row, pieces = meter.pieces(PLAIN, "plain")
    whole = np.bincount(row)[row] == 1
    assert whole.sum() > 0.6 * SHORT.flows.height
    assert disagreeing(meter.name, meter.moves, meter.x[row[whole]], pieces[whole]) == {}


@pytest.mark.parametrize("meter", ["argus"], indirect=True)
def test_argus_cuts_slowed_datagrams_as_our_moves_do(meter):
    row, _ = meter.pieces(disguise_plainly(SHORT, delay=1), "slowed")
    ours = meter.moves.pieces(meter.x, amounts_of(meter.moves, len(meter.x), delay=1)).row
    datagrams = meter.rows[:-1][(SHORT.flows["protocol"] == 17).to_numpy()]
    counts = [np.bincount(rows, minlength=len(meter.x))[datagrams] for rows in (row, ours)]
    assert counts[0].max() > 3
    assert np.abs(counts[0] - counts[1]).max() <= 1
