"""Named, interchangeable parts: detectors, poisons, evasions and defences."""

import dataclasses
import functools
import hashlib
import sys
import traceback
from collections.abc import Collection, Hashable, Iterator, Mapping
from importlib import import_module
from importlib.metadata import entry_points
from inspect import get_annotations
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, Generic, TypeVar, get_origin

import cloudpickle
from pydantic import TypeAdapter, ValidationError

from fortinids.errors import InputError, choices, explain, listing
from fortinids.internal.faults import cause_of
from fortinids.internal.settings import Settings

PartT = TypeVar("PartT")
USER_MODULE_PREFIX = "_fortinids_user_"
_MAIN = "__main__"
_DECORATE = (
    "Put @dataclass(kw_only=True) above the class, with frozen=True unless it is a detector."
)


class Choice(Settings):
    """A part's name, and those of its options that differ from the defaults."""

    name: str
    options: tuple[tuple[str, Any], ...] = ()

    def __str__(self) -> str:
        options = ", ".join(f"{key}={value}" for key, value in self.options)
        name = self.name.rpartition(":")[2]
        return f"{name}({options})" if options else name

    def __reduce__(self) -> tuple[Any, ...]:
        """A class of a notebook or a script travels with it, since no worker could import that."""
        own = resolve(self.name) if self.name.startswith(f"{_MAIN}:") else None
        return _received, (self.name, self.options, own)


def _received(name: str, options: tuple[tuple[str, Any], ...], own: Any) -> Choice:
    if own:
        setattr(sys.modules[_MAIN], name.partition(":")[2], own)
        for field in dataclasses.fields(own):  # Pickling makes a copy of the marker MISSING.
            for slot in "default", "default_factory":
                if isinstance(getattr(field, slot), type(dataclasses.MISSING)):
                    setattr(field, slot, dataclasses.MISSING)
    return Choice(name=name, options=options)


class Registry(Collection[str], Generic[PartT]):
    """A table of names for one kind of part.

    A part is a dataclass whose fields are its options. It is imported when first asked for,
    because the libraries behind some parts take seconds to load.
    """

    def __init__(self, kind: str, paths: Mapping[str, str]) -> None:
        self.kind = kind
        self._own = paths

    @functools.cached_property
    def _paths(self) -> dict[str, str]:
        """Ours, and those that other packages declare as entry points."""
        declared = entry_points(group=f"fortinids.{self.kind}s")
        return {**self._own, **{e.name: e.value for e in declared if e.name not in self._own}}

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)

    def __contains__(self, name: object) -> bool:
        return name in self._paths

    def find(self, name: str) -> type[PartT]:
        """By its name, or as "module:Class" or "file.py:Class"."""
        return resolve(name) if ":" in name else self.installed(name)

    def _check_complete(self, part: type, name: str) -> None:
        """Refuse a user's class that is another kind of part, or lacks what its base asks for."""
        ours = [base for base in part.__mro__ if base.__module__.startswith("fortinids.")]
        if self.kind not in (base.__name__.lower() for base in ours):
            raise InputError(
                f"{name} is no {self.kind}. Derive it from a base class of {self.kind}s, which "
                "fortinids.extend has."
            )
        origins: dict[str, object] = {
            key: get_origin(hint) for base in ours for key, hint in get_annotations(base).items()
        }
        constants = (key for key, origin in origins.items() if origin is ClassVar)
        lacking = {*getattr(part, "__abstractmethods__", ())}
        if lacking := lacking | {key for key in constants if not hasattr(part, key)}:
            raise InputError(f"{name} is not complete. Define {listing(sorted(lacking))} in it.")

    def installed(self, name: str) -> type[PartT]:
        """By its name alone, so that a file can choose a part and never name code to run."""
        if name not in self._paths:
            raise InputError(f"there is no {self.kind} {name!r}. {choices(name, self)}")
        return resolve(self._paths[name])

    def name_of(self, part: type) -> str:
        path = f"{part.__module__}:{part.__qualname__}"
        return next((name for name, known in self._paths.items() if known == path), path)

    def _path_to(self, part: type) -> str:
        if getattr(sys.modules.get(part.__module__), part.__qualname__, None) is not part:
            raise InputError(
                f"The class {part.__name__} is defined inside something else, or has been defined "
                "again. Define it at the top level, and then make the part anew."
            )
        return self.name_of(part)

    def choose(self, given: str | Mapping[str, Any] | Choice | PartT) -> Choice:
        """Check a name, a table of `name` and options, or the part itself."""
        if dataclasses.is_dataclass(given) and not isinstance(given, type):
            given = self.describe(self._path_to(type(given)), given)
        if isinstance(given, Choice):
            given = {"name": given.name, **dict(given.options)}
        options = dict(given) if isinstance(given, Mapping) else {"name": given}
        name = options.pop("name", None)
        if not isinstance(name, str):
            raise InputError(f'give the {self.kind} as a name, or as {{ name = "...", ... }}.')
        part = self.find(name)
        if name not in self._own:
            self._check_complete(part, name)
        return self.describe(name, validated(part, options, name))

    def describe(self, name: str, part: Any) -> Choice:
        values = ((field, getattr(part, field.name)) for field in dataclasses.fields(part))
        changed = ((field.name, value) for field, value in values if value != field.default)
        return Choice(name=name, options=tuple((k, _frozen(v, k, name)) for k, v in changed))

    def build(self, choice: Choice) -> PartT:
        return validated(self.find(choice.name), dict(choice.options), choice.name)


def _frozen(value: Any, option: str, part: str) -> Any:
    """A trial must be hashable. A list becomes a tuple, and validation turns it back."""
    if isinstance(value, list | tuple):
        return tuple(_frozen(item, option, part) for item in value)
    if not isinstance(value, Hashable):
        raise InputError(
            f"{part}: the option {option!r} cannot hold a {type(value).__name__}. Give it a "
            "number, a text, or a list of those."
        )
    return value


def resolve(path: str) -> type[Any]:
    """The class that "module:Class" or "file.py:Class" names."""
    source, _, name = path.rpartition(":")
    if source.endswith(".py") and not Path(source).is_file():
        raise InputError(f"Cannot load {path}: there is no such file. Give its path from here.")
    try:
        is_file = source.endswith(".py")
        module = _module_of(Path(source).resolve()) if is_file else import_module(source)
    except (Exception, SystemExit) as error:  # The user's code may raise anything.
        raise InputError(f"Cannot load {path}{_why_not_loaded(error, source)}") from error
    try:
        found = attrgetter(name)(module)
    except AttributeError:
        found = None
    if not isinstance(found, type):
        classes = [key for key, value in vars(module).items() if isinstance(value, type)]
        advice = choices(name, classes) if classes else "Write module:Class or file.py:Class."
        raise InputError(f"{path} is not a class. {advice}")
    return found


def _why_not_loaded(error: BaseException, source: str) -> str:
    if not source or (isinstance(error, ImportError) and f"{source}.".startswith(f"{error.name}.")):
        return ": no such module is installed. Install it, or name its file as file.py:Class."
    file = str(Path(source).resolve())
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
    where = f"line {lines[-1]}, " if lines else ""
    return f" ({where}{cause_of(error)}). Correct that."


def _module_of(file: Path) -> ModuleType:
    """The module that a file defines. It is run again if the file has been edited since."""
    name = f"{USER_MODULE_PREFIX}{hashlib.sha256(bytes(file)).hexdigest()[:12]}"
    source = file.read_bytes()
    if getattr(sys.modules.get(name), "__source__", None) != source:
        sys.modules[name] = module = ModuleType(name)
        module.__file__ = str(file)
        if str(file.parent) not in sys.path:  # Like a script, it may import the files beside it.
            sys.path.append(str(file.parent))
        # Not through a loader, whose cached bytecode misses two edits within a second.
        exec(compile(source, file, "exec"), vars(module))
        vars(module)["__source__"] = source
        cloudpickle.register_pickle_by_value(module)  # No worker could import it by its name.
    return sys.modules[name]


def source_digest(part: type) -> str:
    """Changes when the file that defines a class does, or that of one of its bases."""
    if part.__module__ == _MAIN:  # It may have no file, and is then known by its code.
        return hashlib.sha256(cloudpickle.dumps(part)).hexdigest()
    files = (getattr(sys.modules.get(base.__module__), "__file__", "") for base in part.__mro__)
    sources = (Path(file).read_bytes() for file in files if file and Path(file).is_file())
    return hashlib.sha256(b"".join(sources)).hexdigest()


def validated(part: type[PartT], options: Mapping[str, Any], name: str) -> PartT:
    """Build a part, with each option checked against the type of its field."""
    if not dataclasses.is_dataclass(part):
        raise InputError(f"{name} is not a part. Derive it from a class of fortinids.extend.")
    known = [field.name for field in dataclasses.fields(part)]
    for key in options:
        if key not in known:
            is_undecorated = key in get_annotations(part) and "__dataclass_fields__" not in vars(
                part
            )
            advice = _DECORATE if is_undecorated else choices(key, known)
            raise InputError(f"{name} has no option {key!r}. {advice}")
    try:
        built: PartT = _adapter(part).validate_python(options)
    except ValidationError as error:
        raise InputError(f"{name}: {explain(error)}") from None
    return built


@functools.cache
def _adapter(part: type) -> TypeAdapter[Any]:
    return TypeAdapter(part)
