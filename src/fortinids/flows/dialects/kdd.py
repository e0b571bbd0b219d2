"""KDD99 and NSL-KDD."""

from collections.abc import Sequence

from fortinids.flows.dialects.base import Dialect, Role

_FEATURES = (
    "duration", "protocol_type", "service", "flag", "src_bytes", "dst_bytes", "land",
    "wrong_fragment", "urgent", "hot", "num_failed_logins", "logged_in", "num_compromised",
    "root_shell", "su_attempted", "num_root", "num_file_creations", "num_shells",
    "num_access_files", "num_outbound_cmds", "is_host_login", "is_guest_login",
    "count", "srv_count", "serror_rate", "srv_serror_rate", "rerror_rate", "srv_rerror_rate",
    "same_srv_rate", "diff_srv_rate", "srv_diff_host_rate", "dst_host_count",
    "dst_host_srv_count", "dst_host_same_srv_rate", "dst_host_diff_srv_rate",
    "dst_host_same_src_port_rate", "dst_host_srv_diff_host_rate", "dst_host_serror_rate",
    "dst_host_srv_serror_rate", "dst_host_rerror_rate", "dst_host_srv_rerror_rate",
)  # fmt: skip


class KDD(Dialect):
    name = "kdd"
    title = "KDD"
    telling = ("protocol type", "src bytes", "dst host srv count")

    def header_for(self, first_row: Sequence[str]) -> list[str] | None:
        if 41 <= len(first_row) <= 43 and first_row[1].casefold() in {"tcp", "udp", "icmp"}:
            return [*_FEATURES, "label", "difficulty"][: len(first_row)]
        return None

    def role(self, column: str) -> Role:
        name = self._name(column)
        if name in {"protocol_type", "service", "flag"}:
            return Role.CATEGORY
        if name in _FEATURES:
            return Role.NUMBER
        # NSL-KDD's last column counts the learners that got the row right.
        if name in {"difficulty", "difficulty_level", "level", "last_flag", "success_pred"}:
            return Role.LEAK
        return super().role(column)

    def _name(self, column: str) -> str:
        return self.key(column).replace(" ", "_")
