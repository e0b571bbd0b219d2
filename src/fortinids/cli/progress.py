"""Showing on standard error how far a long command has come."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console

from fortinids.internal.progress import watching
from fortinids.io.outputs import STANDARD_OUTPUT

_QUIET_SECONDS, _REFRESH_SECONDS = 2.0, 0.2


@contextmanager
def reading_progress(
    reading: str, afterwards: str, *, output: object = None, is_endless: bool = False
) -> Iterator[None]:
    """Show a bar on a terminal, once the block has lasted a while. It leaves no trace.

    Args:
        reading: The words beside the bar while files are read.
        afterwards: The words once they have been.
        output: Where the results go. A bar would garble those on standard output.
        is_endless: Whether a log is followed, which has no end to measure by.
    """
    if is_endless or output == STANDARD_OUTPUT or not sys.stderr.isatty():
        yield
        return
    shares: list[float | None] = [None]
    ended = threading.Event()

    def watch(share: float | None) -> None:
        shares[0] = share

    def state() -> tuple[str, float | None]:
        return (afterwards, None) if (share := shares[0]) == 1 else (reading, share)

    drawing = threading.Thread(target=_draw, args=(state, ended), daemon=True)
    drawing.start()
    try:
        with watching(watch):
            yield
    finally:
        ended.set()
        drawing.join()


def _draw(state: Callable[[], tuple[str, float | None]], ended: threading.Event) -> None:
    start = time.monotonic()
    if ended.wait(_QUIET_SECONDS):
        return
    from rich import progress

    columns = (
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    console = Console(stderr=True, soft_wrap=True)
    with progress.Progress(
        *columns, console=console, transient=True, auto_refresh=False, redirect_stdout=False
    ) as bar:
        bar.add_task("", visible=False)
        (task,) = bar.tasks
        task.start_time, task.visible = start, True
        while not ended.is_set():
            task.description, share = state()
            task.completed, task.total = (0, None) if share is None else (share, 1)
            bar.refresh()
            ended.wait(_REFRESH_SECONDS)
