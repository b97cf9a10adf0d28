"""Looks at the process again and again, beside threads that would notice if that changed anything.

    python benchmarks/beside_threads.py [--snapshots 1000]

The threads import, fork, resize, close and collect. It fails if one of them saw a difference.
"""

import argparse
import gc
import importlib
import itertools
import mmap
import os
import sys
import tempfile
import threading
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

from memdig import holders, snapshot, watch
from memdig.testing import assert_no_leak

FORKS_PER_CHILD_SNAPSHOT = 20


def imports(folder):
    (folder / "plugin.py").write_text("import time\ntime.sleep(0.002)\nREADY = True\n")
    sys.path.append(str(folder))
    while True:
        assert importlib.import_module("plugin").READY
        del sys.modules["plugin"]
        yield


def forks(_):
    for number in itertools.count():
        with collector:
            if not (child := os.fork()):
                status = 1
                try:
                    if not number % FORKS_PER_CHILD_SNAPSHOT:
                        snapshot()
                    status = 0 if gc.isenabled() else 2
                except Exception:
                    traceback.print_exc()
                finally:
                    os._exit(status)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status != 2, "a child had no collector"
        assert status == 0, f"a child's snapshot failed, with status {status}"
        yield


def resizes(_):
    values, data = np.zeros(10), bytearray(10)
    for size in itertools.cycle((20, 10)):
        values.resize(size)
        views = [memoryview(data)]
        yield
        views.clear()
        data[:] = bytes(size)


def closes_files(folder):
    path = folder / "rows.txt"
    for number in itertools.count():
        files = [path.open("w")]
        files[0].write(str(number))
        yield
        files.clear()  # its reference count closes it
        assert path.read_text() == str(number), "a file was flushed late"


def closes_mappings(_):
    while True:
        mapping = mmap.mmap(-1, mmap.PAGESIZE)
        arrays = [np.frombuffer(mapping, "u1")]
        yield
        arrays.clear()
        mapping.close()


class Cycle:
    def __init__(self):
        self.itself = self


def collects(_):
    while True:
        with collector:
            assert gc.isenabled(), "the collector was off"
            gc.disable()
            Cycle()
            time.sleep(0.002)
            assert not gc.isenabled(), "gc.disable() was undone"
            gc.enable()
        gc.collect(0)
        yield


def builds_tuples(_):
    while True:
        assert len(tuple(time.sleep(0) for _ in range(30))) == 30
        yield


def starts_threads(_):
    while True:
        thread = threading.Thread(target=gc.isenabled)
        thread.start()
        thread.join()
        yield


def watches():
    with watch():
        pass


JOBS = [imports, resizes, closes_files, closes_mappings, collects, builds_tuples, starts_threads]
JOBS += [forks] if hasattr(os, "fork") else []
LOOKS = [
    lambda: holders(Cycle),
    watches,
    lambda: assert_no_leak(int, repeats=1, tolerance="1 GB"),
]
collector = threading.Lock()  # the program's own threads take turns at changing its state


def run(snapshots):
    """How many steps each job took, and what any of them noticed."""
    steps, noticed, is_over = Counter(), [], threading.Event()

    def work(job, folder):
        try:
            for _ in job(folder):
                steps[job.__name__] += 1
                if is_over.wait(0.001):
                    return
        except Exception as error:
            noticed.append(f"{job.__name__}: {error!r}")

    warnings.filterwarnings("error", ".*threads", RuntimeWarning)
    warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        threads = [threading.Thread(target=work, args=(job, Path(folder))) for job in JOBS]
        for thread in threads:
            thread.start()
        try:
            for number in range(snapshots):
                snapshot()
                if number % 10 < len(LOOKS):
                    LOOKS[number % 10]()
        finally:
            is_over.set()
            for thread in threads:
                thread.join()
    return steps, noticed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--snapshots", type=int, default=1000)
    snapshots = parser.parse_args().snapshots
    steps, noticed = run(snapshots)
    print(f"{snapshots:,} snapshots beside", ", ".join(f"{n} ×{steps[n]:,}" for n in sorted(steps)))
    print("\n".join(noticed) or "No thread noticed anything.")
    return bool(noticed)


if __name__ == "__main__":
    sys.exit(main())
