import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import as_json_lines, as_zeek_log, plain_table

import fortinids
from fortinids.flows import read_flows

TRUE = fortinids.simulate(5000, seed=11, dialect="zeek")
POISONED = TRUE.with_columns(pl.col("label").replace("UDP flood", "BENIGN"))
TRUSTED = fortinids.simulate(600, seed=12, dialect="zeek")


def as_text(path):
    return pl.read_csv(path, infer_schema=False)


def test_kept_and_removed_rows_together_are_the_input(cli, tmp_path):
    spelt = POISONED.rename({"uid": " UID"}).with_columns(
        note=pl.lit("=1+1"), version=pl.lit("1.50")
    )
    (tmp_path / "f.csv").write_text(spelt.write_csv() + "cut,off\n")
    TRUSTED.with_columns(note=pl.lit("x"), version=1).write_parquet(tmp_path / "t.parquet")
    found = cli(
        "clean",
        tmp_path / "f.csv",
        "-o",
        tmp_path / "out.csv",
        "--trusted",
        tmp_path / "t.parquet",
        "--json",
    ).json
    kept = as_text(tmp_path / "out.csv")
    removed = as_text(tmp_path / "out.removed.csv")
    assert (found["kept"], found["removed"]) == (kept.height, removed.height)
    assert removed["fortinids_line"].to_list()[-1] == "cut,off"
    both = pl.concat([kept, removed[:-1].select(kept.columns)])
    assert_frame_equal(both, as_text(spelt.write_csv().encode()), check_row_order=False)
    hidden = set(TRUE.filter(label="UDP flood")["uid"])
    assert len(hidden & set(removed[" UID"])) > 0.9 * len(hidden) > 0.5 * removed.height
    assert removed[:-1]["fortinids_score"].cast(float).min() > 0.3


def test_json_lines_stay_whole_and_zeek_logs_become_tables(tmp_path):
    lines = as_json_lines(POISONED.with_columns(extra=pl.lit([1, 2])))
    (tmp_path / "conn.json").write_text(lines)
    fortinids.clean(tmp_path / "conn.json", tmp_path / "out.jsonl", trusted=TRUSTED)
    kept, removed = (
        (tmp_path / name).read_text().splitlines() for name in ("out.jsonl", "out.removed.jsonl")
    )
    assert set(kept) < set(lines.splitlines())
    assert len(kept) + len(removed) == len(POISONED)
    assert {"extra", "fortinids_reason"} < json.loads(removed[0]).keys()
    (tmp_path / "conn.log").write_text(as_zeek_log(POISONED))
    fortinids.clean(tmp_path / "conn.log", tmp_path / "out.parquet", trusted=TRUSTED)
    assert_frame_equal(
        *(read_flows(tmp_path / name).features for name in ("out.parquet", "out.jsonl"))
    )


@pytest.mark.parametrize("labelled", [True, False])
def test_a_review_comes_back_as_trusted_rows(labelled, tmp_path):
    flows = POISONED if labelled else TRUE.drop("label")
    fortinids.clean(flows, tmp_path / "out.csv", review=500)
    review = as_text(tmp_path / "out.review.csv")
    assert dict(review["fortinids_review"].value_counts().rows()) == {
        "random sample": 350,
        "picked": 150,
    }
    review.drop("label").join(TRUE["uid", "label"], "uid").write_csv(tmp_path / "checked.csv")
    assert read_flows(tmp_path / "checked.csv").is_picked.sum() == 150
    plain, guided = (
        fortinids.evaluate(
            fortinids.train(
                flows, trusted=trusted, options={"hardening.rounds": 0} if labelled else {}
            ),
            TRUSTED,
        )
        for trusted in (None, tmp_path / "checked.csv")
    )
    assert guided.auroc > 0.85
    assert guided.recall > plain.recall + 0.08 if labelled else guided.auroc > plain.auroc + 0.3
    with pytest.raises(fortinids.InputError, match="may hold someone's checks"):
        fortinids.clean(flows, tmp_path / "out.csv", review=500)


def test_unlabelled_flows_are_not_trimmed_unasked(tmp_path):
    with pytest.raises(fortinids.InputError, match="--review 50,"):
        fortinids.clean(TRUE.drop("label"), tmp_path / "out.csv")
    assert fortinids.clean(
        TRUE, tmp_path / "out.csv", unlabelled=True, defence="trimming"
    ).removed == pytest.approx(1000, abs=20)


@pytest.mark.parametrize("separator", [",", ";"])
def test_a_review_file_reads_back_as_the_rows_that_it_came_from(separator, tmp_path):
    awkward = pl.Series(["   ->", "=1+1", "@home", "-a", "+b", "plain"] * 100)
    table = plain_table(600).with_columns(
        pl.col("bytes") - 1000,
        kind=awkward,
        seconds=pl.when(pl.col("seconds") < 0.2).then(-float("inf")).otherwise(-pl.col("seconds")),
    )
    table.with_row_index("id").write_csv(
        tmp_path / "f.csv", separator=separator, decimal_comma=separator == ";"
    )
    fortinids.clean(tmp_path / "f.csv", tmp_path / "out.csv", review=100)
    flows = read_flows(tmp_path / "f.csv")
    review = read_flows(tmp_path / "out.review.csv", like=flows.schema, labels="as found")
    assert len(review) == 100
    assert_frame_equal(review.features, flows.features[review.identity["id"].cast(int)])


def test_each_unread_record_has_its_own_reason(tmp_path):
    text = plain_table(300).write_csv() + "1,2\n70,0.5,tcp,\nmany,0.5,tcp,benign\n"
    (tmp_path / "f.csv").write_text(text)
    assert fortinids.clean(tmp_path / "f.csv", tmp_path / "out.csv").reasons == {
        "was not read: too few cells": 1,
        "has no label": 1,
    }


def test_what_an_output_cannot_hold_is_refused_or_written_plainly(tmp_path):
    table = plain_table(1500).with_columns(wait=pl.duration(milliseconds="bytes"))
    fortinids.clean(table, tmp_path / "out.csv")
    kept = pl.read_csv(tmp_path / "out.csv")
    assert (kept["wait"] * 1000).round().equals(kept["bytes"].cast(float))
    with pytest.raises(fortinids.InputError, match=r"'tags'.*\.parquet"):
        fortinids.clean(table.with_columns(tags=pl.lit([1])), tmp_path / "x.csv", ignore="tags")
    with pytest.raises(fortinids.InputError, match="over 1,000 rows"):
        fortinids.clean(table, tmp_path / "x.csv", max_rows=1000)


def test_files_that_spell_their_columns_differently_give_one_set_of_columns(tmp_path):
    halves = [TRUE[:300], TRUE[300:600].rename(str.upper)]
    fortinids.clean(halves, tmp_path / "kept.parquet", defence="none")
    assert_frame_equal(pl.read_parquet(tmp_path / "kept.parquet"), TRUE[:600])
