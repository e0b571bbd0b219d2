"""Each flow meter's columns, with their owners, and how the meter sizes packets and ends flows."""

from fortinids.attacks.moves.meters.argus import ArgusMoves, UNSWMoves
from fortinids.attacks.moves.meters.cicflowmeter import CICFlowMeterMoves, PythonCICFlowMeterMoves
from fortinids.attacks.moves.meters.kdd import KDDMoves
from fortinids.attacks.moves.meters.netflow import NetFlowMoves
from fortinids.attacks.moves.meters.nfstream import NfstreamMoves
from fortinids.attacks.moves.meters.one_way import GoFlow2Moves, NfdumpMoves, VPCMoves
from fortinids.attacks.moves.meters.rt_iot import RTIoTMoves
from fortinids.attacks.moves.meters.suricata import SuricataMoves, SuricataNetflowMoves
from fortinids.attacks.moves.meters.zeek import ZeekMoves
from fortinids.attacks.moves.packets import PacketMoves

MOVES: dict[str, type[PacketMoves]] = {
    "cicflowmeter": CICFlowMeterMoves,
    "cicflowmeter-corrected": CICFlowMeterMoves,
    "cicflowmeter-python": PythonCICFlowMeterMoves,
    "netflow": NetFlowMoves,
    "zeek": ZeekMoves,
    "kdd": KDDMoves,
    "suricata": SuricataMoves,
    "suricata-netflow": SuricataNetflowMoves,
    "goflow2": GoFlow2Moves,
    "aws-vpc": VPCMoves,
    "nfdump": NfdumpMoves,
    "argus": ArgusMoves,
    "nfstream": NfstreamMoves,
    "unsw-nb15": UNSWMoves,
    "rt-iot2022": RTIoTMoves,
}
"""The moves for each dialect."""
