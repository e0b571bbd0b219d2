"""The code that a trial of a user's own parts ran, so that a change to any of it reruns the trial.

Only running a part shows what it imports. So a worker lists its modules after the trial, and the
list is stored with the outcome.
"""

import functools
import hashlib
import importlib
import sys
import sysconfig
import time
from collections.abc import Iterator
from importlib import metadata
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Literal, NamedTuple

from fortinids.internal.registry import USER_MODULE_PREFIX
from fortinids.studies.trial import Trial

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
_OURS = Path(__file__).absolute().parents[1]
_INSTALLED = {"site-packages", "dist-packages"}
_NEVER_MATCHES = "changed while it ran"


class Dependency(NamedTuple):
    """An installed package or a module's file, with a digest of its content."""

    kind: Literal["package", "file"]
    name: str
    path: str
    digest: str


class Recorder:
    """Lists dependencies in a worker. Make it before any of the user's code is imported."""

    def __init__(self) -> None:
        self._since = time.time()
        self._digests = Digests()

    def after(self, trial: Trial) -> list[Dependency]:
        """All that the worker has imported, beside FortiNIDS. Nothing, if all parts are ours."""
        if not has_foreign_code(trial):
            return []
        own = {base.__module__ for part in trial.parts() for base in part.__mro__}
        found = set()
        for name, path in _modules():
            if package := _installed_package(path):
                found.add(Dependency("package", package, "", self._digests.package(package)))
            elif name in own or not name.startswith(USER_MODULE_PREFIX):
                # If it was edited after the study began, there is no telling which version ran.
                is_edited = _changed_since(path, self._since)
                digest = _NEVER_MATCHES if is_edited else self._digests.file(path)
                found.add(Dependency("file", name, str(path), digest))
        return sorted(found)


class Digests:
    """The digests of packages and files as they are, each worked out once."""

    def __init__(self) -> None:
        self.file = functools.cache(_file_digest)
        self.package = functools.cache(self._package_digest)
        self.is_unchanged = functools.cache(self._is_unchanged)
        self._distributions = functools.cache(metadata.packages_distributions)

    def _is_unchanged(self, dependency: Dependency) -> bool:
        kind, name, path, digest = dependency
        if kind == "package":
            return self.package(name) == digest
        # From another working folder, the same name may stand for another file.
        found = None if "." in name else PathFinder.find_spec(name)
        if found and found.origin and Path(found.origin).resolve() != Path(path).resolve():
            return False
        return self.file(Path(path)) == digest

    def _package_digest(self, package: str) -> str:
        """Its version and its files' recorded hashes, since a new build may keep the version."""
        lines = []
        for distribution in map(metadata.distribution, self._distributions().get(package, ())):
            record = (distribution.read_text("RECORD") or "").splitlines()
            lines += [distribution.version]
            lines += [line for line in record if line.startswith(package) and ".pyc," not in line]
        return hashlib.sha256("\n".join(sorted(lines)).encode()).hexdigest()[:16]


def forget_edited_modules(since: float) -> None:
    """Make a long-lived worker import the user's modules afresh, if one was edited `since`."""
    own = {
        name: path
        for name, path in _modules()
        if path.suffix == ".py" and not _INSTALLED.intersection(path.parts)
    }
    if any(_changed_since(path, since) for path in own.values()):
        for name in own:  # All of them, since each may hold objects of the edited one.
            del sys.modules[name]
    importlib.invalidate_caches()


def has_foreign_code(trial: Trial) -> bool:
    """Whether a part is not ours, or has an option that is an object, such as an estimator."""
    objects: list[object] = list(filter(None, [trial.fitted, trial.beside]))
    trial.model_dump_json(fallback=objects.append)
    return bool(objects) or any(not p.__module__.startswith("fortinids.") for p in trial.parts())


def is_users_file(file: str) -> bool:
    """Whether a file of code is neither Python's, nor ours, nor that of an installed package."""
    path = _unless_standard(file)
    return bool(path and not path.is_relative_to(_OURS) and not _INSTALLED.intersection(path.parts))


def _modules() -> Iterator[tuple[str, Path]]:
    """The imported modules that have a file, but for those of Python and of FortiNIDS."""
    for name, module in sys.modules.copy().items():
        file = getattr(module, "__dict__", {}).get("__file__")
        is_ours = name.partition(".")[0] in ("fortinids", "__main__", "__mp_main__")
        if isinstance(file, str) and not is_ours and (path := _unless_standard(file)):
            yield name, path


@functools.cache
def _unless_standard(file: str) -> Path | None:
    path = Path(file).absolute()
    is_standard = path.is_relative_to(_STANDARD_LIBRARY) and not _INSTALLED.intersection(path.parts)
    return None if is_standard or not path.is_file() else path


@functools.cache
def _installed_package(path: Path) -> str | None:
    """The top-level package that a module's file belongs to, if an installer put it there."""
    for folder, inside in zip(path.parts, path.parts[1:], strict=False):
        package = inside.partition(".")[0]
        if folder in _INSTALLED and package in _installed_packages():
            return package
    return None


@functools.cache
def _installed_packages() -> frozenset[str]:
    return frozenset(metadata.packages_distributions())


def _changed_since(path: Path, moment: float) -> bool:
    try:
        found = path.stat()
    except OSError:
        return True
    return found.st_ctime > moment or moment < found.st_mtime <= time.time()


def _file_digest(path: Path) -> str:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
    except OSError:
        return "missing"
