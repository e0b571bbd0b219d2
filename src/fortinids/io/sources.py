"""Finding the files that the user named."""

import glob
import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, Protocol

import numpy as np
import polars as pl

from fortinids.errors import InputError, listing


class PandasFrame(Protocol):
    @property
    def iloc(self) -> Any: ...


@dataclass(frozen=True)
class Stream:
    """The text of one live log, in chunks of whole lines, from its header on.

    The flows of a chunk are handed on before the next chunk is asked for.
    """

    name: str
    chunks: Iterator[bytes]


Frame = pl.DataFrame | pl.LazyFrame | PandasFrame | np.ndarray
Source = str | os.PathLike[str] | Frame | dict[str, Any] | Stream
Sources = Source | Sequence[Source]
"""Files, folders, globs, data frames or arrays: one, or several. "-" is standard input, and a
dictionary is one flow."""

STANDARD_INPUT = "-"
_SUFFIXES = {
    ".csv", ".tsv", ".txt", ".data", ".parquet", ".pq", ".log", ".labeled", ".json", ".jsonl",
    ".ndjson", ".binetflow", ".pcap", ".pcapng", ".arff", ".xlsx", ".gz", ".bz2", ".xz", ".zst",
    ".zip",
}  # fmt: skip
_ROTATED = re.compile(r"(?<=log|son)[.-][\d-]+$")  # As logrotate names them.
# Zeek and Suricata write many other logs beside the one of flows.
_LOG_OF_FLOWS = re.compile(r"(json_streaming_)?conn((\.|[_-]\d).*)?\.log|eve.*\.json")

log = logging.getLogger(__name__)


def expand(sources: Sources, *, quiet: bool = False) -> list[Any]:
    """Each source once, with folders and globs replaced by their files."""
    found: dict[object, Any] = {}
    for source in sources if isinstance(sources, list | tuple) else [sources]:
        if isinstance(source, str) and source == STANDARD_INPUT:
            found[source] = STANDARD_INPUT
        elif isinstance(source, str | os.PathLike):
            found |= {path.resolve(): path for path in _files(Path(source).expanduser(), quiet)}
        elif isinstance(source, Stream | dict) or is_in_memory(source):
            found[object()] = source
        else:
            raise InputError(
                f"Cannot read flows from a {type(source).__name__}. "
                "Give a path, a polars or pandas frame, a NumPy array, a dictionary, or a list "
                "of them."
            )
    if not found:
        raise InputError("No flow files were given. Name one or more files, folders or globs.")
    return list(found.values())


def is_in_memory(source: object) -> bool:
    """Whether it is a data frame or an array."""
    return isinstance(source, pl.DataFrame | pl.LazyFrame | np.ndarray) or hasattr(source, "iloc")


def paths_in(sources: Sources) -> list[Path]:
    """The files among the sources."""
    return [source for source in expand(sources, quiet=True) if isinstance(source, Path)]


def is_piped(sources: Sources) -> bool:
    """Whether any of the sources can be read only once."""
    return any(
        source is STANDARD_INPUT
        or isinstance(source, Stream)
        or (isinstance(source, Path) and not source.is_file())
        for source in expand(sources, quiet=True)
    )


def flow_files_among(container: str, names: Iterable[PurePath], quiet: bool) -> list[PurePath]:
    """Those files of a folder or an archive whose names promise flows."""
    visible = [n for n in names if not any(part.startswith((".", "__", "~$")) for part in n.parts)]
    tables = [n for n in visible if PurePath(_ROTATED.sub("", n.name)).suffix.lower() in _SUFFIXES]
    tables = [name for name in tables if _LOG_OF_FLOWS.match(name.name)] or tables
    if not tables:
        raise InputError(f"{container} holds no tables or logs. Name the files themselves.")
    if not quiet and (others := sorted(set(visible) - set(tables))):
        log.warning(
            "%s: passed over %s, not named as flow files.", container, listing(others, most=3)
        )
    return tables


def _files(path: Path, quiet: bool) -> list[Path]:
    if path.is_dir():
        inside = [file.relative_to(path) for file in sorted(path.rglob("*")) if file.is_file()]
        return [path / name for name in flow_files_among(str(path), inside, quiet)]
    if path.exists():
        return [path]
    if matches := sorted(glob.glob(str(path), recursive=True)):  # noqa: PTH207
        return [
            file for match in map(Path, matches) if match.exists() for file in _files(match, quiet)
        ]
    raise InputError(f"{path}: there is no such file or folder. Check the path.")
