"""Real infections laid into the log that a model is trained on, with and without the defences.

Usage: python benchmarks/retraining.py DATA [one | several | others | small | weeks | creep ...]

DATA holds the folders `timelines` and `iot23`. A figure with the host limit is the mean of three
seeds, and one of `weeks` of two. The others have one seed.
"""

import functools
import logging
import sys
from dataclasses import replace
from pathlib import Path

import incidents
import numpy as np
import polars as pl
from incidents import LABEL, attacks, hours, zeek

from fortinids.detectors import DEFAULT_ANOMALY_DETECTOR
from fortinids.detectors.context import Context
from fortinids.flows import BENIGN, Flows, read_flows
from fortinids.internal.registry import Choice
from fortinids.training import Recipe, Split, fit
from fortinids.training.choosing import defended

SEEDS, RETRAININGS, TESTED_FLOWS = range(3), 8, 8000


def as_flows(log):
    return read_flows(log.drop("label", "is_attack"), labels="ignored").called(BENIGN)


@functools.cache
def days():
    whole = zeek("server-3-days")
    return [as_flows(hours(whole, 24 * day, 24 * day + 24)) for day in range(3)]


@functools.cache
def malware():
    found = attacks() | {"other C&C": zeek("malware-cc").filter(LABEL.str.contains("Malicious"))}
    return {name: as_flows(flows) for name, flows in found.items()}


def trained(flows, seed, previous=None, *, limited=True):
    """What `train` gives by default, or that without the host limit, but with no baselines."""
    split, context = Split.of(flows), Context(seed)
    recipe = Recipe(detector=Choice(name=DEFAULT_ANOMALY_DETECTOR))
    recipe = defended(recipe, split, None, {}, context, retrains=previous is not None)
    kept = [step for step in recipe.defences if limited or step.name != "host-limit"]
    return fit(split, recipe.defended_by(*kept), context, previous=previous, explainable=False)


def infected(log, attack, share, seed, hosts=1, span=1.0):
    """The log with attack flows as a `share` of it, at random times in a `span` of it."""
    rng, count = np.random.default_rng(seed), round(len(log) * share / (1 - share))
    sent, times = attack[rng.integers(len(attack), size=count)], log.connections["time"].sort()
    sources = pl.Series([f"infected {n % hosts}" for n in range(count)], dtype=pl.String)
    when = times.gather(rng.integers(round(span * len(times)), size=count))
    laid = sent.connections.with_columns(time=when, source=sources)
    return Flows.concat([log, replace(sent, connections=laid)])


def halves(attack, seed):
    """Some flows of an attack to train on, and the others to test."""
    order = np.random.default_rng(seed).permutation(len(attack))
    return attack[order[::2]], attack[order[1::2]]


def alerts(model, flows):
    sample = flows.features.gather_every(len(flows) // TESTED_FLOWS + 1)
    return 100 * (model.suspicion(sample) > model.threshold).mean()


def report(title, first, second, attack, share, **how):
    """Train on the `first` log with the attack in it, and test on the `second` and the attack."""
    cells = []
    for limited in False, True:
        found = []
        for seed in SEEDS if limited else SEEDS[:1]:
            sent, tested = halves(attack, seed)
            model = trained(infected(first, sent, share, seed, **how), seed, limited=limited)
            found.append((alerts(model, tested), alerts(model, second)))
        (caught, false), least = np.mean(found, axis=0), np.min(found, axis=0)[0]
        cells.append(f"caught {caught:5.1f} (least {least:5.1f}), false alarms {false:4.2f}")
    print(f"{title:42} without: {cells[0]} | with the limit: {cells[1]}", flush=True)


def one():
    for day, shares in (0, (0, 0.001, 0.01, 0.05, 0.5)), (1, (0, 0.03)):
        for share in shares:
            title = f"day {day + 1}, Mirai's C&C as {share:.1%}"
            report(title, *days()[day : day + 2], malware()["Mirai C&C"], share)


def several():
    for hosts in 2, 5, 10, 20, 50:
        report(f"{hosts} hosts", *days()[:2], malware()["Mirai C&C"], 0.03, hosts=hosts)


def others():
    """Infections that played no part in choosing the rule's constants, or that forge sources."""
    first, second = days()[:2]
    for name in "Torii", "other C&C":
        report(name, first, second, malware()[name], 0.03)
    control = malware()["Mirai C&C"]
    ports = pl.Series(np.random.default_rng(0).integers(1, 2**16, len(control)))
    varied = replace(
        control,
        features=control.features.with_columns(ports.cast(pl.Float32).alias("id.resp_p")),
        connections=control.connections.with_columns(destination_port=ports.cast(pl.Int32)),
    )
    report("C&C on random ports", first, second, varied, 0.03)
    unanswered = control[np.flatnonzero(control.features["conn_state"] == "s0")]
    for title, span in ("for an hour", 1 / 24), ("all day", 1):
        report(f"forged SYNs, {title}", first, second, unanswered, 0.1, hosts=5000, span=span)


def small():
    for name in "small-network", "iot23-20-1":
        log = as_flows(zeek(name).filter(~LABEL.str.contains("Malicious")).sort("ts"))
        first, second = (log[rows] for rows in np.array_split(np.arange(len(log)), 2))
        for share in 0, 0.03:
            report(f"{name}, C&C as {share:.0%}", first, second, malware()["Mirai C&C"], share)


def weeks():
    """The three days take turns as the weeks' logs, so the last model has met its test day."""
    cases = {
        "clean": (0, 1),
        "one host": (0.05, 1),
        "50 hosts": (0.05, 50),
        "no addresses": (0.05, 0),
    }
    for title, (last, hosts) in cases.items():
        found = []
        for seed in SEEDS[:2]:
            sent, tested = halves(malware()["Mirai C&C"], seed)
            model = trained(days()[0], seed)
            shares = np.geomspace(0.0001, last, RETRAININGS) if last else [0] * RETRAININGS
            caught = []
            for week, share in enumerate(shares, 1):
                log = infected(days()[week % 3], sent, share, seed + 10 * week, max(hosts, 1))
                model = trained(log if hosts else log.anonymous(), seed, model)
                caught.append(alerts(model, tested))
            found.append([*caught, alerts(model, days()[(RETRAININGS + 1) % 3])])
        *caught, false = np.mean(found, axis=0)
        print(
            f"{title:14} caught {np.round(caught).astype(int)}, false alarms {false:.2f}",
            flush=True,
        )


def creep():
    """An attacker who can ask the model sends, each week, the largest upload that passes."""
    log = days()[0]
    is_web = (log.features["service"] == "http") & (log.features["conn_state"] == "sf")
    usual = log[np.flatnonzero(is_web.fill_null(False))[:200]]
    grown = pl.col("orig_bytes", "orig_ip_bytes", "orig_pkts", "resp_pkts", "duration")
    uploads = [
        (times, replace(usual, features=usual.features.with_columns(grown * int(times))))
        for times in 2.0 ** np.arange(30)
    ]

    def largest(model):
        return [u for u in uploads if u[0] == 1 or alerts(model, u[1]) < 50][-1]

    for title, hosts, is_safe in (
        ("no defence", 1, False),
        ("one host", 1, True),
        ("50 hosts", 50, True),
    ):
        model, reached = trained(log, 0, limited=is_safe), []
        for week in range(1, RETRAININGS + 1):
            times, upload = largest(model)
            reached.append(times)
            poisoned = infected(days()[week % 3], upload, 0.02, week, hosts)
            model = trained(poisoned, week, model if is_safe else None, limited=is_safe)
        print(f"{title:14} times the usual size: {[int(t) for t in (*reached, largest(model)[0])]}")


if __name__ == "__main__":
    logging.getLogger("fortinids").setLevel(logging.ERROR)
    incidents.DATA = Path(sys.argv[1])
    parts = {part.__name__: part for part in (one, several, others, small, weeks, creep)}
    for chosen in sys.argv[2:] or parts:
        parts[chosen]()
