"""The rules of an experiment. The defaults are the honest ones."""

from typing import Annotated, Literal

from pydantic import Field

from fortinids.attacks.evasion import ThreatModel
from fortinids.features.encoder import Impute
from fortinids.internal.registry import Choice
from fortinids.internal.settings import Count, Seed
from fortinids.training.recipe import FalseAlarms, Recipe, ThresholdRule

Limit = Annotated[int, Field(ge=100)]


class Protocol(ThreatModel):
    """How a study splits its flows, trains and attacks. The manual explains each key."""

    unlabelled: bool = False
    """Train on "normal" traffic alone. Studies set it for anomaly detectors."""
    duplicates: Literal["collapse", "keep"] = "collapse"
    benign_rows: Limit | None = None
    attack_rows: Limit | None = None
    split: Literal["random", "time", "host"] = "random"
    test_share: Annotated[float, Field(ge=0.05, le=0.5)] = 0.2
    attack_pool: Annotated[float, Field(ge=0, le=0.95)] | Literal["paper"] | None = None
    """The share of attacks that are not test rows, if it is not that of the benign rows."""
    validation_share: Annotated[float, Field(ge=0, le=0.25)] = 0
    test_seed: Seed | None = None
    """If set, all seeds share their test rows. Studies set it when they have validation rows."""
    max_training_rows: Limit | None = None
    max_test_rows: Limit | None = None
    """Also limits the validation rows."""
    trusted_rows: Annotated[int, Field(ge=0)] | Literal["given"] = 500
    """How many training rows count as verified, or "given" for those that an audit was given."""
    trusted_errors: Annotated[float, Field(ge=0, le=0.5)] = 0
    """The share of trusted rows that their checker got wrong."""
    trusted_lacks: str | Count | None = None
    """A family that no trusted row is of: its name, or its rank in size."""
    features: Count | None = None
    impute: Impute = "median"
    false_alarms: FalseAlarms | None = None
    threshold: ThresholdRule = "honest"
    """The best F1 is tuned on a fifth of the test rows, which is then not reported on."""
    swap_kdd_labels: bool = False
    preprocessing: Literal["honest", "contamination-paper"] = "honest"

    @property
    def threat(self) -> ThreatModel:
        return ThreatModel(**{key: getattr(self, key) for key in ThreatModel.model_fields})

    def recipe(self, detector: Choice, defences: tuple[Choice, ...] = ()) -> Recipe:
        """The recipe for a detector and its defences under this protocol."""
        return Recipe(
            detector=detector,
            defences=defences,
            false_alarms=self.false_alarms,
            threshold=self.threshold,
            impute=self.impute,
            threat=self.threat,
        )

    def weaknesses(self) -> list[str]:
        """The settings that flatter or distort results, in words for the report."""
        found = {
            "Identical rows are kept, so a test row may also be a training row.": (
                self.duplicates == "keep"
            ),
            "Evasions and poisons may change any column of any row, benign ones too, and so make "
            "flows that cannot exist.": self.perturbations == "unconstrained",
            "Thresholds are tuned for the best F1 on labelled attacks from the test set, which a "
            "deployed detector does not have.": self.threshold != "honest",
            "KDD files that are over three quarters attacks have their labels swapped: normal "
            "traffic is then what is detected.": self.swap_kdd_labels,
            "Scaling and categories are learnt from all rows, test rows too, and CICFlowMeter's "
            "port is encoded from their labels.": self.preprocessing != "honest",
        }
        return [words for words, applies in found.items() if applies]
