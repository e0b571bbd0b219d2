"""Infected hosts, whose traffic enters the log that the next model is trained on."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
import polars as pl
from pydantic import Field

from fortinids.attacks.poisoning.contaminate import Contamination
from fortinids.errors import InputError
from fortinids.flows import Flows
from fortinids.internal.settings import Count
from fortinids.internal.text import counted


@dataclass(frozen=True, kw_only=True)
class Infection(Contamination):
    """Some `hosts` send attacks, as the share `rate` of the training flows.

    A host can send as much as it likes, so attack flows are repeated if there are too few.
    """

    rate: Annotated[float, Field(ge=0, le=0.5)] = 0.03
    hosts: Count = 1

    @property
    def title(self) -> str:
        hosts = counted(self.hosts, "infected host")
        return f"{100 * self.rate:g}% of the normal traffic sent by {hosts}"

    @property
    def earlier_rates(self) -> list[float]:
        """The rate at each retraining before the one that is measured."""
        return []

    def resolved(self, flows: Flows) -> Self:
        if not flows.connections["source"].count():
            raise InputError(
                f"{flows.account.source} has no source addresses, so no host can be infected. "
                "Use the poison 'contaminate'."
            )
        return super().resolved(flows)

    def infected(self, flows: Flows, rng: np.random.Generator) -> Flows:
        """The benign `flows`, and then attacks from the infected hosts, spread over their time."""
        benign, mixed = flows[np.flatnonzero(~flows.is_attack)], self.mix(flows, rng)
        pool = mixed[flows.is_attack[mixed]]
        count = round(len(benign) * self.rate / (1 - self.rate)) if len(pool) else 0
        attacks = flows[np.resize(rng.permutation(pool), count)]
        connections = attacks.connections.with_columns(
            time=benign.connections["time"].gather(rng.integers(len(benign), size=count)),
            source=pl.format("infected host {}", pl.int_range(pl.len()) % self.hosts),
            destination=pl.col("destination").fill_null("the attacker's server"),
        )
        return Flows.concat([benign, replace(attacks, connections=connections)])


@dataclass(frozen=True, kw_only=True)
class SeveralHosts(Infection):
    """An infection that has spread, so that each host can vouch for the others."""

    hosts: Count = 10


@dataclass(frozen=True, kw_only=True)
class SlowDrift(Infection):
    """An infection that grows from the share `start` to `rate`, by one factor at each retraining.

    The attacker hopes that each model will learn enough to let the next week's flows through.
    """

    start: Annotated[float, Field(gt=0, le=0.5)] = 0.0001
    retrainings: Annotated[int, Field(ge=2, le=100)] = 8

    @property
    def title(self) -> str:
        return f"{super().title}, grown over {self.retrainings} retrainings"

    @property
    def earlier_rates(self) -> list[float]:
        last = max(self.rate, self.start)
        return list(map(float, np.geomspace(self.start, last, self.retrainings)[:-1]))
