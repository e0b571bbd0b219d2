"""Scoring in a long-lived program: one flow at a time, a small frame, and long simulated files.

Usage: python benchmarks/scoring.py [ROWS_OF_THE_LONG_FILES]
"""

import logging
import sys
import tempfile
from functools import partial
from pathlib import Path

import polars as pl
from timing import clock, seconds

import fortinids

FLOWS = 500


def each(score, flows):
    """Milliseconds for each of the flows. None is scored twice, so no cache knows it."""
    score(flows[0])
    start = clock()
    for flow in flows[1:]:
        score(flow)
    return f"{1000 * (clock() - start) / (len(flows) - 1):.2f}"


def write_zeek(flows, path):
    header = "#separator \\x09\n#fields\t" + "\t".join(flows.columns) + "\n"
    path.write_text(header + flows.write_csv(separator="\t", include_header=False, null_value="-"))


def read_zeek(path):
    return pl.read_csv(path, separator="\t", comment_prefix="#", has_header=False, null_values="-")


logging.disable()  # These flows have attacks, which the unlabelled model takes for drift.
rows = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
cic, zeek = (fortinids.simulate(rows, seed=1, dialect=name) for name in ("cicflowmeter", "zeek"))
normal = fortinids.simulate(10_000, dialect="zeek").filter(label="BENIGN").drop("label")
trees, unlabelled = (
    fortinids.train(fortinids.simulate(10_000), defences="none"),
    fortinids.train(normal),
)
zeek = zeek.drop("label")

print("| Milliseconds for | `predict`, a dictionary | `predict`, one row | `score`, 100 rows |")
for title, model, flows in (
    ("CICFlowMeter, trees", trees, cic),
    ("Zeek, unlabelled", unlabelled, zeek),
):
    times = (
        each(model.predict, flows[:FLOWS].to_dicts()),
        each(model.predict, list(flows[FLOWS : 2 * FLOWS].iter_slices(1))),
        each(partial(fortinids.score, model), list(flows[:2000].iter_slices(100))),
    )
    print("|", " | ".join([title, *times]), "|", flush=True)

print("\n| File | `score` (s) | polars' reading (s) | Times as long |")
with tempfile.TemporaryDirectory() as folder:
    path, output = Path(folder) / "flows", Path(folder) / "scores.csv"
    for title, model, write, read in [
        ("Zeek TSV", unlabelled, partial(write_zeek, zeek), read_zeek),
        ("Zeek CSV", unlabelled, zeek.write_csv, pl.read_csv),
        ("Zeek JSON", unlabelled, zeek.write_ndjson, pl.read_ndjson),
        ("CICFlowMeter", trees, cic.write_csv, pl.read_csv),
    ]:
        write(path)
        ours, _ = seconds(partial(fortinids.score, model, path, output), repeats=1)
        theirs, _ = seconds(partial(read, path), repeats=1)
        print(f"| {title} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.1f} |", flush=True)
