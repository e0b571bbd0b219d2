"""What a model that leaves the study needs besides its detector."""

from dataclasses import replace

import polars as pl

from fortinids.model import Model
from fortinids.model.families import Families
from fortinids.model.profile import Profile
from fortinids.rows import Rows
from fortinids.workshop import Workshop


def finish(model: Model, rows: Rows, family: pl.Series, workshop: Workshop) -> Model:
    """Add the profile and the families, from the `rows` that the defences kept."""
    attacks = rows[rows.y]
    return replace(
        model,
        profile=Profile.learn(rows.x, rows.y, workshop.rng("profile")),
        families=Families.learn(attacks.x, family.gather(attacks.origin), workshop.rng("families")),
    )
