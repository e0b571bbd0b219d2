"""Opening each source by its content: from bytes to records."""

import itertools
import os
import re
import sys
import tempfile
import zipfile
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePath
from typing import IO, Any

import polars as pl
from xopen import xopen

from fortinids.errors import FortiNIDSError, InputError
from fortinids.internal.progress import report_share
from fortinids.io import captures
from fortinids.io.arff import arff_records, is_arff
from fortinids.io.delimited import delimited_records
from fortinids.io.frames import BLOCK_ROWS, as_frame, frame_records
from fortinids.io.json_document import document_start, one_object_per_line
from fortinids.io.json_records import is_json_lines, json_records, mapping_records
from fortinids.io.pipes import piped
from fortinids.io.records import File, HeaderFor, Records
from fortinids.io.sources import STANDARD_INPUT, Sources, Stream, expand, flow_files_among
from fortinids.io.spreadsheets import is_workbook, workbook_as_csv
from fortinids.io.text import MAX_LINE, as_utf8, peek, whole_lines
from fortinids.io.zeek_log import is_zeek_log, zeek_records

CHUNK_BYTES = 8 * 2**20
_NEARLY_ALL = 0.99  # Reading runs a block ahead of the work.
_PARQUET, _ZIP = b"PAR1", b"PK\x03\x04"
_COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
_NEED_A_FILE = (_PARQUET, _ZIP, *captures.MAGIC)
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x1a]")


def records_in(
    sources: Sources, skipped: Counter[str], header_for: HeaderFor
) -> Generator[Records, None, None]:
    """The records of every source, block by block. Lines that are no records go to `skipped`."""
    found = expand(sources)
    meter = _Meter(found)
    for are_mappings, run in itertools.groupby(found, lambda source: isinstance(source, dict)):
        if are_mappings:
            file = File("the dictionary", skipped, header_for)
            while flows := list(itertools.islice(run, BLOCK_ROWS)):
                yield mapping_records(file, flows)
        else:
            for source in run:
                yield from _from_source(File("the data frame", skipped, header_for), source, meter)
                meter.finish(source)
    report_share(1)


class _Meter:
    """Reports how many of the sources' bytes have been read, if they are all files."""

    def __init__(self, sources: list[Any]) -> None:
        are_files = all(isinstance(source, Path) and source.is_file() for source in sources)
        self._sizes = {path: path.stat().st_size for path in sources} if are_files else {}
        self._total, self._finished = sum(self._sizes.values()), 0
        report_share(0 if self._total else None)

    def reach(self, raw: IO[bytes]) -> None:
        if self._total and not raw.closed:
            report_share(min((self._finished + raw.tell()) / self._total, _NEARLY_ALL))

    def finish(self, source: Any) -> None:
        self._finished += self._sizes[source] if self._sizes else 0


def _from_source(file: File, source: Any, meter: _Meter) -> Iterator[Records]:
    if isinstance(source, Stream):
        yield from _from_text(replace(file, name=source.name, is_live=True), source.chunks)
    elif source is STANDARD_INPUT:
        file = replace(file, name="standard input")
        yield from _from_bytes(file, _blamed(file, piped(sys.stdin.fileno(), CHUNK_BYTES)))
    elif isinstance(source, Path):
        yield from _from_path(replace(file, name=str(source)), source, meter)
    else:
        yield from frame_records(file, as_frame(source))


def _from_path(file: File, path: Path, meter: _Meter | None = None) -> Iterator[Records]:
    with _blaming(file):
        # By descriptor, so that xopen goes by the content and not by the name.
        raw = os.fdopen(os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0)), "rb")
    with raw:
        if path.is_file() and raw.peek(4).startswith(_NEED_A_FILE):
            report_share(None)
            yield from _from_binary_file(file, path)
            return
        for records in _from_bytes(file, _blamed(file, _decompressed(raw))):
            yield records
            if meter:
                meter.reach(raw)


def _from_bytes(file: File, chunks: Iterator[bytes]) -> Iterator[Records]:
    head, chunks = peek(chunks)
    if not head.startswith((*_NEED_A_FILE, *_COMPRESSED)):
        yield from _from_text(file, chunks)
        return
    if file.depth > 2:
        raise InputError(f"{file.name} has archives inside archives. Unpack the outer one first.")
    with tempfile.NamedTemporaryFile() as copy:
        try:
            copy.writelines(chunks)
            copy.flush()
        except OSError as error:
            raise FortiNIDSError(
                f"Could not unpack {file.name} in {tempfile.gettempdir()}: {error.strerror}. "
                "Make room there, or name another folder in TMPDIR."
            ) from None
        yield from _from_path(replace(file, depth=file.depth + 1), Path(copy.name))


def _from_binary_file(file: File, path: Path) -> Iterator[Records]:
    with path.open("rb") as content:
        magic = content.read(4)
        if magic == _PARQUET:
            yield from frame_records(
                file, pl.scan_parquet(path, glob=False, hive_partitioning=False)
            )
        elif magic == _ZIP:
            yield from _from_zip(file, content)
        else:
            yield from _from_text(file, captures.capture_as_csv(file, path, CHUNK_BYTES))


def _from_zip(file: File, content: IO[bytes]) -> Iterator[Records]:
    with _blaming(file):
        archive = zipfile.ZipFile(content)
    if is_workbook(archive):
        text = _blamed(file, workbook_as_csv(file.name, archive, content))
        yield from delimited_records(file, whole_lines(file, text))
        return
    members = {PurePath(info.filename): info for info in archive.infolist() if not info.is_dir()}
    for name in flow_files_among(file.name, sorted(members), quiet=False):
        member = replace(file, name=f"{file.name}/{name}")
        with _blaming(member):
            stream = archive.open(members[name])
        with stream:
            yield from _from_bytes(member, _blamed(member, _decompressed(stream)))


def _from_text(file: File, chunks: Iterator[bytes]) -> Iterator[Records]:
    head, text = peek(as_utf8(chunks))
    if file.is_live and not head.strip():
        return
    if len(_CONTROL.findall(head)) > len(head) / 25 and not file.is_live:
        raise InputError(f"{file.name} is a binary file, not a table. Give a CSV, Parquet or log.")
    if not file.is_live and (start := document_start(head)) is not None:
        yield from json_records(file, whole_lines(file, one_object_per_line(file, text, start)))
    elif is_zeek_log(head):
        yield from zeek_records(file, whole_lines(file, text))
    elif is_arff(head):
        yield from arff_records(file, whole_lines(file, text))
    elif is_json_lines(head):
        yield from json_records(file, whole_lines(file, text))
    else:
        yield from delimited_records(file, whole_lines(file, text))


def _decompressed(raw: IO[bytes]) -> Iterator[bytes]:
    stream = xopen(raw, "rb", threads=0)
    while chunk := stream.read(CHUNK_BYTES):
        yield chunk + stream.readline(MAX_LINE)  # Whole lines need no further copying.


def _blamed(file: File, chunks: Iterator[bytes]) -> Iterator[bytes]:
    with _blaming(file):
        yield from chunks


@contextmanager
def _blaming(file: File) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise InputError(f"{file.name} may not be read. Check its permissions.") from None
    except (MemoryError, FortiNIDSError):
        raise
    except Exception as error:  # Each decompressor has an exception class of its own.
        raise InputError(f"{file.name} is damaged or cut short ({error}). Copy it again.") from None
