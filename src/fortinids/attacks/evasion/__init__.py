"""Attacks that disguise flows from a trained detector."""

from fortinids.attacks.evasion.base import Evasion, Perturbation, Target
from fortinids.attacks.evasion.constraints import Box, Constraints, ThreatModel
from fortinids.attacks.evasion.disguise import Disguise
from fortinids.attacks.evasion.referee import Attempt, attempt, check_applies
from fortinids.detectors import Detector
from fortinids.detectors.trees.classifier import TreeClassifier
from fortinids.detectors.trees.scorer import NoTrees, trees_of
from fortinids.internal.registry import Choice, Registry

__all__ = [
    "EVASIONS",
    "Attempt",
    "Box",
    "Constraints",
    "Disguise",
    "Evasion",
    "Perturbation",
    "Target",
    "ThreatModel",
    "attempt",
    "check_applies",
    "default_evasions",
]

EVASIONS: Registry[Evasion] = Registry(
    "evasion",
    {
        "fgsm": "fortinids.attacks.evasion.fgsm:FGSM",
        "pgd": "fortinids.attacks.evasion.pgd:PGD",
        "transfer": "fortinids.attacks.evasion.transfer:Transfer",
        "search": "fortinids.attacks.evasion.search:Search",
        "noise": "fortinids.attacks.evasion.noise:Noise",
        "moves-search": "fortinids.attacks.evasion.disguise:MoveSearch",
        "moves-blind": "fortinids.attacks.evasion.disguise:BlindMoveSearch",
        "moves-gradient": "fortinids.attacks.evasion.move_gradient:MoveGradient",
        "moves-transfer": "fortinids.attacks.evasion.move_gradient:MoveTransfer",
        "moves-guided": "fortinids.attacks.proofs.guided:GuidedSearch",
        "moves-random": "fortinids.attacks.evasion.disguise:RandomMoves",
    },
)


def default_evasions(detector: Detector | type[Detector], *, moves: bool) -> tuple[Choice, ...]:
    """The evasions behind `robust_recall`: a search, a gradient attack and a blind control.

    They use `moves` where those are known, and otherwise change columns one by one. For trees, the
    proof guides a search in the gradient's place. A user's model shows its trees only once fitted.
    """
    if moves and _has_trees(detector):  # With the trees at hand, a surrogate only costs time.
        names = ["moves-search", "moves-random", "moves-guided"]
    elif moves:
        gradient = "moves-gradient" if detector.differentiable else "moves-transfer"
        names = ["moves-search", gradient, "moves-random"]
    else:
        names = ["search", "pgd" if detector.differentiable else "transfer", "noise"]
    return tuple(Choice(name=name) for name in names)


def _has_trees(detector: Detector | type[Detector]) -> bool:
    if isinstance(detector, type):
        return issubclass(detector, TreeClassifier)
    try:
        trees_of(detector)
    except NoTrees:
        return False
    return True
