"""From the bytes of a text file to UTF-8 in blocks of whole lines."""

import codecs
import io
import itertools
import re
from collections.abc import Iterator

from charset_normalizer import from_bytes

from fortinids.errors import InputError

MAX_LINE = 1_000_000
_SAMPLE_BYTES = 2**16
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_A_RECORD = re.compile(rb'(?m)^(?!#).*[,;\t|:][ "]*\d[\d.]*[ "]*([,;\t|}].*)?\r?\n')


def whole_lines(name: str, chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Each block ends in a line feed, and comes as soon as its last line is complete."""
    held = b""
    for chunk in _in_utf8(name, chunks):
        _check_length(name, held, chunk)
        if end := _last_line_end(held, chunk):
            yield b"".join([held, memoryview(chunk)[:end]])
            held = b""
        held += chunk[end:]
    if held:
        yield held if held.endswith(b"\n") else held + b"\n"


def _in_utf8(name: str, chunks: Iterator[bytes]) -> Iterator[bytes]:
    head = b""
    for chunk in chunks:  # A live log may so far hold no more than its header.
        head += chunk
        if len(head) >= _SAMPLE_BYTES or _A_RECORD.search(head):
            break
    # Judge whole lines only, so that no character is cut in two.
    end = head.rfind(b"\n", 0, _SAMPLE_BYTES)
    sample = head[: end + end % 2] if end > 0 else head[:_SAMPLE_BYTES]
    readings = [
        m for m in from_bytes(sample, cp_isolation=_ENCODINGS, threshold=10) if "\0" not in str(m)
    ]
    # Text that is valid UTF-8 is UTF-8, however plausible it looks in another encoding.
    guess = min(
        readings, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None
    )
    if guess is None:
        raise InputError(f"{name} is a binary file, not a table. Give a CSV, Parquet or log file.")
    if "utf_8" in guess.could_be_from_charset and end >= 0:
        yield from itertools.chain([head.removeprefix(codecs.BOM_UTF8)], chunks)
        return
    decoder = codecs.getincrementaldecoder(guess.encoding)(errors="replace")
    newlines = io.IncrementalNewlineDecoder(decoder, translate=True)
    for chunk in itertools.chain([head], chunks):
        yield newlines.decode(chunk).replace("\ufeff", "").encode()
    yield newlines.decode(b"", final=True).encode()


def _check_length(name: str, held: bytes, chunk: bytes) -> None:
    start = held.rfind(b"\n") + 1 - len(held)
    while len(chunk) - start > MAX_LINE:
        start = chunk.rfind(b"\n", max(start, 0), start + MAX_LINE + 1) + 1
        if not start:
            raise InputError(
                f"{name} has a line of over {MAX_LINE:,} bytes. Give one flow per line."
            )


def _last_line_end(held: bytes, chunk: bytes) -> int:
    """Where the chunk's whole lines end. A line break inside a quoted cell is no end."""
    end = chunk.rfind(b"\n") + 1
    start = chunk.rfind(b"\n", 0, max(end - 1, 0)) + 1
    last = chunk[start:end] if start else held + chunk[:end]
    # Only a cell that opens after a separator, and is not JSON, can go on into the next line.
    is_open = last.count(b'"') % 2 and re.search(rb'(^|[,;\t|])"[^"]*(""[^"]*)*\Z', last)
    return start if is_open and not last.startswith(b"{") and len(held) < MAX_LINE else end
