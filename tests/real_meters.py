"""Simulated packets in a capture file, and what real flow meters make of that file."""

import ipaddress
import struct
import subprocess
from collections import Counter

import numpy as np

SYN, ACK, FIN = 2, 16, 1
_SHORTEST_FRAME, _FIRST_SOURCE, _START = 60, int(ipaddress.ip_address("10.64.0.1")), 1742169605
ARGUS_FIELDS = (
    "stime dur proto saddr sport dir daddr dport state stos dtos sttl dttl shops swin dwin pkts "
    "bytes spkts dpkts sbytes dbytes sappbytes dappbytes appbytes smeansz dmeansz rate srate "
    "drate tcprtt synack ackdat"
)


def write_capture(capture, path):
    """A pcap file in which all flows start together. A source address tells a flow's `origin`."""
    records, by_flow = [], capture.packets.rows_by_key("flow", named=True)
    starts = {}
    for row, flow in enumerate(capture.flows.iter_rows(named=True)):
        origin, packets = flow.get("origin", row), by_flow[flow["flow"]]
        start = starts.setdefault(origin, packets[0]["time"])
        hosts = _FIRST_SOURCE + origin, int(ipaddress.ip_address(flow["dst_ip"]))
        ports, sent = (61_000 + row, flow["dst_port"]), Counter({True: 1000, False: 5000})
        for packet in packets:
            way = 1 if packet["forward"] else -1
            frame = _frame(packet, flow["protocol"], hosts[::way], ports[::way], sent)
            records.append((_START * 10**6 + origin * 1000 + packet["time"] - start, frame))
    with path.open("wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65_535, 1))
        for time, frame in sorted(records, key=lambda record: record[0]):
            file.write(struct.pack("<4I", *divmod(time, 10**6), len(frame), len(frame)) + frame)


def _frame(packet, protocol, hosts, ports, sent):
    side, flags, payload, header = (packet[n] for n in ("forward", "flags", "payload", "header"))
    if protocol == 6:
        numbers = sent[side], sent[not side] * bool(flags & ACK)
        fields = header << 2, flags, packet["window"], 0, 0
        transport = struct.pack("!HHIIBBHHH", *ports, *numbers, *fields).ljust(header, b"\1")
        sent[side] += payload + bool(flags & (SYN | FIN))
    else:
        transport = struct.pack("!4H", *ports, 8 + payload, 0)
    ip = struct.pack("!BBHHHBBHII", 0x45, 0, 20 + header + payload, 0, 0, 64, protocol, 0, *hosts)
    macs = [bytes([2, 0, 0, 0, 0, last]) for last in ((1, 2) if side else (2, 1))]
    return b"".join([*macs, b"\x08\0", ip, transport, b"x" * payload]).ljust(_SHORTEST_FRAME, b"\0")


def _run(*command):
    return subprocess.run(command, check=True, capture_output=True, timeout=120).stdout


def argus(path):
    """With no configuration file and no port, it reads the capture and nothing else."""
    _run("argus", "-X", "-P", "0", "-A", "-S", "5", "-r", path, "-w", path.with_suffix(".argus"))
    fields = ARGUS_FIELDS.split()
    text = _run(
        "ra", "-X", "-n", "-u", "-L0", "-c", ",", "-r", path.with_suffix(".argus"), "-s", *fields
    )
    path.with_suffix(".csv").write_bytes(text)
    return path.with_suffix(".csv")


def nfdump(path):
    (folder := path.with_suffix(".nfcapd")).mkdir()
    _run("nfpcapd", "-r", path, "-w", folder, "-t", "86400")
    path.with_suffix(".csv").write_bytes(_run("nfdump", "-R", folder, "-o", "csv"))
    return path.with_suffix(".csv")


def nfstream(path):
    """The package runs it on any capture that it reads."""
    return path


def origins(hosts):
    """The flow whose attacker has each address, or -1 for a victim's."""
    numbers = np.array([int(ipaddress.ip_address(host)) - _FIRST_SOURCE for host in hosts])
    return np.where((numbers >= 0) & (numbers < 2**16), numbers, -1)
