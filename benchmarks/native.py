"""Time what the sealed copy adds to a dig, and check that small handles read the same in every run.

    python benchmarks/native.py

It needs Linux. It exits 1 if the copy adds 40 ms or more in a small process, or 0.3 s in one of
1 GB, or if a small handle gets two verdicts, or totals 2 kB apart, in 200 runs.
"""

import os
import sqlite3
import ssl
import subprocess
import sys
import time
import zlib
from statistics import median

import numpy as np
import psutil
from tabulate import tabulate

import memdig

GIGABYTE, REPEATS = 10**9, 9
FRESH_RUNS, USED_RUNS, WIDEST_SPREAD = 20, 180, 2000
# What makes about a hundredth of a gigabyte, and the seconds that the copy may add.
BALLAST = {
    "nothing else": (None, 0.04),
    "large arrays": (lambda: np.ones(1_250_000), 0.3),
    "small objects": (lambda: [f"name {n:020}" for n in range(120_000)], 0.3),
}


def seconds(subject, no_fork):
    os.environ["MEMDIG_NO_FORK"], times = no_fork, []
    for _ in range(REPEATS):
        start = time.perf_counter()
        report = memdig.dig(subject)
        times.append(time.perf_counter() - start)
    assert report.complete != bool(no_fork)
    return median(times)


def is_quick():
    database = sqlite3.connect(":memory:")
    database.execute("create table t as select zeroblob(1000000)")
    subject = [database, ssl.create_default_context(), zlib.compressobj()]
    process, rows, is_met = psutil.Process(), [], True
    for kind, (make, target) in BALLAST.items():
        ballast = []
        while make and process.memory_info().rss < GIGABYTE:
            ballast.append(make())
        plain, measured = seconds(subject, "1"), seconds(subject, "")
        is_met &= measured - plain < target
        resident = f"{process.memory_info().rss / GIGABYTE:.2f} GB"
        rows.append([kind, resident, f"{(measured - plain) * 1000:.0f} ms"])
    print(tabulate(rows, ["The process holds", "Resident", "The copies add"], "github"))
    return is_met


def handles(scale):
    """Small ones at a scale of 1."""
    import pydantic
    import pyproj
    import rpds
    from preshed.maps import PreshMap
    from rdkit import Chem
    from tokenizers import Tokenizer, models

    return {
        "tokenizer": Tokenizer(models.WordLevel({str(n): n for n in range(scale**2)}, "0")),
        "molecule": Chem.MolFromSmiles("CCO" * scale),
        "map": rpds.HashTrieMap({"key": np.ones(scale**2)}),
        "validator": pydantic.TypeAdapter(tuple[(int,) * scale]).validator,
        "table": PreshMap(8 * scale),
        "crs": pyproj.CRS("EPSG:4326" if scale == 1 else f"EPSG:{32600 + scale % 60 + 1}"),
    }


def readings():
    reports = {name: memdig.dig(handle) for name, handle in handles(1).items()}
    return [(n, r.total_bytes, tuple(f.code for f in r.findings)) for n, r in reports.items()]


def is_steady():
    found, kept = [], []
    for _ in range(FRESH_RUNS):
        found += eval(subprocess.check_output([sys.executable, __file__, "--once"]))
    for turn in range(USED_RUNS):
        kept.append(list(handles(2 + turn % 90).values())[turn % 6])
        found += readings()
    rows = []
    for name in dict.fromkeys(name for name, _, _ in found):
        _, totals, verdicts = zip(*(each for each in found if each[0] == name), strict=True)
        rows.append([name, min(totals), max(totals) - min(totals), len(set(verdicts))])
    print(tabulate(rows, ["Handle", "Bytes", "Spread", "Verdicts"], "github"))
    return all(spread < WIDEST_SPREAD and verdicts == 1 for _, _, spread, verdicts in rows)


if __name__ == "__main__":
    if "--once" in sys.argv:
        print(readings())
    else:
        sys.exit(not (is_quick() & is_steady()))
