"""The waits that a user feels. Usage: python benchmarks/budgets.py FILES"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from timing import seconds

import fortinids


def started(*arguments, output=subprocess.DEVNULL):
    command = [sys.executable, "-m", "fortinids", *map(str, arguments)]
    return psutil.Popen(command, stdout=output, stderr=subprocess.DEVNULL)


def run(job, *arguments):
    """The memory is the peak of the command and all its workers together."""
    start, peak, process = time.perf_counter(), 0, started(*arguments)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.1)
    if process.returncode:
        sys.exit(f"{job} failed")
    print(f"{job}: {time.perf_counter() - start:.2f} s, {peak / 2**20:.0f} MB", flush=True)


def waits_for_alerts(folder):
    table, log = fortinids.simulate(2000, dialect="zeek"), Path(folder, "conn.json")
    fortinids.train(table, f"{folder}/zeek", defences="none")
    log.touch()
    options = "--follow", "--explain", "--format", "jsonl"
    with started("score", f"{folder}/zeek", log, *options, output=subprocess.PIPE) as process:
        for flow in table[:31].to_dicts():
            with log.open("a") as file:
                print(json.dumps(flow), file=file)
            start = time.perf_counter()
            process.stdout.readline()
            yield time.perf_counter() - start
        process.terminate()


with tempfile.TemporaryDirectory() as folder:
    fortinids.simulate(1000).write_csv(f"{folder}/small.csv")
    for arguments in ["--help"], ["inspect", f"{folder}/small.csv"]:
        taken, _ = seconds(lambda arguments=arguments: started(*arguments).wait())
        print(f"{arguments[0]}: {taken:.2f} s")
    run("train, 37,000 rows", "train", *sys.argv[1:], "--max-rows", 37_000, "-o", f"{folder}/m")
    run("demo", "demo", "-o", f"{folder}/demo")
    run("audit", "audit", *sys.argv[1:], "-o", f"{folder}/audit")
    _, *waits = waits_for_alerts(folder)  # The first includes starting up.
    print(f"--follow, from a line to its score: at most {max(waits):.2f} s")
