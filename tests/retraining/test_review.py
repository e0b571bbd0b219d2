"""Review by group, and what a blank in a review means."""

import polars as pl
import pytest
from retraining.office import bot, office, share_caught
from support import plain_table

import fortinids
from fortinids import InputError
from fortinids.training.inputs import read_with_verdicts

pytestmark = pytest.mark.usefixtures("without_baselines")

HOSTS = "ts", "id.orig_h", "id.orig_p", "id.resp_h"
LOG = office(0, bot(750, hosts=100))
TRUTH = pl.when(pl.col("id.resp_p") == 6667).then(pl.lit("bot")).otherwise(pl.lit("benign"))


def review_of(flows, folder, count=20, **options):
    found = fortinids.clean(flows, folder / "kept.csv", review=count, **options)
    return pl.read_csv(found.files["review"])


@pytest.fixture(scope="module")
def review(tmp_path_factory):
    return review_of(LOG, tmp_path_factory.mktemp("review"))


def test_the_groups_cover_every_flow_and_name_their_hosts(review):
    assert review.height == 20
    assert review["fortinids_flows"].sum() == LOG.height
    assert review["fortinids_flows"].is_sorted(descending=True)
    assert review.filter(TRUTH == "bot")["fortinids_about"][0].endswith("203.0.113.9, port 6667")


def test_twenty_verdicts_undo_what_a_hundred_hosts_sent(review):
    model = fortinids.train(LOG, trusted=review.with_columns(label=TRUTH))
    assert share_caught(model, bot(seed=1)) > 0.95
    assert share_caught(model, office(1)) < 0.03
    low, high = model.training["contamination_range"]
    assert 0.03 < low <= 0.2 <= high < 0.5


def test_a_group_without_a_verdict_could_be_anything(review, caplog):
    partial = review.with_columns(label=pl.when(TRUTH == "benign").then(TRUTH))
    low, high = fortinids.train(LOG, verdicts=partial).training["contamination_range"]
    assert low == 0
    assert high >= 0.2
    assert "without a verdict" in caplog.text


@pytest.mark.parametrize(
    ("count", "label"), [(20, pl.lit(None, str)), (300, pl.when(TRUTH == "bot").then(TRUTH))]
)
def test_blanks_without_a_benign_verdict_are_refused(count, label, tmp_path):
    review = review_of(LOG, tmp_path, count).with_columns(label=label)
    with pytest.raises(InputError, match="Write 'benign' in each row"):
        fortinids.train(LOG, trusted=review)


@pytest.mark.parametrize("unlabelled", [False, True])
def test_the_labels_that_are_in_doubt_do_not_pass_for_a_review(unlabelled, tmp_path):
    table = plain_table(600)
    review = review_of(table, tmp_path, defence="none", unlabelled=unlabelled)
    with pytest.raises(InputError, match="A blank means not reviewed"):
        fortinids.train(table, trusted=review, unlabelled=unlabelled)


@pytest.mark.parametrize("unlabelled", [False, True])
def test_verdicts_in_a_column_of_the_reviewers_own(unlabelled, tmp_path):
    table, reading = plain_table(600), {"label": "checked"}
    review = review_of(table, tmp_path, defence="none", unlabelled=unlabelled)
    review = review.with_columns(checked=pl.lit("benign"))
    labels = "ignored" if unlabelled else "if any"
    _, verified = read_with_verdicts(table, review, None, labels, 0, reading)
    assert verified.flows.label_counts().keys() == {"benign"}


def test_a_review_of_json_lines_does_not_keep_their_labels(tmp_path):
    log, review = tmp_path / "flows.jsonl", tmp_path / "kept.review.jsonl"
    plain_table(600).write_ndjson(log)
    fortinids.clean(log, tmp_path / "kept.jsonl", review=20, defence="none")
    assert review.read_text().count('"label"') == 20
    with pytest.raises(InputError, match="A blank means not reviewed"):
        fortinids.train(log, trusted=review)


def test_a_host_that_hides_in_a_benign_group_is_still_held_back(review):
    benign = review.filter(TRUTH == "benign").with_columns(label=TRUTH)
    assert share_caught(fortinids.train(office(0, bot()), trusted=benign), bot(seed=1)) > 0.95
