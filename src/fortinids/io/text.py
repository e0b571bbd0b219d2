"""From the bytes of a text file to UTF-8, in blocks of whole lines."""

import codecs
import io
import itertools
import re
from collections.abc import Iterator

import polars as pl
from charset_normalizer import from_bytes

from fortinids.errors import InputError
from fortinids.io.records import File

MAX_LINE = 1_000_000
HEAD_BYTES = 2**16
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_A_RECORD = re.compile(rb'(?m)^(?!#).*([,;\t|:][ "]*|\d )\d[\d.]*[ "]*([,;\t|} ].*)?\r?\n')
_HOLE = re.compile("\0{16,}")  # What a crash, or a truncation under a writer, leaves in a log.


def peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Enough of the start to tell the format, and all the chunks. A pipe may be slow to give it."""
    start = b""
    for chunk in chunks:
        start += chunk
        if len(start) >= HEAD_BYTES or _A_RECORD.search(start):
            break
    return start[:HEAD_BYTES], itertools.chain([start], chunks)


def as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Text in any of the usual encodings, with line feeds, and without marks and NULs."""
    head, chunks = peek(chunks)
    end = head.rfind(b"\n") if b"\n" in head else len(head)
    whole_characters = head[: end + end % 2]
    match = from_bytes(whole_characters, cp_isolation=_ENCODINGS, threshold=10).best()
    encoding = match.encoding if match else "utf_8"
    translate = b"\n" not in head  # Otherwise a lone carriage return is part of a cell.
    decoder = io.IncrementalNewlineDecoder(
        codecs.getincrementaldecoder(encoding)(errors="replace"), translate
    )
    keeps_ascii = encoding != "utf_16" and not translate
    for chunk, is_last in itertools.chain(zip(chunks, itertools.repeat(False)), [(b"", True)]):
        is_plain = keeps_ascii and chunk.isascii() and b"\0" not in chunk
        if is_plain and not chunk.endswith(b"\r") and decoder.getstate() == (b"", 0):
            yield chunk.replace(b"\r\n", b"\n") if b"\r" in chunk else chunk
            continue
        text = decoder.decode(chunk, is_last)
        if "\0" in text:
            text = _HOLE.sub("\n", text).replace("\0", "")
        yield (text.replace("\r\n", "\n") if "\r" in text else text).replace("\ufeff", "").encode()


def whole_lines(file: File, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Each block ends in a line feed, and comes as soon as its last line is complete."""
    held = b""
    for chunk in chunks:
        text = _without_long_lines(file, held + chunk)
        end = text.rfind(b"\n") + 1
        held = text[end:]
        if end:
            yield text[:end]
    if held:
        yield held + b"\n"


def lines_of(block: bytes) -> pl.Series:
    skipped = lines_to_prepend(block)
    return pl.read_lines(b"\n" * skipped + block).to_series().slice(skipped)


def lines_to_prepend(block: bytes) -> int:
    """polars takes text that opens with x^ for a zlib stream, unless it has a line to skip."""
    return int(block.startswith(b"x"))


def joined(lines: pl.Series) -> bytes:
    return bytes(lines.str.join("\n").cast(pl.Binary).item()) + b"\n" * (len(lines) > 0)


def _without_long_lines(file: File, text: bytes) -> bytes:
    start = 0
    while len(text) - start > MAX_LINE:
        if (last := text.rfind(b"\n", start, start + MAX_LINE + 1)) >= 0:
            start = last + 1
        elif file.is_live:
            file.skipped[f"a line of over {MAX_LINE:,} bytes"] += 1
            text = text[:start] + text[start:].partition(b"\n")[2]
        else:
            raise InputError(
                f"{file.name} has a line of over {MAX_LINE:,} bytes. Give one flow per line."
            )
    return text
