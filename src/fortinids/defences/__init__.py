"""Defences: sanitisers drop training rows, and hardeners add to them."""

from fortinids.defences.base import Defence, Defender, Plan, Sanitiser
from fortinids.parts import Registry

__all__ = ["DEFENCES", "Defence", "Defender", "Plan", "Sanitiser"]

DEFENCES: Registry[Defence] = Registry(
    "defence",
    {
        "roni": "fortinids.defences.roni:RONI",
        "roni-per-row": "fortinids.defences.roni_per_row:RONIPerRow",
        "adversarial-training": "fortinids.defences.adversarial_training:AdversarialTraining",
    },
)
