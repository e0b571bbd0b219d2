"""From the text of labels to benign traffic and attack families."""

import re
from collections.abc import Collection, Iterable

import polars as pl

from fortinids.errors import InputError, listing
from fortinids.flows.dialects import ANY_TABLE, Dialect

BENIGN = "benign"
_BENIGN_WORDS = {"benign", "normal"}
_YES_OR_NO = ({"0", "1"}, {"false", "true"})


def tidy(label: str) -> str:
    # CIC-IDS2017's dash is a Windows byte, which reaches us in any of these forms.
    spaced = " ".join(re.sub("[\x96\ufffd\u2013\u2014]|ï¿½", "-", label).split())
    return re.sub(r"^(-?\d+)\.0+$", r"\1", spaced).removesuffix(".")


def fold(label: str) -> str:
    return tidy(label).casefold()


def find_benign(
    where: str,
    labels: pl.Series,
    dialect: Dialect,
    *,
    given: Collection[str],
    learnt: Collection[str] = (),
    families: Collection[str] = (),
) -> set[str]:
    """The folded labels that mean benign.

    `given` is what the user says now. `learnt` and `families` are what a model was trained on,
    which lets it accept a file of attacks alone.
    """
    present = {fold(label) for label in labels.unique()}
    advice = f"Its labels are {listing(sorted(present))}. Name the benign ones with --benign."
    if missing := [label for label in given if fold(label) not in present]:
        raise InputError(f"{where}: no row has the label {listing(missing)}. {advice}")
    if given:
        return set(map(fold, given))
    if learnt and present <= {*learnt, *map(fold, families)}:
        return set(learnt)
    if benign := present & {*learnt, *_BENIGN_WORDS}:
        return benign
    if any(present <= pair for pair in _YES_OR_NO):
        return {"0", "false"}
    # Every tool with a dialect writes one of the benign words, so this file holds only attacks.
    if dialect is not ANY_TABLE and len(present) and not any(map(_could_be_benign, present)):
        return set(_BENIGN_WORDS)
    raise InputError(f"{where}: cannot tell which label means benign. {advice}")


def _could_be_benign(label: str) -> bool:
    return bool(re.search(r"^-?\d|benign|normal|\b(ok|good|no|clean|legit\w*|safe)\b", label))


def name_families(
    labels: pl.Series, details: pl.Series | None, benign: Collection[str], dialect: Dialect
) -> pl.Series:
    """`BENIGN`, or the attack's family, for each row.

    Where the label only says "attack", the family is taken from `details`, a second label column.
    """
    is_benign = labels.is_in([label for label in labels.unique() if fold(label) in benign])
    if (
        details is not None
        and len({fold(label) for label in labels.filter(~is_benign).unique()}) == 1
    ):
        labels = details.fill_null(labels)
    names = _one_spelling(labels.filter(~is_benign).unique(maintain_order=True), dialect)
    families = labels.replace_strict(names, default=BENIGN, return_dtype=pl.String)
    return pl.select(family=pl.when(is_benign).then(pl.lit(BENIGN)).otherwise(families)).to_series()


def _one_spelling(labels: Iterable[str], dialect: Dialect) -> dict[str, str]:
    # The user may have declared rows labelled "benign" to be attacks.
    spellings = {BENIGN: "attack"}
    families = {label: dialect.family(tidy(label)) for label in labels}
    return {label: spellings.setdefault(name.casefold(), name) for label, name in families.items()}
