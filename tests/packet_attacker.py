"""An attacker who disguises simulated packets one by one, with none of the package's arithmetic.

It is written from the threat model in the manual. It spends its budget unevenly, and often to the
last byte, because bounds fail at their ends.
"""

import random
from dataclasses import dataclass
from itertools import pairwise

import polars as pl

from fortinids.simulation import Capture

SECOND = 1_000_000
FIN, SYN, RST, PSH, ACK, URG, ECE, CWR = (1 << bit for bit in range(8))
EVERY_MOVE = ("padding", "packets", "delay", "pieces", "window", "options", "flags", "closing")
NEVER = float("inf")


@dataclass(frozen=True)
class Budget:
    only: tuple = EVERY_MOVE
    padding: int = 100
    packets: int = 10
    packet_size: int = 1000
    seconds: float = 120
    stretch: float = 100
    pieces: int = 4
    added_flags: tuple = (ACK, PSH | ACK, SYN, SYN | ACK, FIN | ACK, RST, 0, 255)
    first_place: int = 0
    """How many of the flow's packets come before any added one."""


def disguise(
    capture, seed, budget=None, timeouts=lambda flow, packets: (120, NEVER), *, turns=True
):
    """A capture with a flow for each piece. Its flows' `origin` is the row that they disguise.

    `timeouts` gives the sensor's active and idle timeouts for a flow, in seconds. None leaves
    the cutting to a real meter. A piece that opens with the victim's packet is turned round, if
    the sensor `turns` such pieces.
    """
    rng, budget = random.Random(seed), budget or Budget()
    by_flow = capture.packets.rows_by_key("flow", named=True)
    flows, packets = [], []
    for origin, flow in enumerate(capture.flows.iter_rows(named=True)):
        sent = by_flow[flow["flow"]]
        limits = _unless_passed(timeouts(flow, sent), sent) if timeouts else (NEVER, NEVER)
        sent = _disguised(sent, flow["protocol"] == 6, budget, rng)
        pieces = [part for run in _split(sent, budget, rng) for part in _timed_out(run, *limits)]
        for piece in pieces:
            is_turned = not piece[0]["forward"] and turns and timeouts is not None
            packets += [
                p | {"flow": len(flows), "forward": p["forward"] != is_turned} for p in piece
            ]
            flows.append(
                (_turned(flow) if is_turned else flow) | {"flow": len(flows), "origin": origin}
            )
    return Capture(
        pl.DataFrame(packets, capture.packets.schema),
        pl.DataFrame(flows, {**capture.flows.schema, "origin": pl.Int64}),
    )


def disguise_plainly(capture, *, padding=0, added=0, size=0, delay=0, header=None, flags=0):
    """The same even disguise of every flow. `delay` is a share of the default budget.

    Half of it stretches the gaps and half lies between the added packets, which come last.
    """
    found = []
    for flow, packets in capture.packets.rows_by_key("flow", named=True).items():
        start, duration = packets[0]["time"], packets[-1]["time"] - packets[0]["time"]
        extra = delay * min(99 * max(duration, 1000), 120 * SECOND)
        tail = extra / (2 if duration else 1) * bool(added)
        is_tcp, model = packets[0]["header"] > 8, min(_own(packets), key=lambda p: p["header"])
        for packet in packets:
            packet["time"] += round((packet["time"] - start) * (extra - tail) / (duration or 1))
        room = 1460 - max(packet["payload"] for packet in _own(packets))
        for packet in _own(packets):
            packet["payload"] += min(padding, room)
        end, data = packets[-1]["time"], {"payload": size, "flags": is_tcp * (PSH | ACK)}
        packets += [
            model | data | {"time": end + round(tail * (n + 1) / added)} for n in range(added)
        ]
        for packet in _own(packets) if is_tcp else ():
            packet |= {"header": header or packet["header"], "flags": packet["flags"] | flags}
        found += [packet | {"flow": flow} for packet in packets]
    return Capture(pl.DataFrame(found, capture.packets.schema), capture.flows)


def _disguised(packets, is_tcp, budget, rng):
    duration = packets[-1]["time"] - packets[0]["time"]
    # A sender makes some of the moves, and not always all.
    moves = {move for move in budget.only if rng.random() < 0.7}
    if is_tcp and "closing" in moves:
        packets = _closed_otherwise(packets, rng)
    if "padding" in moves:
        amount = _amounts(budget.padding, rng)
        for packet in _own(packets):
            packet["payload"] += max(min(amount(), 1460 - packet["payload"]), 0)
    if "packets" in moves:
        packets = _with_added(packets, is_tcp, budget, rng)
    if "delay" in moves:
        most = min((budget.stretch - 1) * max(duration, 1000), budget.seconds * SECOND)
        _slow_down(packets, _amounts(int(most), rng)(), rng)
    if is_tcp:
        _set_headers(_own(packets), moves, rng)
    return packets


def _turned(flow):
    ends = ("src", "dst"), ("dst", "src")
    return flow | {f"{a}_{part}": flow[f"{b}_{part}"] for a, b in ends for part in ("ip", "port")}


def _own(packets):
    return [packet for packet in packets if packet["forward"]]


def _amounts(most, rng):
    """A way to draw whole amounts up to `most`, which one flow keeps to."""
    same = rng.randint(0, most)
    return rng.choice(
        [
            lambda: most,
            lambda: same,
            lambda: rng.choice([0, most]),
            lambda: rng.randint(0, most),
            lambda: int((most + 1) ** rng.random()) - 1,
        ]
    )


def _closed_otherwise(packets, rng):
    closing = [p for p in _own(packets[1:]) if p["flags"] & (FIN | RST) and not p["payload"]]
    if not closing:
        if len(own := _own(packets)) > 1:
            own[-1]["flags"] |= rng.choice([FIN, RST])
        return packets
    closing[0]["flags"] = rng.choice([RST, RST | ACK, FIN | ACK, ACK])
    after = [p for p in _own(packets) if p["time"] >= closing[0]["time"] and not p["payload"]]
    unsent = after[rng.randint(0, 2) :][:2]
    return [packet for packet in packets if not any(packet is other for other in unsent)]


def _with_added(packets, is_tcp, budget, rng):
    model, size = min(_own(packets), key=lambda p: p["header"]), _amounts(budget.packet_size, rng)
    place = _amounts(len(packets), rng)
    slots = [[] for _ in range(len(packets) + 1)]
    for _ in range(_amounts(budget.packets, rng)()):
        at = max(place(), budget.first_place)
        earlier, later = packets[max(at - 1, 0)], packets[min(at, len(packets) - 1)]
        flags = rng.choice(budget.added_flags) * is_tcp
        time = rng.randint(earlier["time"], later["time"])
        slots[at].append(model | {"time": time, "payload": size(), "flags": flags})
    found = []
    for added, packet in zip(slots, [*packets, None], strict=True):
        found += sorted(added, key=lambda p: p["time"]) + [packet] * (packet is not None)
    return found


def _slow_down(packets, delay, rng):
    gaps = [later["time"] - earlier["time"] for earlier, later in pairwise(packets)]
    one = rng.randrange(len(packets))
    weights = rng.choice(
        [
            gaps,
            [rng.random() ** 4 for _ in gaps],
            [at == one for at in range(len(gaps))],
            [packet["forward"] for packet in packets[1:]],
        ]
    )
    waited, total = 0, sum(weights) or 1
    for packet, weight in zip(packets[1:], weights, strict=True):
        waited += int(delay * weight / total)
        packet["time"] += waited


def _set_headers(packets, moves, rng):
    window, options, flags = _amounts(65_535, rng), _amounts(10, rng), _amounts(15, rng)
    for packet in packets:
        if "window" in moves:
            packet["window"] = window()
        if "options" in moves:
            packet["header"] = 20 + 4 * rng.choice([options(), 10 - options()])
        if "flags" in moves:
            chosen = flags()
            packet["flags"] &= ~(PSH | URG | ECE | CWR)
            packet["flags"] |= PSH * (chosen & 1) | chosen >> 1 << 5


def _split(packets, budget, rng):
    anywhere = rng.random() < 0.5
    places = [at for at, packet in enumerate(packets) if at and (anywhere or packet["forward"])]
    cuts = min(_amounts(budget.pieces - 1, rng)() * ("pieces" in budget.only), len(places))
    even = [places[len(places) * (nth + 1) // (cuts + 1)] for nth in range(cuts)]
    chosen = set(rng.choice([even, rng.sample(places, cuts)]))
    return [packets[start:end] for start, end in pairwise([0, *sorted(chosen), None])]


def _unless_passed(timeouts, packets):
    """The simulated sensors do not cut, so a flow that is past a timeout is taken to have none."""
    times = [packet["time"] / SECOND for packet in packets]
    longest = times[-1] - times[0], max((b - a for a, b in pairwise(times)), default=0)
    return [
        NEVER if seconds > limit else limit
        for seconds, limit in zip(longest, timeouts, strict=True)
    ]


def _timed_out(packets, active, idle):
    pieces = [[packets[0]]]
    for packet in packets[1:]:
        age, silence = (packet["time"] - pieces[-1][at]["time"] for at in (0, -1))
        if age > active * SECOND or silence > idle * SECOND:
            pieces.append([])
        pieces[-1].append(packet)
    return pieces
