"""The command line: a thin layer on the library, with a file for each command."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress

from cyclopts import App, CycloptsError, Parameter

from fortinids import FortiNIDSError, InputError, __version__
from fortinids.internal.process import claim_process
from fortinids.internal.signals import Terminated, raising_on_termination
from fortinids.internal.text import printable
from fortinids.io.outputs import NO_ROOM

DONE, GATE_FAILED, BAD_INPUT, FAILED = 0, 1, 2, 3
_BY_SIGNAL = 128  # A shell adds the number of the signal to this.

# A command's file is imported only when it runs, which keeps --help quick.
_COMMANDS = {
    "audit": "Find how detectors fail on your flows, and get a model to ship.",
    "demo": "Run the audit on simulated traffic.",
    "inspect": "Show what a file of flows holds and what would mislead, or describe a model.",
    "train": "Train one model.",
    "incidents": "List what deserves a look, such as scans, floods and beacons.",
    "score": "Give each flow a score and an alert.",
    "evaluate": "Measure a model on labelled flows.",
    "compare": "Show what a new model no longer sees, and what it gains.",
    "attack": "Try to disguise attack flows from a model.",
    "clean": "Find the poisoned rows of a file.",
    "export": "Write a model as one ONNX file, for another runtime.",
    "study": "Run a grid of trials from a TOML file or a preset.",
    "datasets": "List or download the papers' public datasets.",
}

app = App(
    name="fortinids",
    help="See how intrusion detectors fail under poisoning and evasion, and ship one that holds.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
for place, (name, purpose) in enumerate(_COMMANDS.items()):
    app.command(f"fortinids.cli.{name}:{name}", name=name, help=purpose, sort_key=place)


def run(arguments: Sequence[str]) -> int:
    """Run a command, and give its exit status."""
    try:
        status = app(arguments, print_error=False, exit_on_error=False) or DONE
        sys.stdout.flush()
        return status
    except CycloptsError as error:
        command = f" {arguments[0]}" if arguments[0] in _COMMANDS else ""
        return _fail(f"{error} See `fortinids{command} --help`.", BAD_INPUT)
    except FortiNIDSError as error:
        return _fail(error, BAD_INPUT if isinstance(error, InputError) else FAILED)
    except KeyboardInterrupt as stop:
        number = stop.number if isinstance(stop, Terminated) else signal.SIGINT
        return _fail(
            "interrupted. Finished trials are kept, and no output is partial.", _BY_SIGNAL + number
        )
    except MemoryError:
        return _fail("out of memory. Give fewer flows, or use fewer --workers.", FAILED)
    except BrokenPipeError:  # The reader, such as `head`, has all that it wanted.
        return DONE
    except Exception as error:
        if os.environ.get("FORTINIDS_TRACEBACK"):
            raise
        if isinstance(error, OSError) and error.errno in NO_ROOM:
            where = error.filename or "standard output or a temporary file"
            advice = "Make room on the disk, or set TMPDIR to a folder that has some."
            return _fail(f"Could not write {where}: {error.strerror}. {advice}", FAILED)
        advice = "This is a fault in FortiNIDS. Set FORTINIDS_TRACEBACK=1 to see where."
        return _fail(f"{type(error).__name__}: {error}\n{advice}", FAILED)


def main() -> None:
    """The `fortinids` program."""
    # A label may hold letters that the terminal's encoding lacks. Standard error does the same.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    claim_process()
    with raising_on_termination():
        status = run(sys.argv[1:])
    gc.freeze()  # Spares the search for garbage as Python exits.
    try:
        sys.stdout.flush()
    except OSError:  # That has been dealt with, and Python would report it again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)


def _fail(message: object, status: int) -> int:
    with suppress(OSError):  # After SIGHUP there may be no terminal.
        print(f"fortinids: {printable(message)}", file=sys.stderr)
    return status
