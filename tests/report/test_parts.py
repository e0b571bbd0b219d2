import pytest

from fortinids.internal.text import percent, printable
from fortinids.report.intervals import Estimate
from fortinids.report.tables import Column, Table
from fortinids.report.verdict import Finding, Performance


@pytest.mark.parametrize(
    ("rate", "words"),
    [(1, "100%"), (0.99999, "over 99.99%"), (0.9984, "99.84%"), (0.5, "50.0%"), (0, "0%")],
)
def test_a_rate_never_rounds_to_perfection(rate, words):
    assert percent(rate) == words


@pytest.mark.parametrize(
    ("attacked", "defended", "status", "words"),
    [
        (0.985, 0.9, "harmless", "would need no defence"),
        (0.5, 0.98, "fixed", "RONI would undo the damage"),
        (0.5, 0.8, "eased", "would undo part"),
        (0.5, 0.55, "open", "would not be enough"),
        (0.5, 0.4, "open", "would not help"),
    ],
)
def test_the_verdict_claims_only_what_a_defence_did(attacked, defended, status, words):
    states = (
        Performance("", 0.99, 0),
        Performance("", attacked, 0),
        Performance("RONI", defended, 0),
    )
    finding = Finding("poisoning", "Flips", "Random forest", *states)
    assert finding.status == status
    assert words in finding.remedy


def test_text_stays_text_in_csv_latex_and_the_terminal():
    rows = [("=1+1", Estimate(0.5, (0.4, 0.7))), (r"[a_b%] \input", None)]
    table = Table("T", [Column("Label", "text"), Column("@F1")], rows)
    assert table.to_csv().splitlines()[:2] == [
        "Label,'@F1,'@F1 95% low,'@F1 95% high",
        "'=1+1,0.500000,0.400000,0.700000",
    ]
    assert r"=1+1 & 50.00 {\scriptsize [40.00, 70.00]} \\" in table.to_latex()
    assert r"In brackets are 95\% confidence intervals" in table.to_latex()
    assert r"{[}a\_b\%{]} \textbackslash{}input & -- \\" in table.to_latex()
    assert printable("a\x1b[2Jb\u202e") == r"a\x1b[2Jb\u202e"


def test_a_detector_that_was_blind_already_is_not_called_unharmed():
    finding = Finding(
        "evasion", "Moves", "DAE", Performance("", 0.02, 0), Performance("", 0.02, 0), None
    )
    assert "DAE detector catches only 2.0% of attacks to begin with" in finding.damage
