"""Each detector's export in ONNX Runtime, beside `score`: how equal, and how fast.

taskset -c 0 python benchmarks/exported.py LABELLED-FILE [DETECTOR ...]
"""

import logging
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
from timing import ONE_CORE, seconds

import fortinids
from fortinids.detectors import DETECTORS
from fortinids.flows.originals import originals

TRAINING_ROWS, ROWS = 5000, 20_000


def feed(session, flows):
    columns = {}
    for given in session.get_inputs():
        column, is_text = flows[given.name], given.type == "tensor(string)"
        typed = column.cast(pl.String).fill_null("") if is_text else column.cast(pl.Float32)
        columns[given.name] = typed.to_numpy()[:, None]
    return columns


def measure(name, training, flows, path):
    model = fortinids.train(
        training, detector=name, defences=None if name == "lightgbm" else "none"
    )
    fortinids.export(model, path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1 if ONE_CORE else 0
    session, first = onnxruntime.InferenceSession(path, options), flows.head(1)
    ours, expected = seconds(lambda: model.decision_function(flows), 1)
    theirs, (scores, alerts) = seconds(lambda: session.run(None, feed(session, flows)), 1)
    inputs = feed(session, first)
    one_ours = seconds(lambda: model.decision_function(first))[0]
    one_theirs = seconds(lambda: [session.run(None, inputs) for _ in range(20)])[0] / 20
    difference = np.abs(scores - expected) / np.maximum(np.abs(expected), 1)
    cells = [
        f"`{name}`",
        f"{path.stat().st_size / 1e3:,.0f}",
        f"{difference.max():.1e}",
        (alerts != (expected > model.threshold)).sum(),
        *(f"{1e6 * taken / len(flows):.1f}" for taken in (theirs, ours)),
        *(f"{1e3 * taken:.2f}" for taken in (one_theirs, one_ours)),
    ]
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main(file, *names):
    logging.disable(logging.WARNING)
    cells = originals(file).drop(" row").rename(str.strip).sample(fraction=1, shuffle=True, seed=0)
    text = cells.head(TRAINING_ROWS + ROWS).write_csv().encode()
    table = pl.read_csv(text, infer_schema_length=None)
    training, flows = table[:TRAINING_ROWS], table[TRAINING_ROWS:]
    print(f"{len(flows):,} flows. Detector, kB, largest difference, differing alerts,")
    print("then for ONNX Runtime and for FortiNIDS: µs a flow in bulk, and ms for a single flow.")
    with tempfile.TemporaryDirectory() as folder:
        for name in names or DETECTORS:
            measure(name, training, flows, Path(folder, "model.onnx"))


if __name__ == "__main__":
    main(*sys.argv[1:])
