"""Attacks that tamper with the training rows."""

from fortinids.attacks.poisoning.base import AttackerView, Poison, Tampering
from fortinids.attacks.poisoning.contaminate import Contamination
from fortinids.attacks.poisoning.hosts import Infection
from fortinids.internal.registry import Registry

__all__ = ["POISONS", "AttackerView", "Contamination", "Infection", "Poison", "Tampering"]

POISONS: Registry[Poison] = Registry(
    "poison",
    {
        "random": "fortinids.attacks.poisoning.random:RandomPoison",
        "flip": "fortinids.attacks.poisoning.flip:Flip",
        "flip-family": "fortinids.attacks.poisoning.flip_family:FlipFamily",
        "backdoor": "fortinids.attacks.poisoning.backdoor:Backdoor",
        "stealth": "fortinids.attacks.poisoning.stealth:Stealth",
        "contaminate": "fortinids.attacks.poisoning.contaminate:Contamination",
        "one-host": "fortinids.attacks.poisoning.hosts:Infection",
        "several-hosts": "fortinids.attacks.poisoning.hosts:SeveralHosts",
        "slow-drift": "fortinids.attacks.poisoning.hosts:SlowDrift",
    },
)
