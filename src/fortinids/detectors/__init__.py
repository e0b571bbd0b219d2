"""Detectors: from a matrix of encoded flows to a suspicion for each."""

from fortinids.detectors.anomaly import AnomalyDetector
from fortinids.detectors.base import Classifier, Detector
from fortinids.detectors.registry import DetectorRegistry

__all__ = [
    "DEFAULT_ANOMALY_DETECTOR",
    "DEFAULT_CLASSIFIER",
    "DETECTORS",
    "AnomalyDetector",
    "Classifier",
    "Detector",
]

DEFAULT_CLASSIFIER = "lightgbm"
DEFAULT_ANOMALY_DETECTOR = "robust-neighbours"

DETECTORS = DetectorRegistry(
    "detector",
    {
        "lightgbm": "fortinids.detectors.trees.lightgbm:LightGBM",
        "random-forest": "fortinids.detectors.trees.random_forest:RandomForest",
        "gradient-boosting": "fortinids.detectors.trees.gradient_boosting:GradientBoosting",
        "mlp": "fortinids.detectors.neural.mlp:MLP",
        "dae": "fortinids.detectors.neural.dae:DAE",
        "duad": "fortinids.detectors.neural.duad:DUAD",
        "dsebm": "fortinids.detectors.neural.dsebm:DSEBM",
        "dagmm": "fortinids.detectors.neural.dagmm:DAGMM",
        "alad": "fortinids.detectors.neural.alad:ALAD",
        "neutralad": "fortinids.detectors.neural.neutralad:NeuTraLAD",
        "isolation-forest": "fortinids.detectors.trees.isolation_forest:IsolationForest",
        "neighbours": "fortinids.detectors.neighbours:Neighbours",
        "robust-neighbours": "fortinids.detectors.robust_neighbours:RobustNeighbours",
    },
)
