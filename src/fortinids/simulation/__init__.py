"""Simulated traffic of a smart-city network, for demos and tests.

Scores on simulated traffic show that a pipeline works. They say nothing about a real network.
"""

import polars as pl

from fortinids.simulation.capture import Capture, simulate_capture
from fortinids.simulation.cicflowmeter import aggregate

__all__ = ["Capture", "aggregate", "simulate", "simulate_capture"]


def simulate(rows: int = 20_000, *, seed: int = 0) -> pl.DataFrame:
    """Simulate `rows` labelled flows, in time order, in the columns of Java CICFlowMeter v4.

    About 35% are attacks, and every family is present from 500 rows up. To change the packets
    first, call `simulate_capture` and then `aggregate`.
    """
    return aggregate(simulate_capture(rows, seed=seed))
