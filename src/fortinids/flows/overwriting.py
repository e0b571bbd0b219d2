"""The check that every verb makes before it works: its output overwrites none of its inputs."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import polars as pl

from fortinids.errors import InputError
from fortinids.flows import paths_in
from fortinids.io.outputs import STANDARD_OUTPUT, PathLike, check_writable

FileId = tuple[int, int]
"""A file's device and inode, which are the same under each of its names and links."""


def check_output(output: PathLike, *inputs: object) -> None:
    """Refuse an output that cannot be written, is read-only, or is one of the inputs.

    Args:
        output: A file, or "-" for standard output.
        inputs: Each argument that may name files, as the user gave it: paths, folders, globs, "-",
            lazy frames, something with a path as its `file`, or lists of them. Anything else, such
            as None or a model in memory, is passed over.
    """
    check_outputs([output], *inputs)


def check_outputs(outputs: Iterable[PathLike], *inputs: object) -> None:
    """`check_output` for several outputs."""
    read = {found for file in _files_read(inputs) if (found := _file_id(file))}
    for output in outputs:
        is_piped = output == STANDARD_OUTPUT
        if _file_id(sys.stdout if is_piped else check_writable(output)) in read:
            raise InputError(
                f"{'Standard output' if is_piped else output} is also an input, and would be "
                "lost. Choose another output."
            )


def check_apart(files: Mapping[str, PathLike | None], state: PathLike | None = None) -> None:
    """Refuse files that are one and the same, or that a follower keeps in `state`.

    Args:
        files: Each file by what a message calls it, such as "the output". None of them need exist.
        state: The follower's folder.
    """
    taken: dict[Path, str] = {Path(os.path.realpath(state)): "--state"} if state else {}
    for name, file in files.items():
        if file is None:
            continue
        path = Path(os.path.realpath(file))
        if path in taken:
            raise InputError(f"{file} is also {taken[path]}. Give {name} a file of its own.")
        if taken.get(path.parent) == "--state" and path.suffix in (".checkpoint", ".lock"):
            raise InputError(f"{file} is a name that --state needs. Give {name} another.")
        taken[path] = name


def _files_read(inputs: Iterable[object]) -> Iterator[Path | int | IO[Any]]:
    for given in inputs:
        if isinstance(given, list | tuple):
            yield from _files_read(given)
        elif isinstance(given, pl.LazyFrame):
            yield from _files_scanned(given)
        elif isinstance(given, str) and given == "-":
            yield sys.stdin
        elif isinstance(given, str | os.PathLike):
            with suppress(InputError, OSError):  # Whoever reads it will say what is wrong.
                yield from paths_in(given)
        elif isinstance(file := getattr(given, "file", None), str | os.PathLike):
            yield from _files_read([file])


def _files_scanned(frame: pl.LazyFrame) -> Iterator[Path | int]:
    """The files in a lazy frame's plan. `explain` would name only the first of each scan."""
    with suppress(pl.exceptions.PolarsError, OSError):
        plan = frame._ldf.visit()
        nodes = [plan.get_node()]
        while nodes:
            plan.set_node(nodes.pop())
            nodes += plan.get_inputs()
            try:
                paths = getattr(plan.view_current_node(), "paths", ())
                yield from (Path(path.removeprefix("file://")) for path in paths)
            except NotImplementedError:  # It may scan an open file, and does not tell which.
                yield from (int(descriptor.name) for descriptor in Path("/dev/fd").glob("*"))


def _file_id(file: Path | int | IO[Any]) -> FileId | None:
    """None for what cannot be overwritten, such as a pipe or a file that does not exist."""
    try:
        found = os.stat(file if isinstance(file, Path | int) else file.fileno())  # noqa: PTH116
    except (OSError, ValueError, AttributeError):
        return None
    return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None
