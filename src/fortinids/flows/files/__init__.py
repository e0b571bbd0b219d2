"""From paths and frames to tables of cells. Nothing here knows what a column means."""

from fortinids.flows.files.sources import Sources, paths_in, tables_in
from fortinids.flows.files.table import ROW, Table

__all__ = ["ROW", "Sources", "Table", "paths_in", "tables_in"]
