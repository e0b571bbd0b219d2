"""Argus binetflow files, such as CTU-13's."""

import re

from fortinids.flows.dialects.base import Derived, Dialect, Freedom, Role, having, number

_ONLY_GROWS = {"dur", "totpkts", "totbytes", "srcpkts", "srcbytes", "sappbytes", "totappbyte"}
_SENDERS = {"stos", "sttl", "shops", "srcwin", "rate", "srcrate"}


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

    def freedom(self, column: str) -> Freedom:
        if self.key(column) in _ONLY_GROWS:
            return Freedom.INCREASE
        return Freedom.FREE if self.key(column) in _SENDERS else Freedom.FIXED
