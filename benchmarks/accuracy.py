"""Set each tool's size for an object beside what the allocator frees when it is deleted.

    python benchmarks/accuracy.py [--tools memdig,pympler,...] [NAME_PREFIX ...]

The tool "native" is memdig with native=True. It needs Linux with glibc 2.33 or later, and exits 1
if memdig is ever wrong without saying so.
"""

import argparse
import contextlib
import ctypes
import gc
import importlib
import multiprocessing
import os
import pickle
import re
import struct
import sys
import time
import tracemalloc
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import accuracy_handles
from accuracy_cases import CASES
from tabulate import tabulate

TOLERANCE = 0.05
NOISE_BYTES = 20_000
OURS = ("memdig", "native")
MODULES = {"native": "memdig", "pympler": "pympler.asizeof"}

# Read at start-up only. They route Python's objects through malloc, and stop allocators and thread
# pools from holding on to what has been freed.
SETTINGS = {
    "PYTHONMALLOC": "malloc",
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0",
    "_RJEM_MALLOC_CONF": "background_thread:false,dirty_decay_ms:0,muzzy_decay_ms:0",
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1"),
}


class _MallocTotals(ctypes.Structure):
    _fields_ = (("raw", ctypes.c_ubyte * 80),)


def malloc_bytes():
    """malloc's blocks in use, with Arrow's pool and shared mappings, which go around it."""
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = _MallocTotals
    *_, mapped, _, _, in_heap, _, _ = struct.unpack("10N", bytes(mallinfo2()))
    shared = re.findall(r"^(\w+)-(\w+) ...s", Path("/proc/self/maps").read_text(), re.MULTILINE)
    pool = sys.modules["pyarrow"].total_allocated_bytes() if "pyarrow" in sys.modules else 0
    return mapped + in_heap + pool + sum(int(end, 16) - int(start, 16) for start, end in shared)


def resident_bytes():
    """For a library with an allocator of its own."""
    ctypes.CDLL(None).malloc_trim(0)
    summary = Path("/proc/self/smaps_rollup").read_text()
    return 1024 * int(re.search(r"Anonymous: +(\d+)", summary)[1])


def traced_bytes():
    """For many small objects, where malloc's bookkeeping would be much of the answer."""
    return tracemalloc.get_traced_memory()[0]


def running_threads():
    running = 0
    for task in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):  # it has ended
            running += "(running)" in (task / "status").read_text()
    return running


def settled(account):
    """Its reading once the other threads rest. Arrow's free their buffers after a read returns."""
    gc.collect()
    before = None
    while True:
        time.sleep(0.01)
        is_alone = running_threads() == 1
        now = account()
        if is_alone and before is not None and abs(now - before) < NOISE_BYTES:
            return now
        before = now


def freed(name):
    make = CASES[name]
    account = {"malloc": malloc_bytes, "resident": resident_bytes, "tracemalloc": traced_bytes}
    if make.oracle == "tracemalloc":
        tracemalloc.start()
    subject = make()
    held = settled(account[make.oracle])
    del subject
    return held - settled(account[make.oracle])


def sized(name, tool):
    """The tool's size, and what it says of that size: "exact", "estimate" or "incomplete"."""
    subject, module = CASES[name](), MODULES.get(tool, tool)
    library = importlib.import_module(module)
    if tool in OURS:
        report = library.dig(subject, native=tool == "native")
        claim = "exact" if report.exact else "estimate" if report.complete else "incomplete"
        return report.total_bytes, claim
    methods = {
        "pympler": lambda: library.asizeof(subject),
        "objsize": lambda: library.get_deep_size(subject),
        "guppy": lambda: library.hpy().iso(subject).domisize,
        "pickle": lambda: len(pickle.dumps(subject)),
    }
    return methods[tool](), "exact"


def apart(function, *arguments):
    """Call it in a forked process, so that it starts from an untouched heap."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(function, *arguments).result()


def judge(name, tool, truth):
    try:
        size, claim = apart(sized, name, tool)
    except Exception:
        return "error", "error"
    if abs(size - truth) <= TOLERANCE * truth and claim != "incomplete":
        return "right", f"**{size / truth:.2f}**"
    if claim == "exact":
        return "silently wrong", f"{size / truth:.2f}"
    return "flagged", f"{size / truth:.2f}, flagged"


def compare(names, tools):
    """Print one table, and say whether memdig was wrong without saying so."""
    rows, verdicts = [], {tool: [] for tool in tools}
    for name in names:
        for module in CASES[name].imports:
            importlib.import_module(module)
        gc.collect()
        gc.freeze()
        truth = apart(freed, name)
        rows.append([name.replace("_", " "), f"{truth / 1e6:.1f} MB"])
        for tool in tools:
            verdict, cell = judge(name, tool, truth)
            verdicts[tool].append(verdict)
            rows[-1].append(cell)
    for verdict in ("right", "flagged", "silently wrong", "error"):
        rows.append([f"**{verdict}**", "", *(verdicts[tool].count(verdict) for tool in tools)])
    print(tabulate(rows, ["object", "freed", *tools], "github", disable_numparse=True), end="\n\n")
    return any({"silently wrong", "error"} & set(verdicts.get(tool, ())) for tool in OURS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*", default=[""])
    parser.add_argument("--tools", default="memdig,native,pympler,objsize,guppy,pickle")
    options = parser.parse_args()
    tools = options.tools.split(",")
    warnings.simplefilter("ignore")
    names = [name for name in CASES if name.startswith(tuple(options.prefixes))]
    handles = [name for name in names if CASES[name].__module__ == accuracy_handles.__name__]
    tables = [
        ([name for name in names if name not in handles], [t for t in tools if t != "native"]),
        (handles, tools),
    ]
    return any([compare(*table) for table in tables if all(table)])  # noqa: C419 - print both


if __name__ == "__main__":
    if not SETTINGS.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, *sys.argv], {**os.environ, **SETTINGS})
    sys.exit(main())
