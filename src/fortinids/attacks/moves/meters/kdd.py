"""Moves in KDD's columns."""

import numpy as np

from fortinids.attacks.moves import columns as c
from fortinids.attacks.moves.base import Owner
from fortinids.attacks.moves.meters.zeek import STATES
from fortinids.attacks.moves.packets import PacketMoves
from fortinids.attacks.moves.sensor import Framing
from fortinids.attacks.moves.spans import Span
from fortinids.attacks.moves.turning import Sides

_PACING = "It sums up recent connections, whose pace and mix are the sender's to choose."


def recent_count(names: str, most: int) -> c.Column:
    return c.chosen(names, _PACING, lambda amount: np.rint(most**amount))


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
            value=lambda d, old: np.ceil(old * d.own_share),
            bound=lambda _, old: Span(0 * old, old),
        ),
        recent_count("{,srv_}count", 511),
        recent_count("dst_host_{,srv_}count", 255),
        c.chosen(
            "{,dst_host_}{serror,srv_serror,rerror,srv_rerror,same_srv,diff_srv,srv_diff_host}_rate"
            "|dst_host_same_src_port_rate",
            _PACING,
            lambda amount: amount.round(2),
        ),
    )
    required = ("src_bytes",)
    protocol = "protocol_type"
    sides = Sides({"src_bytes": "dst_bytes"})
    framing = Framing(has_headers=False)
    tick_seconds = 1
