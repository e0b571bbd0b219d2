"""Scoring one flow at a time and small frames, and `score` and `incidents` on long Zeek logs.

Usage: python benchmarks/scoring.py [ROWS_OF_THE_LONG_FILES]
"""

import logging
import sys
import tempfile
from functools import partial
from pathlib import Path

import polars as pl
from timing import best, clock, seconds

import fortinids

FLOWS = 500
READERS = {
    "TSV": "pl.read_csv(path, separator='\\t', comment_prefix='#', has_header=False, "
    "null_values='-')",
    "CSV": "pl.read_csv(path)",
    "JSON": "pl.read_ndjson(path)",
}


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


def simulated_log(rows, seed):
    """Days of 200,000 flows, one after another."""
    days = (
        fortinids.simulate(200_000, seed=seed + n, dialect="zeek") for n in range(rows // 200_000)
    )
    return pl.concat(day.with_columns(pl.col("ts") + n * 86_400) for n, day in enumerate(days))


logging.disable()  # These flows have attacks, which the unlabelled model takes for drift.
rows = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
cic, zeek = fortinids.simulate(2000, seed=1), simulated_log(rows, 1)
normal = simulated_log(200_000, 0).filter(label="BENIGN").drop("label")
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

print("\n| Format | Verb | CLI (s) | polars (s) | Times | Library (s) | polars (s) | Times |")
with tempfile.TemporaryDirectory() as folder:
    model, path, output = (Path(folder) / name for name in ("model", "flows", "output.csv"))
    unlabelled.save(model)
    writers = partial(write_zeek, zeek), zeek.write_csv, zeek.write_ndjson
    for (title, read), write in zip(READERS.items(), writers, strict=True):
        write(path)
        script = f"import sys, polars as pl; path = sys.argv[1]; {read}"
        reading = best(sys.executable, "-c", script, path, repeats=3).seconds
        warm_reading, _ = seconds(partial(eval, read, globals()), repeats=3)
        for verb in "score", "incidents":
            command = best(sys.executable, "-m", "fortinids", verb, model, path, "-o", output)
            call, _ = seconds(partial(getattr(fortinids, verb), unlabelled, path, output), 1)
            pairs = (command.seconds, reading), (call, warm_reading)
            cells = (f"{ours:.2f} | {theirs:.2f} | {ours / theirs:.1f}" for ours, theirs in pairs)
            print("|", " | ".join([title, verb, *cells]), "|", flush=True)
