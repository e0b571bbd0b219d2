"""Proofs that a tree classifier catches a flow whatever its sender does."""
