"""Looking at flows, or at a model, before using them."""

import os
from typing import TYPE_CHECKING, Any, Unpack, cast

from fortinids.errors import InputError
from fortinids.flows import Reading, Sources, read_flows
from fortinids.flows.inspection import describe
from fortinids.internal.display import Displayed
from fortinids.io.booster_files import library_of
from fortinids.io.model_files import is_model_file, is_onnx

if TYPE_CHECKING:
    from fortinids.model import Model


class Inspection(Displayed, dict[str, Any]):
    """What `inspect` found: a dictionary that shows itself briefly."""

    def _shown(self) -> dict[str, Any]:
        return self


def inspect(
    flows: "Sources | Model", *, owners: bool = False, seed: int = 0, **reading: Unpack[Reading]
) -> Inspection:
    """Describe how flows are read and what in them would mislead a detector, or describe a model.

    Args:
        flows: Files, folders, globs or data frames, all of one format. Or one model, or its file.
        owners: Whether to add the `owners`: for each feature of the flows, whether an attacker
            sets it, moves it or cannot reach it, and why.
        seed: Picks the sample, if there are more rows than fit in memory.
        reading: See `Reading`.

    Returns:
        The `dialect`, the `rows` used and `skipped`, the `labels`, the `features`, the columns
        that are `left_out` or are `leaks`, the `unreadable` cells, the `roles`, and more.
        For a model: its id as `model`, its `detector`, `threshold`, `features` and `training`.

    >>> import fortinids
    >>> found = fortinids.inspect(fortinids.simulate(200, dialect="zeek"))
    >>> found["dialect"], found["rows"], found["roles"]["source"]
    ('zeek', 200, 'id.orig_h')
    """
    given: list[Any] = list(flows) if isinstance(flows, list | tuple) else [flows]
    if models := list(filter(_is_model, given)):
        if len(given) > 1:
            raise InputError("Inspect one model at a time, and without flows.")
        if owners:
            raise InputError("Owners are those of a file's columns. Inspect flows, not a model.")
        from fortinids.model.description import describe_model  # Flows do not need its imports.

        return Inspection(describe_model(models[0]))
    read = read_flows(cast(Sources, flows), labels="as found", seed=seed, **reading)
    found = Inspection(describe(read))
    if owners:
        from fortinids.attacks.moves import owners_in  # It is slow to import.

        found["owners"] = {
            o.column: {"owner": str(o.owner), "reason": o.reason, "bounded": o.bounded}
            for o in owners_in(read)
        }
    return found


def _is_model(given: Any) -> bool:
    if isinstance(given, str | os.PathLike):
        return is_model_file(given) or is_onnx(given) or bool(library_of(given))
    return type(given).__module__.startswith("fortinids.model")
