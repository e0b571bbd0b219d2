"""Run a command again and again, and kill each run at a random one of its writes.

Usage: killed_at_writes.py RUNS ARGUMENTS... After each run it prints a line, and waits for one.
Each run is a fork of this process, which has done the importing once for all.
"""

import os
import random
import signal
import sys

import pytest
from inline_workers import run_trials_inline

import fortinids.cli.study
import fortinids.report.publishing


def die_at_write(countdown):
    def hook(event, arguments):
        nonlocal countdown
        if event in ("open", "os.remove", "os.rename") and "trials" in str(arguments[0]):
            countdown -= event != "open" or bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
            if not countdown:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


if __name__ == "__main__":
    run_trials_inline(pytest.MonkeyPatch())
    moments = random.Random(0)
    for countdown in [moments.randint(1, 12) for _ in range(int(sys.argv[1]))]:
        if not (child := os.fork()):
            die_at_write(countdown)
            os._exit(fortinids.cli.run(sys.argv[2:]))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        input()
