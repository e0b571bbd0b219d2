"""Conditions that turn a command into a gate."""

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from fortinids.errors import InputError, choices

_COMPARISONS = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
}
_FORM = re.compile(r"\s*([\w-]+)\s*([<>]=?|==?)\s*((?:\d+\.?\d*|\.\d+)(?:e-?\d+)?)\s*(%?)\s*")


@dataclass(frozen=True)
class Requirement:
    """A condition on one measure, such as recall>=0.95."""

    measure: str
    comparison: str
    limit: float

    @classmethod
    def parse(cls, text: str, rates: Sequence[str], counts: Sequence[str] = ()) -> Self:
        """Read a condition on one of the `rates`, which are fractions, or of the `counts`."""
        if not (found := _FORM.fullmatch(text.casefold())):
            raise InputError(
                f"Cannot read the requirement {text!r}. Write it as 'recall>=0.95', "
                "in quotes, so that the shell does not take > for a redirection."
            )
        name, comparison, number, percent_sign = found.groups()
        measure, known = name.replace("-", "_"), [*counts, *rates]
        if measure not in known:
            raise InputError(f"There is no measure {measure!r}. {choices(measure, known)}")
        if percent_sign and measure in counts:
            raise InputError(f"In {text!r}, {measure} is a count. Leave out the percent sign.")
        limit = float(number) / (100 if percent_sign else 1)
        if limit > 1 and measure in rates:
            raise InputError(
                f"The requirement {text!r} has a limit above 100%. Write a fraction, such as 0.95, "
                "or a percentage, such as 95%."
            )
        return cls(measure, comparison.replace("==", "="), limit)

    def check(self, measured: Mapping[str, Any]) -> dict[str, Any]:
        """The `requirement`, its `value` and whether it `passed`. An unmeasured value fails."""
        value = measured[self.measure]
        return {
            "requirement": f"{self.measure}{self.comparison}{self.limit:g}",
            "value": value,
            "passed": value is not None and _COMPARISONS[self.comparison](value, self.limit),
        }
