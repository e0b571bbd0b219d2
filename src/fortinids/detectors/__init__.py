"""Detectors: from a matrix of encoded flows to a suspicion for each."""

from fortinids.detectors.base import Classifier, Detector
from fortinids.parts import Registry

__all__ = ["DEFAULT_CLASSIFIER", "DETECTORS", "Classifier", "Detector"]

DEFAULT_CLASSIFIER = "lightgbm"

DETECTORS: Registry[Detector] = Registry(
    "detector",
    {
        "lightgbm": "fortinids.detectors.trees.lightgbm:LightGBM",
        "random-forest": "fortinids.detectors.trees.random_forest:RandomForest",
        "gradient-boosting": "fortinids.detectors.trees.gradient_boosting:GradientBoosting",
        "mlp": "fortinids.detectors.neural.mlp:MLP",
    },
)
