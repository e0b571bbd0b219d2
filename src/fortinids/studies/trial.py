"""A trial: split, poison, fit and assess, once, with one seed."""

import base64
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import numpy as np
import polars as pl

from fortinids.attacks.evasion import EVASIONS
from fortinids.attacks.poisoning import POISONS
from fortinids.defences import DEFENCES
from fortinids.detectors import DETECTORS
from fortinids.detectors.context import Context
from fortinids.errors import FortiNIDSError, InputError, TooFewRows, TrainingError
from fortinids.evaluation.assessment import Assessment, assess
from fortinids.evaluation.curves import proved_by_budget, proved_by_false_alarms
from fortinids.evaluation.metrics import Metrics, share
from fortinids.flows import BENIGN, NUMBER_OF_ROW, Flows
from fortinids.internal.arrays import LARGEST_FLOAT, Mask, Scores
from fortinids.internal.cache import Cache, array_digest
from fortinids.internal.registry import Choice
from fortinids.internal.settings import Settings
from fortinids.model import Model
from fortinids.studies.fitted import FittedField, FittedModel
from fortinids.studies.poisoning import Poisoned, poison
from fortinids.studies.retraining import previous_model
from fortinids.training import Protocol, Recipe, Split, defender_of, fit, split
from fortinids.training.contamination_paper import preprocessed, with_kdd_labels_swapped
from fortinids.training.splitting import given_as

Control = Literal["trusted-only", "random-drop", "oracle"]
Record = dict[str, Any]

_UNTRAINED = {f"{part}_rows": 0 for part in ("training", "trusted", "validation", "poisoned")}


class Trial(Settings):
    """All that decides one run. A `control` takes the place of the recipe's defences."""

    protocol: Protocol
    seed: int
    poison: Choice | None = None
    recipe: Recipe
    control: Control | None = None
    evasions: tuple[Choice, ...] = ()
    left_out_family: str | None = None
    """A family that only the test flows keep."""
    proof_curves: bool = True
    names_families: bool = False
    """Whether the model also names the family of each alert."""
    keep_model: bool = False
    fitted: FittedField | None = None
    """A model to measure as it is. Nothing is then trained, and the `recipe` has no effect."""
    beside: FittedField | None = None
    """A model whose false alarms on the test flows this one's threshold is moved to match."""
    refitted: str | None = None
    """The title of the fitted model that the `recipe` trains afresh, if it does."""

    def __str__(self) -> str:
        """Its parts by name, for a message."""
        detector = self.fitted or DETECTORS.build(self.recipe.detector).title
        others = filter(None, [self.poison, *self.recipe.defences, *self.evasions])
        return ", ".join(map(str, [detector, *others]))

    def parts(self) -> list[type]:
        """The classes of its detector, defences, evasions and poison."""
        return [
            DETECTORS.find(self.recipe.detector.name),
            *(DEFENCES.find(choice.name) for choice in self.recipe.defences),
            *(EVASIONS.find(choice.name) for choice in self.evasions),
            *([POISONS.find(self.poison.name)] if self.poison else []),
        ]


@dataclass(frozen=True)
class Outcome:
    """What a trial measured, and its model's file if that was asked for."""

    records: list[Record]
    """One for the plain test rows, then one for each evasion."""
    model: bytes | None = field(default=None, repr=False)


def run_trial(trial: Trial, flows: Flows, cache: Cache) -> Outcome:
    """Run a trial on some flows. A fit that fails is recorded, so that the study goes on."""
    context, protocol = Context(trial.seed, cache), trial.protocol
    clean = cache.call(split_for_trial, flows, protocol, context, trial.left_out_family)
    tested = {
        "fixed_test_rows": _has_fixed_test_rows(protocol, flows),
        "test_digest": _digest_of(clean.test),
        "test_rows": len(clean.test),
    }
    if trial.fitted:
        records = _measure_as_fitted(trial, trial.fitted, clean.test, context)
        return Outcome([tested | _UNTRAINED | record for record in records])
    poisoned = cache.call(poison, clean, trial.poison, protocol, context)
    sizes = tested | {
        "duplicate_rows": clean.duplicates,
        "training_rows": len(poisoned.split.training) + len(clean.trusted),
        "trusted_rows": len(clean.trusted),
        "validation_rows": len(clean.validation),
        "poisoned_rows": int(poisoned.tampered.sum()),
        "benign_rows_left_out": poisoned.left_out,
    }
    unpoisoned = cache.call(poison, clean, None, protocol, context).split
    # A control's few rows may lack a column that the moves need, which is no fault of the input.
    failures = TrainingError, InputError if trial.control else TooFewRows
    try:
        trained, training = _train(trial, clean, poisoned, context)
        model = _matched(trained, trial.beside, clean.test) if trial.beside else trained
        records = _measure(trial, model, unpoisoned, context)
    except failures as error:
        return Outcome([sizes | {"error": str(error)}] * (1 + len(trial.evasions)))
    if poisoned.triggered:
        # Only the triggered attacks count that a model without the backdoor would catch.
        baseline = fit(unpoisoned, trial.recipe.defended_by(), context, explainable=False)
        triggered = poisoned.triggered.features
        caught = triggered.filter(baseline.suspicion(triggered) > baseline.threshold)
        training["backdoor_success"] = share(model.suspicion(caught) <= model.threshold)
        training["backdoor_rows"] = len(caught)
    records = [sizes | training | record for record in records]
    return Outcome(records, trained.to_bytes() if trial.keep_model else None)


def split_for_trial(
    flows: Flows, protocol: Protocol, context: Context, left_out_family: str | None = None
) -> Split:
    """The split of a trial, with the papers' preprocessing and feature selection if asked for."""
    if protocol.swap_kdd_labels:
        flows = context.cache.call(with_kdd_labels_swapped, flows)
    if protocol.preprocessing != "honest":
        flows = context.cache.call(preprocessed, flows)
    whole = split(flows, protocol, context.seed)
    if left_out_family:
        whole = _without_family(whole, left_out_family)
    if not protocol.features:
        return whole
    defender = defender_of(whole, protocol.recipe(Choice(name="random-forest")), context)
    weights = defender.plan(defender.rows).detector().importance(defender.rows.x)
    importance = defender.encoder.by_source(() if weights is None else weights)
    best = sorted(importance, key=lambda name: -importance[name])[: protocol.features]
    columns = [name for name in flows.features.columns if name in best]
    parts = {n: replace(part, features=part.features[columns]) for n, part in whole.parts.items()}
    return Split(**parts, duplicates=whole.duplicates)


def _without_family(whole: Split, family: str) -> Split:
    """The test flows stay as they are, so that the same ones are met with and without it."""
    parts = {
        name: part[np.flatnonzero(part.family.ne_missing(family))]
        for name, part in whole.parts.items()
    }
    return Split(**parts | {"test": whole.test}, duplicates=whole.duplicates)


def _digest_of(test: Flows) -> str:
    """Equal for trials that are tested on the same flows, whichever of their columns they use."""
    numbers = test.identity[NUMBER_OF_ROW].fill_null(0).to_numpy()
    return array_digest(np.stack([numbers, test.is_attack])).hex()[:12]


def _has_fixed_test_rows(protocol: Protocol, flows: Flows) -> bool:
    """Whether all seeds are tested on the same flows, or on samples of the same ones."""
    is_given = len(given_as("test", flows)) > 0
    return is_given or protocol.split == "time" or protocol.test_seed is not None


def _train(
    trial: Trial, clean: Split, poisoned: Poisoned, context: Context
) -> tuple[Model, Record]:
    previous = previous_model(clean, trial.poison, trial.recipe, trial.protocol, context)
    given, recipe, start = poisoned.split, trial.recipe, context.cache.clock()
    if trial.control:
        rejected = _rejected_by_control(trial, poisoned, context)
        given = replace(given, training=given.training[np.flatnonzero(~rejected)])
        recipe = recipe.defended_by()
    explainable = trial.keep_model or trial.names_families
    model = fit(given, recipe, context, previous=previous, explainable=explainable)
    seconds = context.cache.clock() - start
    if not trial.control:
        rejected = model.rejected
    x = model.encoder.transform(given.training_and_trusted().features)
    weights = model.detector.importance(x)
    importance = {} if weights is None else model.encoder.by_source(weights)
    return model, {
        "poison_caught": share(rejected[poisoned.tampered]),
        "good_rows_kept": share(~rejected[~poisoned.tampered]),
        "added_rows": model.training["added_rows"],
        "estimated_contamination": model.training["contamination"],
        "importance": [{"feature": name, "share": value} for name, value in importance.items()],
        "training_curve": model.detector.training_curve(),
        "training_seconds": seconds,
    }


def _rejected_by_control(trial: Trial, poisoned: Poisoned, context: Context) -> Mask:
    """The oracle drops the poison, and a random drop as many flows as the recipe's sanitiser."""
    if trial.control == "oracle":
        return poisoned.tampered
    rejected = np.ones(len(poisoned.tampered), bool)
    if trial.control == "random-drop":
        kept = ~fit(poisoned.split, trial.recipe, context, explainable=False).rejected
        rejected[context.rng("random drop").permutation(len(kept))[: kept.sum()]] = False
    return rejected


def _measure_as_fitted(
    trial: Trial, fitted: FittedModel, test: Flows, context: Context
) -> list[Record]:
    """Its records are empty where the trial would have to change the model's training."""
    count = 1 + len(trial.evasions)
    if trial.poison or trial.left_out_family:
        return [{}] * count
    try:
        own = fitted.as_it_reads(test)
        only_test = replace(Split.of(own[np.arange(0)]), test=own)
        return _measure(trial, fitted.model, only_test, context)
    except FortiNIDSError as error:
        return [{"error": str(error)}] * count


def _matched(model: Model, fitted: FittedModel, test: Flows) -> Model:
    """`model` with the lowest threshold that raises no more false alarms than `fitted` does."""
    benign, other = test[np.flatnonzero(~test.is_attack)], fitted.model
    allowed = (other.suspicion(fitted.as_it_reads(benign).features) > other.threshold).sum()
    scores = np.sort(model.suspicion(benign.features))[::-1]
    threshold = scores[allowed] if allowed < len(scores) else -LARGEST_FLOAT
    return replace(model, detector=model.detector.with_threshold(float(threshold)))


def _measure(trial: Trial, model: Model, clean: Split, context: Context) -> list[Record]:
    """A record for the plain test flows, and then one for each evasion."""

    def assessed(flows: Flows, explain: bool) -> Assessment:
        threat, reference = trial.protocol.threat, clean.training_and_trusted()
        return assess(
            model,
            flows,
            trial.evasions,
            context,
            threat=threat,
            reference=reference,
            explain=explain,
        )

    def mistakes(scores: Scores) -> Mask:
        return np.not_equal(scores > model.threshold, clean.test.is_attack)

    def record_of(metrics: Metrics, scores: Scores) -> Record:
        return asdict(metrics) | {
            "threshold": model.threshold,
            "mean_family_recall": metrics.mean_family_recall,
            "worst_family_recall": metrics.worst_family_recall,
            "robust_recall": test.robust_recall,
            "families": [{"family": name, **vars(f)} for name, f in metrics.families.items()],
            "mistakes": _as_bits(mistakes(scores)),
            "is_attack": _as_bits(clean.test.is_attack),
        }

    test = assessed(clean.test, explain=True)
    records = [record_of(test.metrics, test.scores) | _under_attack(test, trial.proof_curves)]
    if trial.names_families:
        records[0]["confusion"] = _family_confusion(
            model, clean.test, test.scores > model.threshold
        )
    if weak := test.weaknesses:
        records[0] |= {
            "recall_by_budget": weak.recall_by_budget,
            "tricks": weak.tricks,
            "weak_features": weak.features,
        }
    for evaded in test.evasions.values():
        records.append(record_of(evaded.metrics, evaded.scores))
        is_wrong, was_right = mistakes(evaded.scores), evaded.attacked & ~mistakes(test.scores)
        records[-1] |= {
            "transfer_success": share(is_wrong[evaded.attacked]),
            "attacked_rows": int(evaded.attacked.sum()),
            "newly_wrong": share(is_wrong[was_right]),
            "attacked_right_rows": int(was_right.sum()),
            "unchanged_rows": evaded.unchanged_rows,
            "evasion_seconds": evaded.seconds,
        }
    if len(clean.validation):
        validation = assessed(clean.validation, explain=False)
        found = [validation.metrics, *(evaded.metrics for evaded in validation.evasions.values())]
        for record, metrics in zip(records, found, strict=True):
            record["validation_recall"] = metrics.recall
            record["validation_fpr"] = metrics.fpr
            record["validation_robust_recall"] = validation.robust_recall
            record["validation_proved_recall"] = validation.measures["proved_recall"]
    return records


def _under_attack(test: Assessment, proof_curves: bool) -> Record:
    """What the evasions together leave of each family, and what is proved."""
    families = test.family_table(with_twins=proof_curves)
    record: Record = test.measures | {
        "families": [{"family": name, **vars(f)} for name, f in families.items()],
        "proof_assumptions": list(test.proof.assumptions) if test.proof else [],
        "no_proof": test.no_proof,
    }
    if proof_curves:
        record["proved_by_budget"] = proved_by_budget(test)
        record["proved_by_false_alarms"] = proved_by_false_alarms(test)
    return record


def _as_bits(mask: Mask) -> str:
    return base64.b64encode(np.packbits(mask).tobytes()).decode()


def _family_confusion(model: Model, flows: Flows, alerts: Mask) -> list[Record]:
    """How many test flows of each `family` were `predicted` as each, as `score` would name them."""
    predicted = pl.Series([BENIGN, "attack"]).gather(alerts.astype(int))
    if model.families and alerts.any():
        x = model.encoder.transform(flows.features.filter(alerts))
        predicted.scatter(np.flatnonzero(alerts), model.families.likely(x).list.first())
    pairs = pl.DataFrame({"family": flows.family, "predicted": predicted})
    return pairs.group_by(pl.all()).len("rows").sort("family", "predicted").to_dicts()
