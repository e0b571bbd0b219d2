"""From a CICFlowMeter CSV to a file of scores, as a whole process, beside pandas and LightGBM.

Usage: python benchmarks/scoring.py ROWS [ROWS ...]. The traffic is simulated.
"""

import sys
import tempfile
from pathlib import Path

from timing import compare, fortinids, process, simulated_csv

PEER_TRAINS = """
import sys, lightgbm, numpy, pandas
table = pandas.read_csv(sys.argv[1])
x = table.drop(columns=["Flow ID", "Src IP", "Src Port", "Dst IP", "Timestamp", "Label"])
x = x.replace([numpy.inf, -numpy.inf], numpy.nan).to_numpy()
rows = lightgbm.Dataset(x, table["Label"] != "BENIGN")
lightgbm.train({"objective": "binary", "verbosity": -1}, rows).save_model(sys.argv[2])
"""
PEER_SCORES = """
import sys, lightgbm, numpy, pandas
table = pandas.read_csv(sys.argv[2], engine=sys.argv[4])
identity = table[["Flow ID", "Src IP", "Src Port", "Dst IP", "Timestamp"]]
x = table.drop(columns=[*identity, "Label"]).replace([numpy.inf, -numpy.inf], numpy.nan)
score = lightgbm.Booster(model_file=sys.argv[1]).predict(x.to_numpy())
identity.assign(score=score, alert=(score > 0.5) * 1).to_csv(sys.argv[3], index_label="row")
"""
MOST_ROWS_FOR_PANDAS = 2_000_000

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    training = simulated_csv(folder / "training.csv", 50_000)
    fortinids("train", training, "-o", folder / "ours")
    process(sys.executable, "-c", PEER_TRAINS, training, folder / "theirs")
    fortinids("score", folder / "ours", training, "-o", folder / "scores.csv")
    for rows in map(int, sys.argv[1:]):
        flows = simulated_csv(folder / "flows.csv", rows)
        ours = fortinids("score", folder / "ours", flows, "-o", folder / "scores.csv")
        print(f"{rows:,} rows: {rows / ours.seconds:,.0f} a second, in {ours.megabytes:.0f} MB")
        for engine in ("c", "pyarrow") if rows <= MOST_ROWS_FOR_PANDAS else ():
            files = folder / "theirs", flows, folder / "scores.csv"
            theirs = process(sys.executable, "-c", PEER_SCORES, *files, engine)
            peer = f"pandas ({engine} engine, {theirs.megabytes:.0f} MB) and LightGBM"
            compare("score", ours.seconds, peer, theirs.seconds)
