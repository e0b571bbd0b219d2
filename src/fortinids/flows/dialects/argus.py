"""Argus binetflow files, such as CTU-13's."""

import re

from fortinids.flows.dialects.base import Derived, Dialect, Role, having, number


class Argus(Dialect):
    name = "argus"
    title = "Argus"
    telling = ("dur", "totpkts", "srcbytes")
    roles = (
        having(Role.NUMBER, "Dur Dport sTos dTos TotPkts TotBytes SrcBytes SrcPkts")
        | having(Role.CATEGORY, "Proto Dir State")
        | having(Role.IDENTITY, "srcUdata dstUdata")
    )
    derived = {"DstBytes": Derived(("totbytes", "srcbytes"), lambda a, b: number(a) - number(b))}
    is_flow = Derived(("proto",), lambda proto: proto.str.to_lowercase().ne_missing("man"))

    benign = "(flow=.*)?(normal|benign).*"
    unverified = "flow=(?!.*(normal|benign|botnet|malware|malicious|attack)).*|background"

    def family(self, label: str) -> str:
        found = re.search("(?i)botnet|malware", label)
        return found[0] if found else label.removeprefix("flow=")
