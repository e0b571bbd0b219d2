"""Talking to the terminal: results go to standard output, and messages to standard error."""

import dataclasses
import json
import logging
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.text import Text

from fortinids.internal.signals import ENDING_SIGNALS, handling
from fortinids.internal.text import percent, printable

_PLAIN_PROGRESS_STEPS = 10


def say(text: object = "", style: str = "", *, wrap: bool = True) -> None:
    """Print text, which can hold no markup or control codes."""
    console = Console()
    width = min(console.width, 100)
    console.print(Text(printable(text), style), width=width, soft_wrap=not wrap)


def say_json(result: Any) -> None:
    """Print a dataclass or a dictionary as one line of JSON."""
    plain = dataclasses.asdict(result) if dataclasses.is_dataclass(result) else result  # type: ignore[arg-type]
    print(json.dumps(plain, allow_nan=False))


def say_table(headings: Sequence[str], rows: Iterable[Sequence[object]], texts: int = 1) -> None:
    """Print a table. The first `texts` columns hold text, and the others numbers."""
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, show_header=bool(headings))
    for place, heading in enumerate(headings or [""] * texts):
        table.add_column(
            Text(heading), justify="left" if place < texts else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console().print(table)


def say_assumptions(sentences: Sequence[str]) -> None:
    """Print what a proved figure takes for granted."""
    if sentences:
        say("\nThe proof assumes", "bold")
        say("\n".join(f"- {sentence}" for sentence in sentences))


def say_contamination(bounds: Sequence[float] | None) -> None:
    """Print the range that should hold the share of attacks in normal traffic, if it is known."""
    if bounds:
        low, high = map(percent, bounds)
        share = f"Between {low} and {high}" if bounds[0] else f"At most {high}"
        say(f"{share} of the traffic is not benign.")


def say_requirements(checks: Sequence[Mapping[str, Any]], whose: str = "") -> None:
    """Print whether each `--require` condition was met."""
    if checks:
        say()
    for check in checks:
        word, style = ("Met", "green") if check["passed"] else ("NOT MET", "bold red")
        value = check["value"]
        measured = f"{value:,}" if isinstance(value, int) else percent(value)
        say(f"{word}{whose}: {check['requirement']} ({measured})", style)


@contextmanager
def trial_progress() -> Iterator[Callable[[int, int], None]]:
    """A callback that shows progress: a bar on a terminal, and a few plain lines in a log."""
    from rich import progress

    console = Console(stderr=True)
    columns = (
        progress.TextColumn("Trials"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
    )
    logged = -1
    with progress.Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=None, visible=False)

        def show(finished: int, total: int) -> None:
            nonlocal logged
            bar.update(task, completed=finished, total=total, visible=True)
            step = _PLAIN_PROGRESS_STEPS * finished // total
            if not console.is_terminal and step > logged:
                logged = step
                print(f"{finished} of {total} trials finished", file=sys.stderr)

        yield show


@contextmanager
def until_signalled() -> Iterator[threading.Event]:
    """An event that Ctrl-C or SIGTERM sets, so that a follower ends between two commits.

    SIGHUP is how logrotate asks for the output to be reopened, which happens at every write
    anyway. So it sets the event only if it means that the terminal has closed.
    """
    stop, has_terminal = threading.Event(), sys.stdout.isatty()

    def on_signal(number: int) -> None:
        if signal.Signals(number).name != "SIGHUP" or (has_terminal and not sys.stdout.isatty()):
            threading.Thread(target=stop.set).start()  # This thread may hold the event's lock.

    with handling([signal.SIGINT, *ENDING_SIGNALS], on_signal):
        yield stop


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)


logging.getLogger("fortinids").addHandler(_Messages())
