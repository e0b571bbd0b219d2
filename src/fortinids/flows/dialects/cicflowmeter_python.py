"""The Python cicflowmeter."""

from collections.abc import Sequence

from fortinids.flows.dialects.cicflowmeter import CICFlowMeter


class PythonCICFlowMeter(CICFlowMeter):
    """The Java tool's columns with other meanings: lengths include every header.

    It is a dialect of its own so that a model of one tool's flows refuses the other's.
    """

    name = "cicflowmeter-python"
    title = "Python cicflowmeter"

    def recognises(self, header: Sequence[str]) -> bool:
        return {"flow_byts_s", "tot_fwd_pkts"} <= {column.casefold() for column in header}
