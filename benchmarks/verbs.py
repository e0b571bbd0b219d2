"""Every verb, through the command line and the library, beside its peer, on simulated flows.

Usage: python benchmarks/verbs.py [--only JOB,JOB] [--busy PROCESSES] [ROWS ...]

With --busy, each command is timed again beside so many other processes, and not beside its peer.
"""

import argparse
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import best, busy, clock, fortinids, simulated_csv

PEERS = Path(__file__).with_name("peers.py")
WITH_A_PEER = {"inspect", "train", "train_unlabelled", "score", "evaluate", "clean"}
JOBS = {
    "inspect": ("inspect {flows}", "inspect(flows)"),
    "train": (
        "train {flows} -o {folder}/m --defence none",
        "train(flows, f'{folder}/m', defences='none')",
    ),
    "train_defended": ("train {flows} -o {folder}/d", "train(flows, f'{folder}/d')"),
    "train_unlabelled": (
        "train {flows} -o {folder}/u --unlabelled",
        "train(flows, f'{folder}/u', unlabelled=True)",
    ),
    "score": (
        "score {folder}/m {flows} -o {folder}/s.csv",
        "score(f'{folder}/m', flows, f'{folder}/s.csv')",
    ),
    "evaluate": ("evaluate {folder}/m {flows}", "evaluate(f'{folder}/m', flows)"),
    "attack": ("attack {folder}/m {flows}", "attack(f'{folder}/m', flows)"),
    "clean": ("clean {flows} -o {folder}/c.csv", "clean(flows, f'{folder}/c.csv')"),
    "incidents": ("incidents {folder}/m {flows}", "incidents(f'{folder}/m', flows)"),
    "compare": (
        "compare {folder}/m {folder}/d {flows}",
        "compare(f'{folder}/m', f'{folder}/d', flows)",
    ),
    "export": ("export {folder}/m -o {folder}/m.onnx", "export(f'{folder}/m', f'{folder}/m.onnx')"),
    "train_network": (
        "train {flows} -o {folder}/n --detector mlp --defence none",
        "train(flows, f'{folder}/n', detector='mlp', defences='none')",
    ),
    "audit": ("audit {flows} -o {folder}/{run} --seeds 1", None),
}
# A first call on a few rows leaves out the imports and compiling, as in a long-lived program.
IN_THE_LIBRARY = """
import sys, time, fortinids
folder = sys.argv[2]
for flows in (f"{{folder}}/few.csv", sys.argv[1]):
    start = time.{clock}()
    fortinids.{call}
print(time.{clock}() - start)
"""

parser = argparse.ArgumentParser()
parser.add_argument("rows", type=int, nargs="*", default=[10_000, 100_000, 1_000_000])
parser.add_argument("--only", type=lambda names: names.split(","), default=list(JOBS)[:-1])
parser.add_argument("--busy", type=int, default=0)
options = parser.parse_args()


def timed(job, repeats=1):
    arguments = JOBS[job][0].format(flows=flows, folder=folder, run=secrets.token_hex(4))
    return fortinids(*arguments.split(), repeats=repeats)


def beside_the_peer(job):
    ours, library, peer = timed(job, 2 if job in WITH_A_PEER else 1), "", ["", "", ""]
    if call := JOBS[job][1]:
        code = IN_THE_LIBRARY.format(call=call, clock=clock.__name__)
        library = (
            f"{float(subprocess.check_output([sys.executable, '-c', code, flows, folder])):.2f}"
        )
    if job in WITH_A_PEER:
        theirs = best(sys.executable, PEERS, job, flows, folder)
        ratio = theirs.seconds / ours.seconds
        peer = [f"{theirs.seconds:.1f}", f"{theirs.megabytes:.0f}", f"{ratio:.1f}"]
    return f"{ours.seconds:.1f}", library, f"{ours.megabytes:.0f}", *peer


def beside_other_work(job):
    quiet = timed(job).seconds
    with busy(options.busy):
        crowded = timed(job).seconds
    return f"{quiet:.1f}", f"{crowded:.1f}", f"{crowded / quiet:.1f}"


if options.busy:
    print("| Job | Rows | Quiet (s) | Busy (s) | Times as long |")
else:
    print("| Job | Rows | CLI (s) | Library (s) | Peak (MB) | Peer (s) | Peer (MB) | Ratio |")
with tempfile.TemporaryDirectory() as folder:
    few = simulated_csv(f"{folder}/few.csv", 2000)
    for name in "md":
        fortinids("train", few, "-o", f"{folder}/{name}", "--defence", "none")
    for rows in options.rows:
        flows = simulated_csv(f"{folder}/flows.csv", rows)
        for job in options.only:
            cells = beside_other_work(job) if options.busy else beside_the_peer(job)
            print("|", " | ".join([job, f"{rows:,}", *cells]), "|", flush=True)
