"""The marks that say how a verified flow was chosen. They stand in the `REVIEW_COLUMN`."""

SAMPLED, PICKED = "random sample", "picked"
GROUP, GROUP_OF_ATTACKS = "group", "group labelled attack"
"""The flow stands for those nearest to it, among the normal flows or those labelled as attacks."""
VERDICT = "verdict"
"""Part of an incident or an alert that someone has judged."""
INFERRED = "inferred"
"""Drawn at random, with the verdict of its group. Nobody has looked at the flow itself."""
