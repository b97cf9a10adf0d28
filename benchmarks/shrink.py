"""Time `memdig shrink` against h5repack, and on ever deeper groups.

    python benchmarks/shrink.py [--gigabytes 2] [--data field] [--folder DIR] [WORKLOAD ...]

The workloads are large, gzipped, small and deep. It needs h5repack (Debian's hdf5-tools) and three
times the large dataset's size of free disk. It exits with 1 if a target is missed.

The target for datasets of 8 kB is missed: h5py's cost for each outweighs the compression.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from tabulate import tabulate

import memdig

LARGE_SPEED_UP, LARGER_BY, PEAK_BYTES = 1.5, 0.02, 300e6
DEPTHS, MOST_GROWTH = (300, 3000), 15
COLUMNS = 4096
ROWS_A_WRITE = 256
MEMDIG = [sys.executable, "-m", "memdig"]


def field(rng, rows):
    """Smooth float32 readings with noise in their last digits."""
    wave = np.sin(rows[:, None] / 300) * np.cos(np.arange(COLUMNS) / 200)
    return (280 + 20 * wave + rng.normal(0, 0.05, wave.shape)).astype("f4")


def counts(rng, rows):
    return rng.poisson(20, (len(rows), COLUMNS)).astype("i4")


def noise(rng, rows):
    return rng.normal(size=(len(rows), COLUMNS))


DATA = {make.__name__: make for make in (field, counts, noise)}


def one_dataset(file, make, size, **filters):
    rng = np.random.default_rng(0)
    row = make(rng, np.arange(1))
    length = int(size // row.nbytes)
    chunks = (ROWS_A_WRITE, 256) if filters else None
    dataset = file.create_dataset("x", (length, COLUMNS), row.dtype, chunks=chunks, **filters)
    for start in range(0, length, ROWS_A_WRITE):
        rows = np.arange(start, min(start + ROWS_A_WRITE, length))
        dataset[start : start + len(rows)] = make(rng, rows)


def many_datasets(file, make, size):
    rng = np.random.default_rng(0)
    for number in range(2000):
        values = make(rng, np.arange(number, number + 1 + size // (4 * COLUMNS))).ravel()
        file[f"run{number // 50}/x{number}"] = values[: size // values.itemsize]


def workloads(options):
    """The kind, name, writer, target speed-up and number of runs of each."""
    make, size = DATA[options.data], options.gigabytes * 1e9
    large = partial(one_dataset, make=make, size=size)
    yield "large", f"one dataset of {options.gigabytes:g} GB", large, LARGE_SPEED_UP, 1
    for shuffle, how in ((False, "gzip"), (True, "shuffle and gzip")):
        write = partial(one_dataset, make=make, size=size / 10, compression=4, shuffle=shuffle)
        yield "gzipped", f"{size / 1e7:g} MB that already has {how}", write, 1, 1
    for kilobytes in (8, 64):
        write = partial(many_datasets, make=make, size=kilobytes * 1000)
        yield "small", f"2,000 datasets of {kilobytes} kB", write, 1, 3


@dataclass(order=True)
class Cost:
    seconds: float
    peak_bytes: int


def measure(folder, *command):
    os.sync()  # so that no run pays for the writes of the one before
    # An installed package comes compiled, so compiling is no part of what is timed.
    cached = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | cached)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"failed with status {process.returncode}: {' '.join(map(str, command))}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(time.perf_counter() - start, usage.ru_maxrss * unit)


def same_values(first, second):
    def differs(name, old):
        if isinstance(old, h5py.Dataset):
            # In small parts, since a child process starts with this one's peak for its own.
            step = ROWS_A_WRITE * COLUMNS // old[0].size
            parts = (slice(at, at + step) for at in range(0, len(old), step))
            return any(not np.array_equal(old[part], new[name][part]) for part in parts) or None

    with h5py.File(first) as file, h5py.File(second) as new:
        return not file.visititems(differs)


def race(folder, name, write, target, runs, verdicts):
    """A row of the table."""
    source, ours, theirs = (folder / each for each in ("source", "memdig", "h5repack"))
    with h5py.File(source, "w") as file:
        write(file)
    repack = ["h5repack", "-f", "SHUF", "-f", "GZIP=4", source, theirs]
    shrink = [*MEMDIG, "shrink", source, "--dest", ours, "--force"]
    their, our = (min(measure(folder, *each) for _ in range(runs)) for each in (repack, shrink))
    speed_up = their.seconds / our.seconds
    larger_by = ours.stat().st_size / theirs.stat().st_size - 1
    verdicts[f"{name}: at least {target} times h5repack's speed"] = speed_up >= target
    verdicts[f"{name}: output at most {LARGER_BY:.0%} larger"] = larger_by <= LARGER_BY
    verdicts[f"{name}: peak under {PEAK_BYTES / 1e6:.0f} MB"] = our.peak_bytes < PEAK_BYTES
    verdicts[f"{name}: values equal"] = same_values(source, ours)
    times = (f"{cost.seconds:.2f} s" for cost in (their, our))
    return [name, *times, f"{speed_up:.1f}", f"{larger_by:+.1%}", f"{our.peak_bytes / 1e6:.0f} MB"]


def nested(folder, depth):
    """The processor seconds of `memdig.shrink`, without the start-up that would hide growth."""
    with h5py.File(folder / "source", "w") as group:
        for _ in range(depth):
            group = group.create_group("g")
            group["x"], group.attrs["n"] = np.arange(10), 1
    times = []
    for _ in range(3):
        start = time.process_time()
        memdig.shrink(folder / "source", folder / "memdig", overwrite=True)
        times.append(time.process_time() - start)
    return min(times)


def warm_up(folder):
    with h5py.File(folder / "source", "w") as file:
        one_dataset(file, field, 1e6)
    measure(folder, *MEMDIG, "shrink", folder / "source", "--dest", folder / "memdig")
    measure(folder, *MEMDIG, "show", folder / "source", "--analyze")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kinds", metavar="WORKLOAD", nargs="*")
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--data", choices=DATA, default="field")
    parser.add_argument("--folder", help="where to put the files")
    options = parser.parse_args()
    known = ["large", "gzipped", "small", "deep"]
    if not set(kinds := options.kinds or known) <= set(known):
        parser.error(f"the workloads are {', '.join(known)}")
    rows, notes, verdicts = [], [], {}
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        warm_up(folder := Path(name))
        for kind, *workload in workloads(options):
            if kind in kinds:
                rows.append(race(folder, *workload, verdicts))
            if kind in kinds and kind == "large":
                cost = measure(folder, *MEMDIG, "show", folder / "source", "--analyze")
                notes.append(
                    f"show --analyze of the large dataset: {cost.seconds:.1f} s, "
                    f"{cost.peak_bytes / 1e6:.0f} MB"
                )
        if "deep" in kinds:
            few, many = (nested(folder, depth) for depth in DEPTHS)
            notes.append(f"groups nested {DEPTHS[0]} deep: {few:.2f} s; {DEPTHS[1]}: {many:.2f} s")
            growth = f"ten times the depth in at most {MOST_GROWTH} times the time"
            verdicts[growth] = many / few <= MOST_GROWTH
    print(f"{options.data} data, {os.cpu_count()} cores\n")
    headers = ["source", "h5repack", "memdig", "times as fast", "output", "memdig's peak"]
    if rows:
        print(tabulate(rows, headers, "github", disable_numparse=True), end="\n\n")
    print(*notes, sep="\n")
    missed = [f"MISSED {text}" for text, met in verdicts.items() if not met]
    print(*missed or ["Every target is met."], sep="\n")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
