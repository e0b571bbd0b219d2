"""Liberties that are taken only in a process of our own, and never in a user's program."""

import gc

_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_is_ours = False


def claim_process() -> None:
    global _is_ours
    _is_ours = True
    # Imports make many objects and no garbage, which Python would search again and again.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def is_our_process() -> bool:
    return _is_ours
