"""One seed of an experiment: its trials, with the controls that make them a fair comparison."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fortinids.attacks.evasion import EVASIONS, check_applies, default_evasions
from fortinids.attacks.poisoning import POISONS
from fortinids.defences import DEFENCES, Sanitiser, default_defences
from fortinids.detectors import DEFAULT_CLASSIFIER, DETECTORS, Detector
from fortinids.internal.registry import Choice
from fortinids.studies.fitted import FittedModel
from fortinids.studies.spec import DEFAULT_DEFENCES, DEFAULT_EVASIONS, Experiment
from fortinids.studies.trial import Control, Trial
from fortinids.training import Protocol, Recipe

Chain = tuple[Choice, ...]


@dataclass(frozen=True)
class Setting:
    """An experiment under one protocol and seed, with what it depends on in the flows."""

    experiment: Experiment
    protocol: Protocol
    seed: int
    has_moves: bool
    has_hosts: bool

    def trials(self) -> Iterator[Trial]:
        experiment = self.experiment
        beside = experiment.fitted[0] if experiment.equal_false_alarms else None
        for poison in (None,) * experiment.controls + experiment.poisons:
            for detector in experiment.detectors:
                for trial in self._trained(detector, poison, experiment.defences):
                    yield trial.model_copy(update={"beside": beside})
            for model in experiment.fitted:
                if (recipe := model.refit) and self._suits(recipe):
                    chains = (*experiment.defences, recipe.defences)
                    for trial in self._trained(recipe.detector, poison, chains):
                        yield trial.model_copy(update={"refitted": model.title})
        for model in experiment.fitted:
            yield from self._as_fitted(model)

    def _trained(
        self, detector: Choice, poison: Choice | None, chains: tuple[Chain, ...]
    ) -> Iterator[Trial]:
        """One detector under one poison, with each chain of defences and its controls."""
        kind, controls = DETECTORS.find(detector.name), self.experiment.controls
        recipes = [
            self.protocol.recipe(detector, self._spelt_out(chain, kind))
            for chain in ((),) * controls + chains
        ]
        variants: list[tuple[Control | None, Recipe]] = [(None, recipe) for recipe in recipes]
        if poison and controls:
            variants += _controls(recipes)
        for control, recipe in variants:
            yield Trial(
                protocol=self._protocol_for(recipe),
                seed=self.seed,
                poison=poison,
                recipe=recipe,
                control=control,
                evasions=self._evasions(kind),
                proof_curves=self.experiment.proof_curves,
                names_families=self.experiment.family_confusion and kind.needs_labels,
            )

    def _as_fitted(self, fitted: FittedModel) -> Iterator[Trial]:
        """The model as it is. Under a poison, its trials only record that nothing was measured."""
        experiment, model = self.experiment, fitted.model
        for evasion in experiment.named_evasions:
            check_applies(EVASIONS.build(evasion), type(model.detector))
        # It is tested on the flows that the first detector is, and so splits them as that does.
        first = next(iter(experiment.detectors), Choice(name=DEFAULT_CLASSIFIER))
        recipe = self.protocol.recipe(first)
        for poison in (None, *experiment.poisons):
            yield Trial(
                protocol=self._protocol_for(recipe),
                seed=self.seed,
                poison=poison,
                recipe=recipe,
                fitted=fitted,
                evasions=self._evasions(model.detector),
                proof_curves=experiment.proof_curves,
                names_families=experiment.family_confusion and model.families is not None,
            )

    def _protocol_for(self, recipe: Recipe) -> Protocol:
        return self.protocol.model_copy(update={"unlabelled": not recipe.needs_labels})

    def _spelt_out(self, chain: Chain, kind: type[Detector]) -> Chain:
        default = default_defences(
            labelled=kind.needs_labels,
            trusted=self.protocol.trusted_rows != 0,
            moves=self.has_moves,
            hosts=self.has_hosts,
        )
        steps = (default if step == DEFAULT_DEFENCES else [step] for step in chain)
        return tuple(itertools.chain.from_iterable(steps))

    def _evasions(self, detector: Detector | type[Detector]) -> tuple[Choice, ...]:
        evasions = list(self.experiment.named_evasions)
        if DEFAULT_EVASIONS in self.experiment.evasions:
            evasions += default_evasions(detector, moves=self.has_moves)
        if self.experiment.controls:
            evasions += [EVASIONS.choose(EVASIONS.build(one).control()) for one in evasions]
        return tuple(dict.fromkeys(evasions))

    def _suits(self, recipe: Recipe) -> bool:
        """Whether the experiment's poisons and defences are for this kind of detector."""
        poisons = filter(None, self.experiment.poisons)
        steps = itertools.chain.from_iterable(self.experiment.named_defences)
        kinds = {POISONS.find(poison.name).needs_labels for poison in poisons}
        kinds |= {DEFENCES.find(step.name).needs_labels for step in steps}
        return kinds <= {recipe.needs_labels}


def _controls(recipes: Sequence[Recipe]) -> list[tuple[Control, Recipe]]:
    """What a sanitiser must beat, and the best that it could do."""
    controls: list[tuple[Control, Recipe]] = []
    for recipe in recipes:
        if recipe.defences and issubclass(DEFENCES.find(recipe.defences[0].name), Sanitiser):
            controls.append(("random-drop", recipe.defended_by(recipe.defences[0])))
    undefended = recipes[0].defended_by()
    return [*controls, ("trusted-only", undefended), ("oracle", undefended)] if controls else []
