"""What a second worker gains, and what the runner costs. Usage: python benchmarks/workers.py"""

import tempfile
import time

import fortinids


def timed(detector, rows, seeds, workers):
    spec = {"protocol": {"trusted_rows": 0}, "experiment": [{"detectors": [detector]}]}
    flows = fortinids.simulate(rows, dialect="zeek")
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        fortinids.study(spec, flows, folder, seeds=seeds, workers=workers)
        return time.perf_counter() - start


one, two = (timed({"name": "random-forest", "trees": 200}, 30_000, 24, n) for n in (1, 2))
print(f"24 equal trials: {one:.1f} s with one worker, {two:.1f} s with two; ratio {one / two:.2f}")
tiny = {"name": "neighbours", "samples": 1, "sample_rows": {"each": [8, 9]}}
print(f"2,000 tiny trials on one worker: {timed(tiny, 700, 1000, 1) / 2:.1f} ms each, in all")
