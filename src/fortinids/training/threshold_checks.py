"""Whether a trained model's threshold is what was asked for, and what to do if it is not."""

import logging
import math

from fortinids.errors import InputError
from fortinids.internal.text import counted, percent
from fortinids.model import Model
from fortinids.training.calibration import lowest_rate_for, trusted_rows_needed

_SURE = 0.99
_HIGHEST_USEFUL_RATE = 0.1

log = logging.getLogger(__name__)


def is_silenced(model: Model) -> bool:
    """Whether a classifier's threshold has landed on a tie among the scores of its attacks."""
    facts = model.training
    if not model.detector.needs_labels or not facts["false_alarms"]:
        return False
    allowed = int(facts["false_alarms"] * (facts["calibration_rows"] + 1)) - 1
    is_tied = facts["calibration_alerts"] < allowed / 2
    return model.threshold >= 1 or (is_tied and model.threshold > _SURE)


def check_threshold(model: Model, source: str, *, is_adjustable: bool = True) -> None:
    """Refuse a threshold that poison has set, and warn of one that poison may have set.

    Attacks among the calibration rows use up the false-alarm budget, and the threshold then lands
    above most attacks. Only trusted rows can show that the doubted rows really are poison.
    `is_adjustable` says whether the command has --false-alarms, so that the advice can name it.
    """
    facts, is_classifier = model.training, model.detector.needs_labels
    if not (rate := facts["false_alarms"]):
        return
    trusted, needed = facts["sampled_benign_rows"], trusted_rows_needed(rate)
    is_unverified = not facts["trusted_calibration_rows"]
    repaired = (facts["dropped_rows"] + facts["relabelled_rows"]) / facts["rows"]
    doubted = repaired if is_classifier else facts["contamination"] or 0
    at_least = repaired if is_classifier else (facts["contamination_range"] or [0])[0]
    # From a few dozen rows the range reaches down to 0, although the poison may well be there.
    if is_unverified and trusted and (at_least > rate or doubted > max(rate, 3 / trusted)):
        more = f"Verify {needed - trusted:,} more"
        raise InputError(
            f"{source}: about {percent(doubted)} of the flows could be poison, so only trusted "
            f"flows can set the threshold. A false-alarm rate of {percent(rate)} takes {needed:,} "
            f"benign ones, drawn at random, and it has {trusted:,}. "
            + (_remedies(more, trusted, is_classifier) if is_adjustable else f"{more}.")
        )
    if is_silenced(model):
        raise InputError(
            f"{source}: over {percent(rate)} of the benign flows get the highest score, so the "
            "model could never alert on their like. Raise --false-alarms, or use another detector."
        )
    if is_unverified and is_classifier and doubted > rate:
        log.warning(
            "%s: the defences doubt %s of the labels, but the threshold takes them as given. If "
            "they are wrong, it may miss attacks that the model could catch. To settle that, give "
            "at least %s verified benign flows, and some attacks, as --trusted.",
            source,
            percent(doubted),
            needed,
        )
    elif is_unverified and trusted and not is_classifier:
        log.warning(
            "%s: %s cannot set a false-alarm rate of %s, so unverified flows have set the "
            "threshold. A few attacks among those would raise it, and hide their like. To rule "
            "that out, verify at least %s benign flows, drawn at random.",
            source,
            counted(trusted, "trusted benign flow"),
            percent(rate),
            needed,
        )


def _remedies(more: str, trusted: int, is_classifier: bool) -> str:
    ways = [more]
    if (lowest := lowest_rate_for(trusted)) <= _HIGHEST_USEFUL_RATE:
        digits = 1 - math.floor(math.log10(lowest))
        ways.append(f"ask for --false-alarms {math.ceil(lowest * 10**digits) / 10**digits:g}")
    if is_classifier:
        ways.append("leave out --false-alarms")
    return ", or ".join(ways) + "."
