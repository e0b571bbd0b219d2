"""Why a trial ended without a result: a fault in the user's own code, or the death of a worker."""

import re
import signal
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from fortinids.errors import FortiNIDSError, InputError
from fortinids.internal.faults import cause_of
from fortinids.studies.dependencies import has_foreign_code, is_users_file
from fortinids.studies.trial import Trial

KEPT = "Finished trials are kept"
_LESS_MEMORY = "use fewer --workers or a lower --max-rows"


@contextmanager
def blaming_own_parts(trial: Trial) -> Iterator[None]:
    """Explain an exception in a trial of the user's own parts, and say where in them it arose."""
    try:
        yield
    except (FortiNIDSError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        if not has_foreign_code(trial):
            raise
        frames = traceback.extract_tb(error.__traceback__)
        if own := [frame for frame in frames if is_users_file(frame.filename)]:
            where = f" in {own[-1].filename}, line {own[-1].lineno}"
            remedy = "Correct that"
        else:
            where, remedy = "", "Check the options of your own parts, and what they return"
        raise InputError(
            f"The trial of {trial} failed{where} ({cause_of(error)}). {remedy}. {KEPT}."
        ) from error


def cause_of_death(error: BaseException) -> str:
    """The cause and its remedy, from the error with which loky reports a broken pool."""
    if error.__cause__:  # The worker's traceback, as text.
        cause = str(error.__cause__).strip('"\n').rpartition("\n")[2]
        return (
            f"It could not load what it was sent ({cause[:200]}). Define your classes and "
            "functions in a file, and let that import only what any new process can."
        )
    found = re.search(r"exit codes of the workers are {(\w+)\((-?\d+)\)", str(error))
    if not found:
        return f"The system does not say why. If memory ran out, {_LESS_MEMORY}."
    name, code = found[1], int(found[2])
    if name == "SIGKILL":
        return f"It was killed (SIGKILL), as happens when memory runs out. If so, {_LESS_MEMORY}."
    if code >= 0:
        return f"Code in the trial ended the process, with exit status {code}. Correct that code."
    if -code in (signal.SIGTERM, signal.SIGINT):
        return f"Another program ended it ({name}). Run the same command again."
    return (
        f"It crashed in compiled code ({name}). Update the libraries behind those parts, or leave "
        "the parts out."
    )
