"""Splits, thresholds and metrics."""
