"""Hardening an anomaly detector against what a sender sets at will."""

from dataclasses import dataclass, replace

from fortinids.attacks.evasion.referee import NO_MOVES
from fortinids.attacks.moves import moves_for
from fortinids.attacks.moves.base import Owner
from fortinids.defences.base import Defence
from fortinids.defences.plan import Defender, Plan
from fortinids.errors import InputError


@dataclass(frozen=True, kw_only=True)
class SenderMask(Defence):
    """A defence that hides the columns that the sender sets, such as their TCP window and flags.

    If any value of such a column could raise a score, the sender would choose the value that
    raises it least. So the only score that they cannot lower is one that ignores those columns.
    """

    needs_labels = False

    @property
    def title(self) -> str:
        return "Masking what the sender sets"

    def defend(self, plan: Plan, defender: Defender) -> Plan:
        moves = moves_for(defender.schema, defender.encoder, defender.threat.attacker)
        if moves is None:
            raise InputError(NO_MOVES)
        hidden = [at for at, column in enumerate(moves.owners) if column.owner is Owner.SET]
        return replace(plan, hidden_columns=plan.hidden_columns.union(hidden))
