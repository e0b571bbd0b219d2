"""What a user states about a model, where the model itself cannot tell."""

import os
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from pydantic import Field

from fortinids.errors import InputError
from fortinids.flows import strings
from fortinids.internal.settings import checked
from fortinids.io.outputs import PathLike
from fortinids.model.fitted.output import OutputKind


@dataclass(frozen=True, eq=False)
class Fitted:
    """A model of your own, with whatever FortiNIDS cannot learn from the model itself.

    Every function that takes a model takes this too. State only what a refusal asks for.

    Args:
        model: A fitted estimator or pipeline, a booster, a PyTorch module, a function, or the
            file of an ONNX, LightGBM, XGBoost or CatBoost model.
        columns: The columns that it takes, in its order.
        preprocess: A fitted transformer, or a function, from those columns to the model's input.
        output: What it returns: a "probability" or "logit" of attack, or one for each class; a
            "margin", which is positive for an attack; a "score" that rises with suspicion; a
            "normality" that falls with it; or a class's "label".
        output_name: The output to read, of an ONNX model that has several.
        benign_class: The class that means benign, or several. For a model whose classes have no
            names, the position of its output, from 0.
        threshold: A flow raises an alert if its probability of attack, its margin or its score is
            above this, or if its normality is below it.
        gradient: A function from the model's input to an array of the same shape: the gradient of
            each row's suspicion. It allows white-box attacks. A PyTorch module needs none.

    Example:
        >>> import fortinids
        >>> flows = fortinids.simulate(200)
        >>> rule = fortinids.Fitted(
        ...     lambda table: table["Flow Packets/s"], output="score", threshold=1000
        ... )
        >>> fortinids.evaluate(rule, flows).rows
        200
    """

    model: Any
    _: KW_ONLY
    columns: Sequence[str] = ()
    preprocess: Any = None
    output: OutputKind | None = None
    output_name: str | None = None
    benign_class: object = None
    threshold: float | None = None
    gradient: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        finite = Annotated[float, Field(allow_inf_nan=False)]
        vars(self)["columns"] = tuple(strings(self.columns))
        for name, kind in ("output", OutputKind), ("threshold", finite):
            if (given := getattr(self, name)) is not None:
                vars(self)[name] = checked(name, given, kind)
        if isinstance(self.model, Fitted):
            raise InputError("Fitted cannot hold another Fitted. State everything in one.")
        step = self.preprocess
        if not (step is None or hasattr(step, "transform") or callable(step)):
            raise InputError(
                f"preprocess cannot be a {type(step).__name__}. Give a function, or a fitted "
                "transformer. For several steps, give a pipeline."
            )
        if not (self.gradient is None or callable(self.gradient)):
            raise InputError("gradient must be a function of the model's input.")

    @property
    def file(self) -> PathLike | None:
        """The model's file, if it was given as one."""
        return self.model if isinstance(self.model, str | os.PathLike) else None

    @property
    def stated(self) -> list[str]:
        """The names of the arguments that were given, beside the model."""
        given = vars(self) | {"model": None, "columns": self.columns or None}
        return [name for name, value in given.items() if value is not None]
