"""Time what native=True adds to a dig of a few handles in a large process.

    python benchmarks/native.py

It needs Linux, and exits 1 if a probe adds 0.2 s or more in a process of 1 GB.
"""

import importlib
import sys
import time
from statistics import median

import accuracy_handles  # noqa: F401 - adds its cases
import numpy as np
import psutil
from accuracy_cases import CASES, names
from tabulate import tabulate

import memdig

HANDLES = ("xgboost_classifier", "faiss_flat", "unseen_sqlite", "unseen_xml_element")
GIGABYTE, TARGET_SECONDS, REPEATS = 10**9, 0.2, 7
# Each makes about a hundredth of a gigabyte.
BALLAST = {
    "nothing else": None,
    "large arrays": lambda: np.ones(1_250_000),
    "small objects": lambda: names(120_000),
}


def seconds(subject, native):
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        report = memdig.dig(subject, native=native)
        times.append(time.perf_counter() - start)
    assert report.complete == native
    return median(times)


def main():
    for module in (module for name in HANDLES for module in CASES[name].imports):
        importlib.import_module(module)
    subject = {name: CASES[name]() for name in HANDLES}
    process, rows, slowest = psutil.Process(), [], 0
    for kind, make in BALLAST.items():
        ballast = []
        while make and process.memory_info().rss < GIGABYTE:
            ballast.append(make())
        plain, probed = seconds(subject, False), seconds(subject, True)
        slowest = max(slowest, probed - plain)
        resident = f"{process.memory_info().rss / GIGABYTE:.1f} GB"
        rows.append([kind, resident, *(f"{s:.3f} s" for s in (plain, probed, probed - plain))])
    headers = ["The process holds", "Resident", "dig", "With native=True", "Added"]
    print(tabulate(rows, headers, "github"))
    return slowest >= TARGET_SECONDS


if __name__ == "__main__":
    sys.exit(main())
