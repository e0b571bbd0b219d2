"""Moves in the columns of Zeek's FlowMeter plugin, which RT-IoT2022 has."""

from fortinids.attacks.moves import columns as c
from fortinids.attacks.moves.arithmetic import per
from fortinids.attacks.moves.attacker import Move
from fortinids.attacks.moves.base import Values
from fortinids.attacks.moves.meters.zeek import ZEEK_TIMEOUTS, duration, zeek_timeouts
from fortinids.attacks.moves.packets import PacketMoves
from fortinids.attacks.moves.ranges import Witness
from fortinids.attacks.moves.record import Records, Traffic
from fortinids.attacks.moves.sensor import MOST_OPTIONS, TCP_HEADER, Framing
from fortinids.attacks.moves.turning import Sides

_STATISTICS = "min max avg std"
_SIDES = {"fwd": "own", "bwd": "victim", "flow": "both"}
_GAPS = {"fwd": "own_gaps", "bwd": "victim_gaps", "flow": "gaps"}
_TIMED = {"min": "minimum", "max": "maximum", "tot": "total", "avg": "mean", "std": "std"}


def _gap(names: str, gaps: str, statistic: str) -> c.Column:
    """Its duration is in seconds, but its gaps are in microseconds."""
    found = c.derived(names, lambda t: 1e6 * getattr(getattr(t, gaps), statistic), c.TIMES)
    return found.approximate()


class RTIoTMoves(PacketMoves):
    columns = (
        c.target("proto|id.resp_p"),
        c.application("service"),
        duration("flow_duration"),
        c.recorded("fwd_pkts_tot", "own.count"),
        c.recorded("bwd_pkts_tot", "victim.count"),
        *(c.recorded(f"{name}_pkts_payload.tot", f"{side}.total") for name, side in _SIDES.items()),
        *(
            column
            for name, side in _SIDES.items()
            for column in c.statistics(name + "_pkts_payload.{}", side, _STATISTICS)
        ),
        *(
            _gap(f"{n}_iat.{word}", gaps, s)
            for n, gaps in _GAPS.items()
            for word, s in _TIMED.items()
        ),
        *(
            c.derived(names, formula).approximate()
            for names, formula in {
                "fwd_pkts_per_sec": lambda t: per(t.own.count, t.seconds),
                "bwd_pkts_per_sec": lambda t: per(t.victim.count, t.seconds),
                "flow_pkts_per_sec": lambda t: per(t.both.count, t.seconds),
                "payload_bytes_per_second": lambda t: per(t.both.total, t.seconds),
                "fwd_subflow_pkts": lambda t: t.own.count,
                "bwd_subflow_pkts": lambda t: t.victim.count,
                "fwd_subflow_bytes": lambda t: t.own.total,
                "bwd_subflow_bytes": lambda t: t.victim.total,
            }.items()
        ),
        c.derived(
            "down_up_ratio", lambda t: per(t.victim.count, t.own.count), c.COUNTS, rounding=1e-6
        ),
        c.data_packets("fwd_data_pkts_tot"),
        c.replies("bwd_data_pkts_tot|bwd_header_size_tot"),
        c.reply_field("bwd_header_size_{min,max}"),
        c.header_length("fwd_header_size_{min,max}"),
        c.header_length("fwd_header_size_tot", is_total=True),
        *(
            c.shared_flag(f"flow_{f}_flag_count", f)
            for f in ("FIN", "SYN", "RST", "ACK", "CWR", "ECE")
        ),
        *(c.own_flag(f"fwd_{flag}_flag_count", flag) for flag in ("PSH", "URG")),
        *(c.reply_flag(f"bwd_{flag}_flag_count", flag) for flag in ("PSH", "URG")),
        c.header_field("fwd_{init,last}_window_size", Move.WINDOW),
        c.reply_field("bwd_init_window_size", is_window=True),
        c.reply_field("bwd_last_window_size"),
        c.stretched("{active,idle}.{min,max,tot,avg,std}"),
        c.bulks("{fwd,bwd}_bulk_{bytes,packets,rate}"),
    )
    required = ("fwd_pkts_tot", "fwd_pkts_payload.tot", "flow_duration")
    protocol = "proto"
    sides = Sides({"fwd": "bwd"}, "id.resp_p")
    framing = Framing(has_headers=False)
    timeouts_in_words = ZEEK_TIMEOUTS
    witness_rules = (Witness.LARGEST, Witness.WINDOW, Witness.BYTES, Witness.PACKETS, Witness.SENT)

    timeouts_of = zeek_timeouts

    def header(self, records: Records, traffic: Traffic) -> Values:
        return records["fwd_header_size_min"].clip(TCP_HEADER, TCP_HEADER + MOST_OPTIONS)
