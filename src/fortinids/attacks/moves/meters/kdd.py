"""Moves in KDD's columns."""

import numpy as np

from fortinids.attacks.moves import columns as c
from fortinids.attacks.moves.attacker import Move
from fortinids.attacks.moves.base import Owner, Values
from fortinids.attacks.moves.change import Knob
from fortinids.attacks.moves.disguised import Disguised
from fortinids.attacks.moves.meters.zeek import STATES
from fortinids.attacks.moves.packets import PacketMoves
from fortinids.attacks.moves.sensor import Framing
from fortinids.attacks.moves.spans import Span

_PACING = "It sums up recent connections, and so the sender's pace and their other pieces."


def paced(names: str) -> c.Column:
    """A count of recent connections, which falls as the sender slows down."""

    def value(disguised: Disguised, old: Values) -> Values:
        slower = 1 + disguised.change.knobs[Knob.PAUSE] * (disguised.stretch - 1)
        return np.where(old > 1, 1 + np.floor((old - 1) / slower), old)

    return c.approximate(names, _PACING, c.SPLIT | {Move.DELAY}, value)


class KDDMoves(PacketMoves):
    """It counts no packets. Our moves take them to be full, and the bounds allow any number."""

    columns = (
        c.target("protocol_type|service|land"),
        c.state("flag", STATES, is_tcp_only=True),
        c.recorded("duration", "gaps.total", is_whole=True),
        c.recorded("src_bytes", "own.total"),
        c.recorded("dst_bytes", "victim.total"),
        c.own_flag("urgent", "URG"),
        c.approximate("wrong_fragment", "Added packets may be such fragments.", c.COUNTS),
        c.Column(
            "hot|num_failed_logins|logged_in|num_compromised|root_shell|su_attempted|num_root"
            "|num_file_creations|num_shells|num_access_files|num_outbound_cmds|is_host_login"
            "|is_guest_login",
            Owner.FIXED,
            "It records what the attack does, which splitting only shares out among the pieces.",
            c.SPLIT,
            bound=lambda _, old: Span(0 * old, old),
        ),
        paced("{,srv_,dst_host_,dst_host_srv_}count"),
        c.approximate(
            "{,dst_host_}{serror,srv_serror,rerror,srv_rerror,same_srv,diff_srv,srv_diff_host}_rate"
            "|dst_host_same_src_port_rate",
            _PACING,
            c.TIMES,
        ),
    )
    required = ("src_bytes",)
    protocol = "protocol_type"
    framing = Framing(has_headers=False)
    tick_seconds = 1
