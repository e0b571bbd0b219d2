"""Grids of trials: their specs, how they run, and how their results are kept."""
