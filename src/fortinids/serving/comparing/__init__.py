"""What one model alerts on and another does not, by host, pattern and attack family."""

from fortinids.serving.comparing.changes import Change, Changes
from fortinids.serving.comparing.pairing import PairedAlerts, schema_for_both

__all__ = ["Change", "Changes", "PairedAlerts", "schema_for_both"]
