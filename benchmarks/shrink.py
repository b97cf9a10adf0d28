"""Time `memdig shrink` against h5repack, and measure the memory of shrinking and of statistics.

    python benchmarks/shrink.py [--gigabytes 2] [--data field] [--folder DIR]

It needs h5repack (Debian's hdf5-tools) and three times the dataset's size of free disk. It exits
with 1 if a target is missed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

SPEED_UP, LARGER_BY, PEAK_BYTES = 1.5, 0.02, 300e6
COLUMNS = 4096
ROWS_A_WRITE = 256


def field(rng, rows):
    """Smooth float32 readings with noise in their last digits."""
    wave = np.sin(rows[:, None] / 300) * np.cos(np.arange(COLUMNS) / 200)
    return (280 + 20 * wave + rng.normal(0, 0.05, wave.shape)).astype("f4")


def counts(rng, rows):
    return rng.poisson(20, (len(rows), COLUMNS)).astype("i4")


def noise(rng, rows):
    return rng.normal(size=(len(rows), COLUMNS))


DATA = {make.__name__: make for make in (field, counts, noise)}


def write_source(path, make, size):
    rng = np.random.default_rng(0)
    row = make(rng, np.arange(1))
    length = int(size // row.nbytes)
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("x", (length, COLUMNS), row.dtype)
        for start in range(0, length, ROWS_A_WRITE):
            rows = np.arange(start, min(start + ROWS_A_WRITE, length))
            dataset[start : start + len(rows)] = make(rng, rows)


def measure(*command):
    """The seconds and peak resident bytes of a command."""
    os.sync()  # so that no run pays for the writes of the one before
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"failed with status {process.returncode}: {' '.join(map(str, command))}")
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def same_values(first, second):
    with h5py.File(first) as a, h5py.File(second) as b:
        parts = (slice(at, at + 4096) for at in range(0, len(a["x"]), 4096))
        return all(np.array_equal(a["x"][part], b["x"][part]) for part in parts)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--data", choices=DATA, default="field")
    parser.add_argument("--folder", help="where to put the files")
    options = parser.parse_args()
    memdig = [sys.executable, "-m", "memdig"]
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        source, ours, theirs = (Path(folder, name) for name in ("source", "memdig", "h5repack"))
        write_source(source, DATA[options.data], options.gigabytes * 1e9)
        their_time, their_peak = measure("h5repack", "-f", "SHUF", "-f", "GZIP=4", source, theirs)
        our_time, our_peak = measure(*memdig, "shrink", source, "--dest", ours)
        scan_time, scan_peak = measure(*memdig, "show", source, "--analyze")
        their_size, our_size = theirs.stat().st_size, ours.stat().st_size
        intact = same_values(source, ours)
    print(f"{options.gigabytes:g} GB of {options.data}, {os.cpu_count()} cores")
    print(f"h5repack        {their_time:6.1f} s {their_peak / 1e6:5.0f} MB  {their_size:,} bytes")
    print(f"memdig shrink   {our_time:6.1f} s {our_peak / 1e6:5.0f} MB  {our_size:,} bytes")
    print(f"show --analyze  {scan_time:6.1f} s {scan_peak / 1e6:5.0f} MB")
    speed_up, larger_by = their_time / our_time, our_size / their_size - 1
    verdicts = {
        f"{speed_up:.2f} times as fast (at least {SPEED_UP})": speed_up >= SPEED_UP,
        f"output {larger_by:+.2%} (at most {LARGER_BY:+.0%})": larger_by <= LARGER_BY,
        f"peak {our_peak / 1e6:.0f} MB (under {PEAK_BYTES / 1e6:.0f})": our_peak < PEAK_BYTES,
        "values equal": intact,
    }
    for text, met in verdicts.items():
        print("ok    " if met else "MISSED", text)
    return 0 if all(verdicts.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
