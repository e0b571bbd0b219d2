"""The registry of detectors, which also takes a user's own estimator, or its import path."""

from collections.abc import Mapping
from typing import Any

from fortinids.detectors.adapters import adapt
from fortinids.detectors.base import Detector
from fortinids.errors import InputError
from fortinids.internal.faults import cause_of
from fortinids.internal.registry import Choice, Registry, resolve


class DetectorRegistry(Registry[Detector]):
    def choose(self, given: Any) -> Choice:
        if isinstance(given, str | Mapping):
            options = dict(given) if isinstance(given, Mapping) else {"name": given}
            name = options.pop("name", None)
            if (
                isinstance(name, str)
                and ":" in name
                and not issubclass(kind := resolve(name), Detector)
            ):
                try:
                    given = kind(**options)
                except Exception as error:  # The user's code may raise anything.
                    raise InputError(
                        f"{name} cannot be made ({cause_of(error)}). Check its options."
                    ) from error
        is_ours = isinstance(given, str | Mapping | Choice | Detector)
        return super().choose(given if is_ours else adapt(given))
