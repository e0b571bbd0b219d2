"""Flows: what the records of a file mean, in every dialect."""

from fortinids.flows.account import Account
from fortinids.flows.dialects.base import REVIEW_COLUMN
from fortinids.flows.flows import NUMBER_OF_ROW, Flows, Schema
from fortinids.flows.labels import BENIGN
from fortinids.flows.loading import Labels, Reading, read_flows
from fortinids.flows.originals import originals
from fortinids.flows.reader import FlowReader, strings
from fortinids.io.records import UNREADABLE_LINE
from fortinids.io.sources import Sources, Stream, is_piped, paths_in

__all__ = [
    "BENIGN",
    "NUMBER_OF_ROW",
    "REVIEW_COLUMN",
    "UNREADABLE_LINE",
    "Account",
    "FlowReader",
    "Flows",
    "Labels",
    "Reading",
    "Schema",
    "Sources",
    "Stream",
    "is_piped",
    "originals",
    "paths_in",
    "read_flows",
    "strings",
]
