"""From the arguments of `train` to a recipe."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

from fortinids.attacks.moves import missing_for_moves, moves_in, varying_numbers
from fortinids.defences import DEFENCES, default_defences
from fortinids.detectors import DETECTORS
from fortinids.detectors.context import Context
from fortinids.errors import InputError, listing
from fortinids.internal.registry import Choice
from fortinids.internal.settings import listed
from fortinids.model.loading import is_fitted
from fortinids.training.recipe import Recipe
from fortinids.training.screening import can_limit_hosts
from fortinids.training.splitting import Split

_HOLD_BACK, _HOST_LIMIT = "hold-back", "host-limit"

log = logging.getLogger(__name__)


def chosen_detector(detector: Any, *, refit: bool) -> Choice | None:
    """The detector to train, if one was given. What has been fitted is refitted only on request."""
    if detector is None:
        return None
    if is_fitted(detector) and not (refit and hasattr(detector, "fit")):
        remedy = (
            "To train a fresh copy with the same settings, add refit=True."
            if hasattr(detector, "fit")
            else "To train another, name a detector or give an estimator that has `fit`."
        )
        raise InputError(
            f"The {type(detector).__name__} is fitted already, and `train` would discard what it "
            f"has learnt. `evaluate`, `attack` and `audit(model=...)` use it as it is. {remedy}"
        )
    return DETECTORS.choose(detector)


def defended(
    recipe: Recipe,
    split: Split,
    defences: str | Iterable[str] | None,
    options: Mapping[str, Any],
    context: Context,
    *,
    retrains: bool,
) -> Recipe:
    """The recipe with these defences or the default ones, and each option given to its part."""
    names = _default_defences(split, recipe, context) if defences is None else listed(defences)
    if "none" in names and len(names) > 1:
        raise InputError(
            "The defence 'none' cannot be combined with others. Give one or the other."
        )
    names = [name for name in names if name != "none"]
    if _HOLD_BACK in names and not retrains:
        raise InputError(f"The defence {_HOLD_BACK!r} needs the model in use. Give --previous.")
    if retrains and _HOLD_BACK not in names:
        names.append(_HOLD_BACK)
    recipe = _configured(recipe, names, options)
    if _HOST_LIMIT in names and not can_limit_hosts(split, context):
        raise InputError(
            f"{split.training.account.source} has too few hosts that are alike, and the defence "
            f"{_HOST_LIMIT!r} needs them to compare. Leave out --defence."
        )
    return recipe


def _default_defences(split: Split, recipe: Recipe, context: Context) -> list[str]:
    flows, labelled = split.training, recipe.needs_labels
    moves = moves_in(flows, recipe.threat.attacker) is not None
    if (
        labelled
        and not moves
        and (missing := missing_for_moves(flows.schema, varying_numbers(flows)))
    ):
        log.warning("The model is not hardened: that needs the column %s.", listing(missing))
    hosts = not labelled and can_limit_hosts(split, context)
    trusted = not split.trusted.is_picked.all()
    defences = default_defences(labelled=labelled, trusted=trusted, moves=moves, hosts=hosts)
    return [defence.name for defence in defences]


def _configured(recipe: Recipe, names: list[str], options: Mapping[str, Any]) -> Recipe:
    detector = recipe.detector.name
    tables: dict[str, dict[str, Any]] = {name: {"name": name} for name in (detector, *names)}
    tables[detector] |= dict(recipe.detector.options)
    for key, value in options.items():
        part, _, option = key.rpartition(".")
        if (part or detector) not in tables:
            raise InputError(f"The option {key!r} is for {part!r}, which is not in use. Remove it.")
        tables[part or detector][option.replace("-", "_")] = value
    recipe = recipe.model_copy(update={"detector": DETECTORS.choose(tables[detector])})
    recipe = recipe.defended_by(*(DEFENCES.choose(tables[name]) for name in names))
    recipe.check()
    return recipe
