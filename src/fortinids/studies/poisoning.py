"""Poisoning a split, and recording which of its flows were tampered with."""

from dataclasses import dataclass, replace

import numpy as np

from fortinids.attacks.poisoning import POISONS, AttackerView, Contamination, Infection, Tampering
from fortinids.detectors import DEFAULT_CLASSIFIER
from fortinids.detectors.context import Context
from fortinids.errors import InputError
from fortinids.flows import Flows
from fortinids.internal.arrays import Mask
from fortinids.internal.registry import Choice
from fortinids.training import Protocol, Split, defender_of
from fortinids.training.splitting import relabelled


@dataclass(frozen=True)
class Poisoned:
    """A split whose training flows an attacker has had access to. No other part is changed."""

    split: Split
    tampered: Mask
    """Which training flows are poison: for the oracle and the report, and never for a defence."""
    left_out: int = 0
    """Benign flows that were left out, so that too few attacks could reach a rate."""
    triggered: Flows | None = None
    """If the poison plants a backdoor, the test attacks with its trigger."""

    @property
    def nbytes(self) -> int:
        return self.split.nbytes


def poison(split: Split, choice: Choice | None, protocol: Protocol, context: Context) -> Poisoned:
    """Apply a poison, or none. Under an unlabelled protocol, all training flows become benign."""
    attack = POISONS.build(choice) if choice else None
    if isinstance(attack, Tampering):
        return _tamper(split, attack, protocol, context)
    if not protocol.unlabelled:
        return Poisoned(split, np.zeros(len(split.training), bool))
    contamination = attack if isinstance(attack, Contamination) else Contamination(rate=0)
    rng = context.rng("contamination")
    if isinstance(contamination, Infection):
        mixed = contamination.infected(split.training, rng)
    else:
        mixed = split.training[contamination.mix(split.training, rng)]
    left_out = int((~split.training.is_attack).sum() - (~mixed.is_attack).sum())
    normal = relabelled(mixed, np.zeros(len(mixed), bool))
    return Poisoned(replace(split, training=normal), mixed.is_attack, left_out)


def _tamper(split: Split, attack: Tampering, protocol: Protocol, context: Context) -> Poisoned:
    """The attack works on encoded rows. We see for ourselves what it changed, and decode that."""
    clean = defender_of(split, protocol.recipe(Choice(name=DEFAULT_CLASSIFIER)), context)
    before, encoder, count = clean.rows[~clean.rows.trusted], clean.encoder, len(split.training)
    is_number = np.isin(encoder.sources, [*encoder.numbers])
    view = AttackerView(
        before,
        split.training.family,
        is_number,
        clean.constraints.std > 0,
        context,
        tuple(encoder.names),
        clean.constraints if protocol.perturbations == "constrained" else None,
    )
    after = attack.tamper(replace(view, rows=before[np.arange(count)]), context.rng(attack))
    x, y = np.asarray(after.x, np.float32), np.asarray(after.y, bool)
    if len(x) < count:
        raise InputError(f"{type(attack).__name__} removed rows. A poison may change or add them.")
    tampered = np.ones(len(x), bool)
    tampered[:count] = (y[:count] != before.y) | (x[:count] != before.x).any(axis=1)

    # An added row takes from a training flow what the encoding leaves out, such as its hosts.
    flows = relabelled(split.training[np.arange(len(x)) % count], y)
    training = replace(flows, features=encoder.decode(x, flows.features))
    triggered = None
    if trigger := attack.trigger(view):
        attacks = split.test[np.flatnonzero(split.test.is_attack)]
        stamped = trigger.stamped(encoder.transform(attacks.features))
        triggered = replace(attacks, features=encoder.decode(stamped, attacks.features))
    return Poisoned(replace(split, training=training), tampered, triggered=triggered)
