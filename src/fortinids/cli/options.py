"""The options that several commands share."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter, Token

from fortinids import InputError

if TYPE_CHECKING:
    from fortinids.model.fitted import Fitted

_READING = Group("Reading flows", sort_key=1)
_OWN_MODEL = Group("A model of your own", sort_key=2)

Files = Annotated[list[str], Parameter(help="Flow files, folders or globs, all of one format.")]
ModelFile = Annotated[
    Path,
    Parameter(
        help="A model from `train` or `audit`, or your own: an .onnx file, or one that XGBoost, "
        "LightGBM or CatBoost has saved."
    ),
]
Columns = Annotated[
    str | None,
    Parameter(help="The inputs of an ONNX model: names between commas, or a file of names."),
]
Trusted = Annotated[list[str] | None, Parameter(help="A file of flows that a person has verified.")]
AttackerFile = Annotated[
    Path | None,
    Parameter(help="A TOML file with the attacker's limits, or the columns they can change."),
]
Budget = Annotated[
    list[str] | None,
    Parameter(
        metavar="KEY=VALUE",
        help="A limit of the attacker: padding, packets, packet_size, seconds, stretch, pieces, "
        "headers, active_timeout, idle_timeout, or some moves alone, as in only=options,flags.",
    ),
]
Unlabelled = Annotated[
    bool, Parameter(help="Take all flows for normal traffic, whatever their labels.")
]
Folder = Annotated[Path, Parameter(alias="-o", help="The folder for the report and results.")]
Json = Annotated[bool, Parameter(name="--json", help="Print the result as one JSON object.")]
Seed = Annotated[int, Parameter(help="The same seed gives the same result.")]
Seeds = Annotated[int | None, Parameter(help="How many seeds to run, counting up from --seed.")]
Cluster = Annotated[
    str | None, Parameter(help="Run the trials on the Dask scheduler at this address.")
]
Workers = Annotated[int | None, Parameter(help="How many processes. Default: one for each core.")]


@Parameter(name="*", group=_READING)
@dataclass(frozen=True, kw_only=True)
class Labels:
    label: str | None = None
    """The column of labels, if it has no usual name."""
    benign: Annotated[list[str], Parameter(show_default=False)] = field(default_factory=list)
    """A label that means benign, if not the usual one. Repeat for several."""


def _roles(_: type, tokens: Sequence[Token]) -> list[tuple[str, str]]:
    pairs = [token.value.partition("=") for token in tokens]
    for text in (role for role, equals, _ in pairs if not equals):
        raise InputError(f"{text!r} names no column. Write ROLE=COLUMN.")
    return [(role.strip().replace("-", "_"), column) for role, _, column in pairs]


_Roles = Annotated[
    list[Any],
    Parameter(name="--role", metavar="ROLE=COLUMN", converter=_roles, show_default=False),
]


@Parameter(name="*", group=_READING)
@dataclass(frozen=True, kw_only=True)
class Reading(Labels):
    ignore: Annotated[list[str], Parameter(show_default=False)] = field(default_factory=list)
    """A column that must not become a feature. Repeat for several."""
    keep: Annotated[list[str], Parameter(show_default=False)] = field(default_factory=list)
    """A column that is left out by default, and should be a feature. Repeat for several."""
    roles: _Roles = field(default_factory=list)
    """The column that holds the time, source, destination or another role, if it is not found."""
    max_rows: int | None = None
    """Past this many rows, a sample is used."""


@Parameter(name="*", group=_OWN_MODEL)
@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    columns: str | None = None
    """Its inputs in order, if it does not name them: names between commas, or a file of names."""
    model_output: (
        Literal["probability", "logit", "margin", "score", "normality", "label"] | None
    ) = None
    """What it returns, if it does not say. A score rises with suspicion, and a normality falls."""
    output_name: str | None = None
    """The output to read, of an ONNX model that has several."""
    benign_class: Annotated[list[str], Parameter(show_default=False)] = field(default_factory=list)
    """The name or number of its class that means benign. Repeat for several."""
    threshold: float | None = None
    """Alert above this probability or score, or below this normality."""

    def applied(self, model: Path, *outputs: str | Path | None) -> "Fitted":
        """The model with these options. No output of the command may be the file of columns."""
        from fortinids.flows.overwriting import check_outputs
        from fortinids.model.fitted import Fitted

        check_outputs(filter(None, outputs), self.columns)
        return Fitted(
            model,
            columns=column_names(self.columns),
            output=self.model_output,
            output_name=self.output_name,
            benign_class=self.benign_class or None,
            threshold=self.threshold,
        )


USUAL_LABELS, USUAL_READING, USUAL_MODEL = Labels(), Reading(), ModelOptions()


def column_names(given: str | None) -> list[str]:
    is_file = given and "," not in given and Path(given).is_file()
    text = Path(str(given)).read_text("utf-8-sig", errors="replace") if is_file else given or ""
    return [name.strip() for name in re.split("[,\n]", text) if name.strip()]


def key_values(option: str, settings: list[str] | None) -> dict[str, Any]:
    """Options convert their own values from text. Only lists and null need more."""
    found: dict[str, Any] = {}
    for setting in settings or ():
        key, equals, value = (part.strip() for part in setting.partition("="))
        if not equals:
            raise InputError(f"{option} {setting} has no value. Write it as KEY=VALUE.")
        if value.startswith("[") or "," in value:
            found[key] = [item.strip(" \"'") for item in value.strip("[]").split(",") if item]
        else:
            found[key] = None if value.casefold() in {"none", "null"} else value
    return found
