"""The column that an analyst filled in, and what its words mean."""

import logging
import re
import unicodedata
from collections.abc import Collection
from difflib import get_close_matches

import polars as pl

from fortinids.errors import InputError, listing
from fortinids.flows import BENIGN, Reading, strings
from fortinids.flows.dialects.base import BENIGN_WORDS, plain
from fortinids.flows.labels import fold, tidy

_USUAL_COLUMNS = ("verdict", "verdicts", "label", "disposition", "resolution", "classification")
_BENIGN = (
    rf"({BENIGN_WORDS}|false[ _-]?(positive|alarm)|fp|benign[ _-]positive|harmless|expected"
    r"|ok(ay)?|fine|good|clean|safe|legit|cleared|allow(ed)?|(white|allow)[ _-]?list(ed)?"
    r"|authori[sz]ed|approved|known[ _-]good|not? (an? )?(attack|threat|issue|suspicious))\b.*"
)
_MAY_BE_BENIGN = rf"(not?\b|.*\b{_BENIGN}).*"
"""An attack's name does not begin with a denial, nor hold a word for benign traffic."""
_ATTACK = r"attack|malicious|true[ _-]?positive|tp|bad|confirmed|threat|incident"
_DENIED = rf"(not|non|ab|un)[ _-]?{_BENIGN}"
_UNDECIDED = (
    r"[-?. ]*|.*\?|n/?a|nan|null|unknown|unsure|not sure|unclear|maybe|todo|tbd|open|new|pending"
    r"|skip(ped)?|investigating|in progress|(not |un)(reviewed|checked)|undetermined"
)
_YES, _NO = {"1", "true", "yes", "y", "x"}, {"0", "false", "no", "n"}
_ASKS_IF_ATTACK = r"(is )?(label|verdict|attack|malicious|threat|true positive|tp|real|bad)"
_ASKS_IF_BENIGN = r"(is )?(benign|normal|false (positive|alarm)|fp|harmless|ok|cleared)"

log = logging.getLogger(__name__)


def verdicts_in(
    table: pl.DataFrame, ours: Collection[str], where: str, reading: Reading
) -> pl.Series:
    """For each row `BENIGN`, an attack's name, or null if it has not been reviewed.

    Args:
        table: The file's own columns.
        ours: The columns that were there before anyone filled one in.
        where: The file, for messages.
        reading: Its `label` may name the column, and its `benign` more words for benign.
    """
    column = _filled_in(table, ours, where, reading.get("label"))
    cells = table[column].cast(pl.String)
    given = set(map(fold, strings(reading.get("benign", ()))))
    meanings = {cell: _meaning(cell, column, given, where) for cell in cells.drop_nulls().unique()}
    verdicts = cells.replace_strict(meanings, default=None, return_dtype=pl.String)
    if not verdicts.count():
        raise InputError(
            f"{where} has no verdicts in its column {column!r}, and a blank means not reviewed. "
            "Write 'benign' or the name of an attack in the rows that you have checked."
        )
    if named := sorted(set(verdicts.drop_nulls()) - {BENIGN, "attack"}):
        log.warning(
            "%s: taking %s for the names of attacks. Name any benign one with --benign.",
            where,
            listing(named),
        )
    return verdicts.alias("verdict")


def is_undecided(cell: str) -> bool:
    """Whether a cell says that the reviewer has no verdict yet."""
    return bool(re.fullmatch(_UNDECIDED, fold(cell)))


def _filled_in(table: pl.DataFrame, ours: Collection[str], where: str, named: str | None) -> str:
    """The column that `--label` names, or one of a usual name, or the only one that was added."""
    names = {plain(column): column for column in table.columns}
    own = {plain(column) for column in ours}
    filled = [name for name, column in names.items() if table[column].count()]
    usual = [name for name in (plain(str(named or "")), *_USUAL_COLUMNS) if name and name in names]
    added = [name for name in filled if name not in own]
    asking = [n for n in added if re.fullmatch(f"{_ASKS_IF_ATTACK}|{_ASKS_IF_BENIGN}", n)]
    for found in ([name for name in usual if name in filled][:1], asking, usual[:1], added):
        if len(found) == 1:
            return names[found[0]]
    others = added and f" Of {listing(names[n] for n in added)}, name one with --label."
    raise InputError(
        f"{where} has no column called 'verdict'.{others or ' Add one.'} It should hold 'benign' "
        "or the name of an attack in the rows that you have checked."
    )


def _meaning(cell: str, column: str, given: set[str], where: str) -> str | None:
    word = fold(unicodedata.normalize("NFKC", cell))
    if word in given:
        return BENIGN
    if is_undecided(cell):
        return None
    if re.fullmatch(_BENIGN, word):
        return BENIGN
    if word in _YES | _NO:
        if given & (_YES | _NO):
            return BENIGN if given & (_YES if word in _YES else _NO) else "attack"
        # Under "verdict", a yes or a cross could be meant either way.
        is_answer = word.isdecimal() or plain(column) not in _USUAL_COLUMNS
        for question, yes_is_benign in (_ASKS_IF_BENIGN, True), (_ASKS_IF_ATTACK, False):
            if is_answer and re.fullmatch(question, plain(column)):
                return BENIGN if (word in _YES) == yes_is_benign else "attack"
    elif re.fullmatch(_ATTACK, word) or re.match(_DENIED, word):
        return "attack"
    elif not (
        re.fullmatch(_MAY_BE_BENIGN, word)
        or get_close_matches(word, [BENIGN, "normal", "false positive"], cutoff=0.8)
    ):
        return tidy(cell)
    raise InputError(
        f"{where}: cannot tell whether {cell!r} in the column {column!r} means benign. Write "
        "'benign' or 'attack' there, or name the benign words with --benign."
    )
