"""Attacks on training data (poisoning) and on a trained detector (evasion)."""
