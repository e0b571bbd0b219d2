"""The time and memory of `incidents` on long logs, beside polars' reading of the same file.

Usage: python benchmarks/incidents_at_scale.py DATA [MILLIONS_OF_FLOWS ...]

One log is the second day of the three-day log, with a simulated flood from a million spoofed
sources. The others are the first day and the second, copied with other addresses and sizes.
"""

import gzip
import sys
import tempfile
from pathlib import Path

from timing import fortinids, process

DAY = 86_400
READ = (
    "import polars, sys; polars.read_csv(sys.argv[1], separator='\\t', null_values='-', "
    "has_header=False, comment_prefix='#', infer_schema_length=5000)"
)


def write(data, path, day, rows, spoofed):
    """Runs in a process of its own, whose memory would otherwise count towards the command's."""
    import polars as pl

    lines = gzip.decompress((Path(data) / "timelines/server-3-days.conn.log.gz").read_bytes())
    header = b"".join(lines.splitlines(keepends=True)[:8])
    text = lines.replace(b"#fields\t", b"", 1)
    log = pl.read_csv(text, separator="\t", comment_prefix="#", infer_schema=False)
    seconds = pl.col("ts").cast(float)
    log = log.filter((seconds - seconds.min()) // DAY == day)
    with Path(path).open("wb") as file:
        file.write(header)

        def add(table):
            table.write_csv(file, separator="\t", include_header=False, quote_style="never")

        for copy in range(max(rows // len(log), 1)):
            hosts = pl.col("id.orig_h", "id.resp_h").str.replace(r"^\d+", str(copy % 256))
            hosts = hosts.str.replace(r"\.\d+\.", f".{copy // 256}.") if copy > 255 else hosts
            sizes = pl.col("orig_ip_bytes").cast(int) + copy
            add(log.with_columns(hosts, sizes) if copy else log)
        if spoofed:
            n = pl.int_range(spoofed)
            source = pl.format("11.{}.{}.{}", n // 2**16, n // 256 % 256, n % 256)
            syn = log.filter(conn_state="REJ")[[0] * spoofed]
            add(syn.with_columns(source.alias("id.orig_h"), ts=seconds + 3600 + n / 5000))


def main(data, *millions):
    with tempfile.TemporaryDirectory() as folder:
        log, model, out = (Path(folder) / name for name in ("conn.log", "m.fnids", "out.csv"))

        def make(day, rows=0, spoofed=0):
            process(sys.executable, __file__, "write", data, log, day, rows, spoofed)

        def measure(title):
            peer = process(sys.executable, "-c", READ, log)
            cost = fortinids("incidents", model, log, "-o", out)
            first, *others = out.read_text().splitlines()[1:]
            print(
                f"{title}: {cost.seconds:.1f} s, {cost.seconds / peer.seconds:.1f} times polars' "
                f"reading; {cost.megabytes:.0f} MB; {len(others) + 1} incidents, of which "
                f"{sum(',flood,' in line for line in (first, *others))} floods\n  {first}",
                flush=True,
            )

        make(0)
        fortinids("train", log, "-o", model)
        make(1)
        measure("The second day")
        make(1, spoofed=10**6)
        measure("With a spoofed flood")
        for count in map(int, millions):
            make(0, count * 10**6)
            cost = fortinids("train", log, "-o", model)
            print(f"Training on {count} million: {cost.seconds:.1f} s; {cost.megabytes:.0f} MB")
            make(1, count * 10**6)
            measure(f"{count} million flows")
            for verb in "incidents", "score":
                follower = f"{sys.executable} -m fortinids {verb} {model} - --follow"
                cost = process("sh", "-c", f"cat {log} | {follower} -o {out}.{verb}{count}.csv")
                print(f"{verb} --follow: {cost.seconds:.1f} s; {cost.megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write(*sys.argv[2:4], *map(int, sys.argv[4:]))
    else:
        main(*sys.argv[1:])
