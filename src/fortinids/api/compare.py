"""Comparing a new model with the one that it is to replace."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import polars as pl

from fortinids.errors import InputError
from fortinids.evaluation.metrics import share
from fortinids.flows import BENIGN, FlowReader, Sources
from fortinids.internal.display import Displayed
from fortinids.internal.requirements import Requirement
from fortinids.internal.seeds import generator
from fortinids.internal.settings import Seed, checked, listed
from fortinids.model import Model
from fortinids.model.loading import AnyModel, as_model, is_ours
from fortinids.serving.comparing import Change, Changes, PairedAlerts, schema_for_both

M = TypeVar("M", bound=AnyModel)

_COUNTS = ("lost", "lost_hosts", "lost_patterns", "lost_families", "largest_loss", "gained")
_RATES = ("alert_rate", "alert_rate_rise", "recall", "recall_drop", "fpr", "fpr_rise")


@dataclass(frozen=True)
class Alerting:
    """How one model did. Without labels, `recall` and `fpr` are None."""

    model: str | None
    """Its `id`."""
    alerts: int
    own_alerts: int
    """Those that the other model does not raise, whether or not they form a group."""
    alert_rate: float | None
    recall: float | None
    fpr: float | None


@dataclass(frozen=True, repr=False)
class Comparison(Displayed):
    """What `compare` found. One lost attack may be listed as a family, a host and a pattern."""

    old: Alerting
    new: Alerting
    lost: list[Change]
    """What the old model alerts on and the new one mostly does not."""
    gained: list[Change]
    """The other way round. Neither list counts flows that are labelled benign."""
    false_alarms_ended: list[Change]
    false_alarms_begun: list[Change]
    """The same two, among the flows that are labelled benign."""
    rows: int
    skipped: dict[str, int]
    """Rows that were not used, by reason."""
    unreadable: dict[str, int]
    """Cells that could not be read and count as missing, by column."""
    requirements: list[dict[str, Any]]
    """Each `requirement`, with its `value` and whether it `passed`."""

    @property
    def passed(self) -> bool:
        """Whether the new model meets every requirement."""
        return all(check["passed"] for check in self.requirements)


def compare(
    old: AnyModel,
    new: AnyModel,
    flows: Sources,
    *,
    require: str | Iterable[str] = (),
    unlabelled: bool = False,
    label: str | None = None,
    benign: str | Collection[str] = (),
    columns: Sequence[str] = (),
    seed: int = 0,
) -> Comparison:
    """Name the hosts, patterns and families that a new model no longer sees, and those it gains.

    Args:
        old: The model in use, or its file. One that you fitted yourself is used as it is.
        new: The one that is to replace it.
        flows: Files, folders, globs or data frames, with or without labels.
        require: Conditions on the new model, such as "lost=0" or "fpr_rise<=0.1%".
        unlabelled: Take no notice of labels.
        label: The column of labels, if it is not that of the training flows.
        benign: The labels that mean benign, if they are not those of the training flows.
        columns: The inputs of your own model, in order, if it does not name them.
        seed: Picks the sample in which patterns are sought, if the flows are many.

    Returns:
        What is `lost` and `gained`, and whether the new model `passed`.

    Example:
        >>> import fortinids
        >>> flows = fortinids.simulate(600)
        >>> model = fortinids.train(flows, defences="none")
        >>> found = fortinids.compare(model, model, flows, require="lost=0")
        >>> found.lost, found.passed
        ([], True)
    """
    requirements = [Requirement.parse(text, _RATES, _COUNTS) for text in listed(require)]
    rng = generator(checked("seed", seed, Seed), "sample for patterns")
    if unlabelled and (label or benign):
        raise InputError("--unlabelled takes no notice of labels. Leave out --label and --benign.")
    before, after = (
        as_model(model, flows, columns if is_meant else ())
        for model, is_meant in described(old, new)
    )
    schema = schema_for_both(before.schema, after.schema)
    reader = FlowReader(schema, labelled=not unlabelled, label=label, benign=benign)
    paired = PairedAlerts.of(before, after, reader, flows, rng)
    rows, account = paired.flows.height, reader.account
    nothing = pl.repeat(None, rows, dtype=pl.String, eager=True)
    family = nothing if unlabelled else reader.families_if_any()
    account.report()

    is_benign = family.eq_missing(BENIGN)
    found = Comparison(
        old=_alerting(before, paired.flows["old"], paired.flows["new"], family),
        new=_alerting(after, paired.flows["new"], paired.flows["old"], family),
        lost=Changes(paired, family, ~is_benign, sees="old").find(),
        gained=Changes(paired, family, ~is_benign, sees="new").find(),
        false_alarms_ended=Changes(paired, family, is_benign, sees="old").find(),
        false_alarms_begun=Changes(paired, family, is_benign, sees="new").find(),
        rows=rows,
        skipped=dict(+account.skipped),
        unreadable=dict(+account.unreadable),
        requirements=[],
    )
    return replace(found, requirements=[wanted.check(_measures(found)) for wanted in requirements])


def described(*models: M) -> list[tuple[M, bool]]:
    """Each model, with whether options for a user's own model are meant for it."""
    has_foreign = not all(map(is_ours, models))
    return [(model, not (has_foreign and is_ours(model))) for model in models]


def _alerting(model: Model, alerts: pl.Series, others: pl.Series, family: pl.Series) -> Alerting:
    return Alerting(
        model.id,
        int(alerts.sum()),
        int((alerts & ~others).sum()),
        share(alerts.to_numpy()),
        recall=share(alerts.filter(family != BENIGN).to_numpy()),
        fpr=share(alerts.filter(family == BENIGN).to_numpy()),
    )


def _measures(found: Comparison) -> dict[str, float | None]:
    """What a requirement can name."""

    def excess(first: float | None, second: float | None) -> float | None:
        return None if first is None or second is None else max(first - second, 0.0)

    old, new, kinds = found.old, found.new, [change.kind for change in found.lost]
    return {
        "lost": len(found.lost),
        "lost_hosts": kinds.count("host"),
        "lost_patterns": kinds.count("pattern"),
        "lost_families": kinds.count("family"),
        "largest_loss": max((lost.old_alerts - lost.new_alerts for lost in found.lost), default=0),
        "gained": len(found.gained),
        "alert_rate": new.alert_rate,
        "alert_rate_rise": excess(new.alert_rate, old.alert_rate),
        "recall": new.recall,
        "recall_drop": excess(old.recall, new.recall),
        "fpr": new.fpr,
        "fpr_rise": excess(new.fpr, old.fpr),
    }
