"""Defences: sanitisers drop training rows, and hardeners add to them."""

from fortinids.defences.base import Defence, Sanitiser, Verdict
from fortinids.defences.plan import Defender, Plan
from fortinids.internal.registry import Choice, Registry

__all__ = ["DEFENCES", "Defence", "Defender", "Plan", "Sanitiser", "Verdict", "default_defences"]

DEFENCES: Registry[Defence] = Registry(
    "defence",
    {
        "label-repair": "fortinids.defences.label_repair:LabelRepair",
        "host-limit": "fortinids.defences.screens:HostLimit",
        "hold-back": "fortinids.defences.screens:HoldBack",
        "contrast": "fortinids.defences.contrast:Contrast",
        "sender-mask": "fortinids.defences.sender_mask:SenderMask",
        "trimming": "fortinids.defences.trimming:Trimming",
        "ejection": "fortinids.defences.trimming:Ejection",
        "cluster-filter": "fortinids.defences.cluster_filter:ClusterFilter",
        "roni": "fortinids.defences.roni:RONI",
        "roni-per-row": "fortinids.defences.roni:RONIPerRow",
        "adversarial-training": "fortinids.defences.adversarial_training:AdversarialTraining",
        "hardening": "fortinids.defences.hardening:Hardening",
    },
)


def default_defences(
    *, labelled: bool, trusted: bool, moves: bool, hosts: bool = False
) -> tuple[Choice, ...]:
    """The best defences for flows that have labels, trusted rows, known moves and hosts, or not."""
    if labelled:
        names = ["label-repair", "hardening"] if moves else ["label-repair"]
    else:
        names = ["contrast"] * trusted + ["host-limit"] * hosts + ["sender-mask"] * moves
    return tuple(Choice(name=name) for name in names)
