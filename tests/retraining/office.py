"""Small made-up logs in Zeek's columns: an office, and what may appear in it."""

import numpy as np
import polars as pl

DAY, START = 86_400, 1_700_006_400


def traffic(count, sources, destination, port, size, seed=0, *, state="SF", hours=(0, 24)):
    """Flows of about `size` bytes each way, from `sources` hosts or from a list of addresses."""
    rng = np.random.default_rng([seed, count, int(np.max(port))])
    if isinstance(sources, int):
        sources = [f"10.0.{n // 250}.{n % 250 + 1}" for n in range(sources)]
    is_answered = state != "S0"
    sent, received = (np.round(size * rng.lognormal(0, 0.3, count)) for _ in range(2))
    packets = np.ceil(sent / 1000) + (4 if is_answered else 0)
    return pl.DataFrame(
        {
            "ts": START + seed * DAY + 3600 * rng.uniform(*hours, count),
            "id.orig_h": rng.choice(sources, count),
            "id.orig_p": rng.integers(40_000, 60_000, count),
            "id.resp_h": rng.choice(np.atleast_1d(destination), count),
            "id.resp_p": rng.choice(np.atleast_1d(port), count),
            "proto": "udp" if np.all(port == 53) else "tcp",
            "service": pl.Series([None] * count, dtype=pl.String),
            "duration": rng.lognormal(0, 0.5, count),
            "orig_bytes": sent * is_answered,
            "resp_bytes": received * is_answered,
            "conn_state": state,
            "missed_bytes": 0,
            "history": {"SF": "ShADadFf", "S0": "S", "RSTR": "ShADadr"}[state],
            "orig_pkts": packets,
            "orig_ip_bytes": sent * is_answered + 40 * packets,
            "resp_pkts": packets * is_answered,
            "resp_ip_bytes": (received + 40 * packets) * is_answered,
        }
    )


def office(seed=0, *more, hosts=150):
    """A day on which all hosts use a web server and a file server, with `more` flows laid in."""
    usual = traffic(2000, hosts, "10.9.0.1", 443, 3000, seed)
    files = traffic(1000, hosts, "10.9.0.2", 445, 200_000, seed)
    return pl.concat([usual, files, *more]).sort("ts")


def bot(count=150, seed=0, hosts=1, port=6667, **options):
    sources = [f"10.0.0.{n + 1}" for n in range(hosts)]
    return traffic(count, sources, "203.0.113.9", port, 70, seed, **{"state": "RSTR"} | options)


def share_caught(model, flows):
    return model.predict(flows).mean()
