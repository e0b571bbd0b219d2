"""All that you need to write a detector, a poison, an evasion or a defence of your own.

A part is a dataclass that derives from one of the base classes here, and its fields are its
options. A spec names it as "file.py:Class" or "module:Class".

Parts work on encoded flows: a matrix with a column for each measurement, and one for each value of
a category, such as "proto=tcp". A detector finds those names in `self.feature_names_in_`. The
other parts find them in `view.columns`, `target.columns` and `defender.columns`.
"""

from fortinids.attacks.evasion import Box, Disguise, Perturbation, Target
from fortinids.attacks.moves import Moves
from fortinids.attacks.poisoning.base import AttackerView, Tampering, Trigger
from fortinids.defences import Defence, Defender, Plan, Sanitiser, Verdict
from fortinids.detectors import AnomalyDetector, Classifier, Detector
from fortinids.features.rows import Rows

__all__ = [
    "AnomalyDetector",
    "AttackerView",
    "Box",
    "Classifier",
    "Defence",
    "Defender",
    "Detector",
    "Disguise",
    "Moves",
    "Perturbation",
    "Plan",
    "Rows",
    "Sanitiser",
    "Tampering",
    "Target",
    "Trigger",
    "Verdict",
]
