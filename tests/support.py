"""Small inputs and helpers that several test files use."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass

import numpy as np
import polars as pl

from fortinids.detectors import DETECTORS

QUICK_OPTIONS = {"trees": 15, "epochs": 40}


def quick(name):
    """Options that make a detector train in a moment."""
    known = DETECTORS.find(name)().get_params()
    return {key: value for key, value in QUICK_OPTIONS.items() if key in known}


def blobs(rows=600, columns=6, seed=0):
    """Two well-parted classes, in units from thousandths to millions."""
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % 3 == 0
    x = (10 + rng.normal(size=(rows, columns)) + 5 * y[:, None]) * np.logspace(-1, 6, columns)
    return x.astype(np.float32), y


def plain_table(rows=120, seed=0):
    """A table of no known dialect."""
    rng = np.random.default_rng(seed)
    attack = np.arange(rows) % 3 == 0
    return pl.DataFrame(
        {
            "bytes": rng.integers(40, 1500, rows) + 2000 * attack,
            "seconds": rng.random(rows).round(4) + 0.00005,
            "proto": rng.choice(["tcp", "udp"], rows),
            "label": np.where(attack, "flood", "benign"),
        }
    )


def kdd_lines(rows=60, difficulty=True):
    rng = np.random.default_rng(0)
    for row in range(rows):
        attack = row % 2
        numbers = [str(n) for n in rng.integers(0, 9, 37) + 20 * attack]
        label = "neptune" if attack else "normal"
        tail = [label, str(attack * 20)] if difficulty else [f"{label}."]
        yield ",".join(["0", "tcp", ["http", "private"][attack], "SF", *numbers, *tail])


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        return json.loads(self.out, parse_constant=refuse)


def in_new_process(*arguments, ulimit=None, **options):
    command = [sys.executable, "-m", "fortinids", *map(str, arguments)]
    if ulimit:  # Set by a shell, since preexec_fn can deadlock once JAX has started its threads.
        command = ["bash", "-c", f'ulimit {ulimit} && exec "$@"', "bash", *command]
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    return Ran(done.returncode, done.stdout, done.stderr)


def as_zeek_log(table):
    body = table.write_csv(separator="\t", null_value="-", quote_style="never")
    return f"#separator \\x09\n#path\tconn\n#fields\t{body}#close\t2025-03-17\n"


def as_json_lines(table, nest=False):
    """Unset keys are absent, as in Zeek's and Suricata's own files."""
    lines = []
    for row in table.to_dicts():
        found = {}
        for key, value in row.items():
            outer, _, inner = key.partition(".") if nest else (key, "", "")
            if value is not None:
                (found.setdefault(outer, {}) if inner else found)[inner or outer] = value
        lines.append(json.dumps(found) + "\n")
    return "".join(lines)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
