"""Training on thirty categories of 150 values. Usage: python benchmarks/wide.py [ROWS ...]"""

import sys
import tempfile

from timing import fortinids, process

# It runs in a process of its own, whose memory would otherwise count towards the command's.
WRITE = """
import sys, numpy as np, polars as pl
rng, rows = np.random.default_rng(0), int(sys.argv[2])
codes, size = rng.integers(150, size=(30, rows)), rng.lognormal(size=rows)
table = pl.DataFrame({f"c{at}": "v" + pl.Series(each).cast(str) for at, each in enumerate(codes)})
label = np.where((codes[3] % 7 == 0) | (size > 6), "attack", "benign")
table.with_columns(size=size, label=label).write_csv(sys.argv[1])
"""

with tempfile.TemporaryDirectory() as folder:
    for rows in map(int, sys.argv[1:] or [50_000, 100_000, 200_000]):
        process(sys.executable, "-c", WRITE, f"{folder}/wide.csv", rows)
        cost = fortinids("train", f"{folder}/wide.csv", "-o", f"{folder}/model")
        print(f"{rows:,} rows: {cost.seconds:.1f} s, {cost.megabytes:.0f} MB", flush=True)
