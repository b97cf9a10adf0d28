"""Attaches to busy and idle processes again and again, and checks that each goes on working.

    python benchmarks/attach.py [--times 200] [PYTHON ...]

Each PYTHON must be able to import memdig. The pause is the longest time for which a thread of the
process could not run, so it is only measured where no other thread wants the GIL.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

from tabulate import tabulate

import memdig

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from running import OCCUPATIONS, Running, left_as_it_was, occupied

TICKING = """
    import threading, time
    records, gaps = [f"{number:100d}" for number in range(1_000_000)], [0]

    def timed_snapshot():
        import memdig
        memdig.snapshot()
        start = time.monotonic()
        memdig.snapshot()
        return time.monotonic() - start

    threading.Thread(target=serve, daemon=True).start()
    while True:
        last = time.monotonic()
        time.sleep(0.001)
        gaps[0] = max(gaps[0], time.monotonic() - last)
"""


def attach_often(python, occupation, times):
    seconds, failures = [], 0
    with occupied(occupation, command=[python]) as program:
        for _ in range(times):
            with left_as_it_was(program):
                start = time.monotonic()
                report = memdig.scan(f"pid:{program.pid}")
                seconds.append(time.monotonic() - start)
            if not report.complete:
                print(python, occupation, report.findings[0].message, file=sys.stderr)
                failures += 1
    return seconds, failures


def pauses():
    with Running(TICKING) as program:
        found = []
        for _ in range(5):
            program("gaps.__setitem__(0, 0)")
            assert memdig.scan(f"pid:{program.pid}").complete
            found.append(program("gaps[0]"))
        return statistics.median(found), program("timed_snapshot()")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs="*", metavar="PYTHON", default=[sys.executable])
    parser.add_argument("--times", type=int, default=200)
    options = parser.parse_args()
    each = -(-options.times // (len(OCCUPATIONS) * len(options.pythons)))
    rows = []
    for occupation in OCCUPATIONS:
        runs = [attach_often(python, occupation, each) for python in options.pythons]
        seconds = [second for times, _ in runs for second in times]
        failures = sum(count for _, count in runs)
        rows.append((occupation, len(seconds), failures, statistics.median(seconds), max(seconds)))
    headers = ("Main thread", "Attachments", "Failed", "Median, s", "Longest, s")
    print(tabulate(rows, headers, "github", floatfmt=".1f"), flush=True)
    pause, snapshot = pauses()
    print(f"\nA million objects: paused {pause:.2f} s; a snapshot there takes {snapshot:.2f} s.")
    return any(row[2] for row in rows) or pause > snapshot


if __name__ == "__main__":
    sys.exit(main())
