"""Opening a model's file."""

from fortinids.io.outputs import PathLike
from fortinids.model import Model


def load(path: PathLike) -> Model:
    """Read a model file. It holds only JSON and arrays, so loading runs no code.

    Args:
        path: A file that `train`, `audit` or `Model.save` wrote.

    Returns:
        The model.

    Example:
        >>> import fortinids
        >>> trained = fortinids.train(fortinids.simulate(500), "model.fnids", defences="none")
        >>> fortinids.load("model.fnids").threshold == trained.threshold
        True
    """
    return Model.load(path)
