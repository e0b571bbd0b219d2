"""From the text of labels to benign traffic and attack families."""

import logging
import re
from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from fortinids.errors import InputError, listing
from fortinids.flows.dialects import ANY_TABLE, Dialect

BENIGN = "benign"
# Header names are trimmed, so no column of a file can be called one of these.
LABEL, DETAIL = " label", " detail"
MAX_LABELS = 10_000

_YES_OR_NO = ({"0", "1"}, {"false", "true"})
_REASSURING = r"ok|okay|good|fine|no|none|clean|legit\w*|safe|harmless|expected|fp|false positive"

log = logging.getLogger(__name__)


def tidy(label: str) -> str:
    # CIC-IDS2017's dash is a Windows byte, which reaches us in any of these forms.
    spaced = " ".join(re.sub("[\x96\ufffd\u2013\u2014]|ï¿½", "-", label).split())
    return re.sub(r"^(-?\d+)\.0+$", r"\1", spaced).removesuffix(".")


def fold(label: str) -> str:
    return tidy(label).casefold()


def holds_labels(column: pl.Series) -> bool:
    values = column.unique().cast(pl.String)
    return values.str.contains(rf"(?i)^\s*({ANY_TABLE.benign})[.]?\s*$").any()


@dataclass(frozen=True)
class Naming:
    """The family of each pair of a label and a second label. None is a row without a verdict."""

    families: dict[tuple[str | None, str | None], str | None]
    benign: set[str]

    def of(self, labels: pl.DataFrame) -> pl.Series:
        known = [(*pair, family) for pair, family in self.families.items()]
        table = pl.DataFrame(
            known, dict.fromkeys([LABEL, DETAIL, "family"], pl.String), orient="row"
        )
        pairs = labels.select(LABEL, DETAIL)
        return pairs.join(table, [LABEL, DETAIL], "left", nulls_equal=True, maintain_order="left")[
            "family"
        ]


def name_families(
    where: str,
    pairs: Collection[tuple[str | None, str | None]],
    dialect: Dialect,
    *,
    given: Collection[str],
    learnt: Collection[str] = (),
    learnt_families: Collection[str] = (),
    cut_off: Collection[str] = (),
) -> Naming:
    """`given` are the benign labels as the user says now; `learnt`, as a model's training did."""
    vouched = {*map(fold, given), *learnt}
    verdicts = {
        label: fold(label)
        for label, _ in pairs
        if label is not None and label not in cut_off
        if fold(label) in vouched or not re.fullmatch(dialect.unverified, fold(label))
    }
    benign = _find_benign(where, set(verdicts.values()), dialect, given, learnt, learnt_families)
    # Where the label only says "attack", the second one names the family.
    is_bare = len(set(verdicts.values()) - benign) == 1
    spellings = {BENIGN: "attack"}  # The user may have declared rows labelled so to be attacks.

    def family(label: str | None, detail: str | None) -> str | None:
        if label is None or label not in verdicts:
            return None
        if verdicts[label] in benign:
            return BENIGN
        is_named = is_bare and not re.fullmatch(dialect.benign, fold(detail or BENIGN))
        name = dialect.family(tidy(detail if detail and is_named else label))
        return spellings.setdefault(
            name.casefold(), "attack" if name.casefold() in {"1", "true"} else name
        )

    return Naming({pair: family(*pair) for pair in pairs}, benign)


def _find_benign(
    where: str,
    present: set[str],
    dialect: Dialect,
    given: Collection[str],
    learnt: Collection[str],
    learnt_families: Collection[str],
) -> set[str]:
    advice = f"Its labels are {listing(sorted(present))}. Name the benign ones with --benign."
    may_be_all_attacks = not any(map(_could_be_benign, present))
    absent = {BENIGN, *learnt} if may_be_all_attacks else set()
    if present and (missing := [label for label in given if fold(label) not in present | absent]):
        raise InputError(f"{where}: no row has the label {listing(missing)}. {advice}")
    if given:
        return set(map(fold, given))
    # What a model has learnt lets it accept a file of attacks alone.
    if not present or (learnt and present <= {*learnt, *map(fold, learnt_families)}):
        return set(learnt)
    if benign := {l for l in present if l in learnt or re.fullmatch(dialect.benign, l)}:  # noqa: E741
        return benign
    if any(present <= pair for pair in _YES_OR_NO):
        return {"0", "false"}
    # The datasets of every dialect use a benign word, and a reviewer leaves benign rows blank.
    if may_be_all_attacks and (dialect is not ANY_TABLE or (learnt and not learnt_families)):
        if learnt_families or not learnt:
            log.warning("%s: every label is taken for an attack. %s", where, advice)
        return set(learnt) or {BENIGN}
    otherwise = " If all are attacks, give --benign benign." * may_be_all_attacks
    raise InputError(f"{where}: cannot tell which label means benign. {advice}{otherwise}")


def _could_be_benign(label: str) -> bool:
    return bool(re.search(rf"^-?\d|benign|normal|\b({_REASSURING})\b", label))
