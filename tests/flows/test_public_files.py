"""The public datasets give the counts that their publishers state."""

import pytest

from fortinids.flows import read_flows


@pytest.mark.parametrize(
    ("pattern", "rows", "benign"),
    [
        ("cicddos2019/*.parquet", 104_528, 34_575),
        ("cicddos2019/raw-head-Syn.csv", 443, 2),
        ("cicddos2019/raw-head-DrDoS_NTP.csv", 367, 295),
        ("cic-ids2017/*", 9_971, 4_000),
        ("cse-cic-ids2018/*", 5_000, 2_500),
        ("nsl-kdd/*", 148_517, 77_054),
        ("kdd99/*", 494_021, 97_278),
        ("unsw-nb15/*", 82_332, 37_000),
        ("nf-cse-cic-ids2018-v2/*", 37_788, 33_272),
    ],
)
def test_counts(real_data, pattern, rows, benign):
    flows = read_flows(real_data / pattern)
    assert (len(flows), flows.label_counts()["benign"]) == (rows, benign)
