"""Zeek's own TSV, in which lines that open with # name the columns."""

import itertools
import re
from collections.abc import Iterator

from fortinids.flows.files.delimited import DelimitedTable
from fortinids.flows.files.table import Table

_FIELDS = re.compile(rb'(?im)^"?#fields"?([\t,;|])')
_REMARK = re.compile(rb'(?m)^(?:\xef\xbb\xbf)?"?#.*\n')


def is_zeek_log(head: bytes) -> bool:
    return bool(_FIELDS.search(head, 0, 2**16))


def zeek_tables(name: str, blocks: Iterator[bytes]) -> Iterator[Table]:
    """Joined logs may be of several versions, so a change of columns starts another table."""
    for header, run in itertools.groupby(_under_headers(blocks), key=lambda pair: pair[0]):
        records = (block for _, block in run)
        yield DelimitedTable(name, itertools.chain([header + next(records)], records))


def _under_headers(blocks: Iterator[bytes]) -> Iterator[tuple[bytes, bytes]]:
    header, separator, spaced, any_records = b"", b"\t", False, False
    for block in blocks:
        start = 0
        for remark in [*_REMARK.finditer(block), None] if b"#" in block else [None]:
            records = block[start : remark.start() if remark else None]
            if header and records.strip():
                any_records = True
                yield header, records.replace(b"   ", separator) if spaced else records
            if remark and (fields := _FIELDS.match(remark[0])):
                # IoT-23 adds its labels after three spaces instead of a tab.
                separator, spaced = fields[1], b"   " in remark[0]
                header = remark[0][fields.end() :].replace(b"   ", separator)
            start = remark.end() if remark else 0
    if not any_records:
        yield header, b""
