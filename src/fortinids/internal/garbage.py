"""The garbage collector, in processes that are ours alone."""

import gc

_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def collect_garbage_less_often() -> None:
    """Imports make many objects and no garbage, which Python would search again and again."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
