"""Keeping a folder to one process at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fortinids.errors import InputError
from fortinids.io.outputs import writing


@contextmanager
def locked(lock: Path, if_taken: str, mode: int = -1) -> Iterator[None]:
    """Hold a lock file, or refuse with the message `if_taken`. It is freed if the process dies.

    `mode` gives the file's permissions. By default the umask decides.
    """
    from filelock import FileLock, Timeout

    with writing(lock):
        lock.parent.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(lock, mode=mode, thread_local=False).acquire(timeout=0)
        except Timeout:
            raise InputError(if_taken) from None
    with held:
        yield
