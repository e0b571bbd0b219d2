"""The models that came before a trial's own, for a recipe that holds back their alerts."""

from dataclasses import replace

import numpy as np

from fortinids.attacks.poisoning import POISONS, Infection
from fortinids.defences import DEFENCES
from fortinids.defences.screens import HoldBack
from fortinids.detectors.context import Context
from fortinids.internal.registry import Choice
from fortinids.model import Model
from fortinids.studies.poisoning import poison
from fortinids.training import Protocol, Recipe, Split, fit

_WEEK_SHARE = 0.5
"""Each earlier log is such a sample of the training flows, so that no two weeks are the same."""


def previous_model(
    clean: Split, choice: Choice | None, recipe: Recipe, protocol: Protocol, context: Context
) -> Model | None:
    """The model in use when the poisoned flows are trained on. None if the recipe needs none.

    The first model has clean flows. A slow poison then reaches one retraining after another.
    """
    if all(DEFENCES.find(defence.name) is not HoldBack for defence in recipe.defences):
        return None
    weeks: list[Choice | None] = [None]
    if choice and isinstance(attack := POISONS.build(choice), Infection):
        weeks += [
            POISONS.describe(choice.name, replace(attack, rate=r)) for r in attack.earlier_rates
        ]
    model = None
    for week, planted in enumerate(weeks):
        is_drawn = context.rng(("week", week)).random(len(clean.training)) < _WEEK_SHARE
        sample = replace(clean, training=clean.training[np.flatnonzero(is_drawn)])
        log = poison(sample, planted, protocol, context).split
        model = fit(log, recipe, context, previous=model, explainable=False)
    return model
