"""Named, interchangeable parts: detectors, poisons, evasions and defences."""

import dataclasses
import functools
import pkgutil
from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, model_validator

from fortinids.errors import InputError, choices, explain

Count = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Size = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Rate = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]

PartT = TypeVar("PartT")


class Settings(BaseModel):
    """Frozen, hashable settings that refuse a key they do not know."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(f"there is no key {key!r}. {choices(str(key), cls.model_fields)}")
        return given


class Choice(Settings):
    """A part's name, and those of its options that differ from the defaults."""

    name: str
    options: tuple[tuple[str, Any], ...] = ()

    def __str__(self) -> str:
        options = ", ".join(f"{key}={value}" for key, value in self.options)
        return f"{self.name}({options})" if options else self.name


class Registry(Collection[str], Generic[PartT]):
    """A table of names for one kind of part.

    A part is a dataclass whose fields are its options. It is imported when first asked for,
    because the libraries behind some parts take seconds to load.
    """

    def __init__(self, kind: str, paths: Mapping[str, str]) -> None:
        self.kind = kind
        self._paths = paths

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)

    def __contains__(self, name: object) -> bool:
        return name in self._paths

    def find(self, name: str) -> type[PartT]:
        if name not in self._paths:
            raise InputError(f"there is no {self.kind} {name!r}. {choices(name, self)}")
        part: type[PartT] = pkgutil.resolve_name(self._paths[name])
        return part

    def name_of(self, part: type) -> str:
        path = f"{part.__module__}:{part.__qualname__}"
        return next(name for name, known in self._paths.items() if known == path)

    def choose(self, given: str | Mapping[str, Any] | Choice) -> Choice:
        """Check a name, or a table of `name` and options, as a spec or a command gives it."""
        if isinstance(given, Choice):
            given = {"name": given.name, **dict(given.options)}
        options = dict(given) if isinstance(given, Mapping) else {"name": given}
        name = options.pop("name", None)
        if not isinstance(name, str):
            raise InputError(f'give the {self.kind} as a name, or as {{ name = "...", ... }}.')
        return self.describe(name, validated(self.find(name), options, name))

    def describe(self, name: str, part: Any) -> Choice:
        values = ((field, getattr(part, field.name)) for field in dataclasses.fields(part))
        changed = tuple((field.name, value) for field, value in values if value != field.default)
        return Choice(name=name, options=changed)

    def build(self, choice: Choice) -> PartT:
        return validated(self.find(choice.name), dict(choice.options), choice.name)


def validated(part: type[PartT], options: Mapping[str, Any], name: str) -> PartT:
    """Build a part, with each option checked against the type of its field."""
    known = [field.name for field in dataclasses.fields(part)]  # type: ignore[arg-type]
    for key in options:
        if key not in known:
            raise InputError(f"{name} has no option {key!r}. {choices(key, known)}")
    try:
        built: PartT = _adapter(part).validate_python(options)  # type: ignore[arg-type]
    except ValidationError as error:
        raise InputError(f"{name}: {explain(error)}") from None
    return built


@functools.cache
def _adapter(part: type) -> TypeAdapter[Any]:
    return TypeAdapter(part)
