import polars as pl
import pytest
from support import plain_table

import fortinids
from fortinids import InputError
from fortinids.flows import read_flows
from fortinids.training import Protocol, split


def test_inspect_counts_what_would_mislead(cli, tmp_path):
    table = plain_table(300)
    flipped = table.head(2).with_columns(label=pl.Series(["benign", "[bold]=1+1\x1b[2J"]))
    rows = pl.concat([table, table.tail(3), flipped]).with_columns(src_ip=pl.lit("10.0.0.1"))
    (tmp_path / "f.csv").write_text(rows.write_csv() + "inf,,tcp,,10.0.0.2\n1,2\n")
    found = cli("inspect", tmp_path / "f.csv", "--json").json
    assert (found["dialect"], found["rows"], found["skipped"]) == (
        "table",
        306,
        {"too few cells": 1},
    )
    assert (found["duplicates"], found["conflicting"], found["unlabelled"]) == (5, 4, 1)
    assert (found["infinite_values"], found["missing_values"]) == (1, {"bytes": 1, "seconds": 1})
    assert [(leak["column"], leak["used"]) for leak in found["leaks"]] == [("bytes", True)]
    assert r"[bold]=1+1\x1b[2J" in cli("inspect", tmp_path / "f.csv").out


def test_splits_by_time_and_host_keep_them_apart(flows):
    later, apart = (split(flows, Protocol(split=way), 0) for way in ("time", "host"))
    assert later.training.identity[" row"].max() < later.test.identity[" row"].min()
    assert len(later.test) / (len(flows) - later.duplicates) == pytest.approx(0.2, abs=0.01)
    assert not set(apart.training.identity["Src IP"]) & set(apart.test.identity["Src IP"])
    with pytest.raises(InputError, match="does not tell its flows apart by time"):
        split(read_flows(plain_table(300)), Protocol(split="time"), 0)


def test_owners_say_which_columns_an_attacker_can_change():
    flows = fortinids.simulate(200).with_columns(entropy=pl.int_range(200) % 7)
    owners = {
        name: o["owner"] for name, o in fortinids.inspect(flows, owners=True)["owners"].items()
    }
    assert owners["Fwd Seg Size Min"] == owners["entropy"] == "set by the sender"
    assert owners["Flow Duration"] == "moved by the sender"
    assert owners["Total Bwd packets"] == owners["Dst Port"] == "out of the sender's reach"
    assert "owners" not in fortinids.inspect(flows)
