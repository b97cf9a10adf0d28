"""Time a snapshot beside its peers, and measure the working memory of a snapshot and of a report.

    python benchmarks/snapshot.py [peers] [memory] [chain]

Every figure comes from the first call in a fresh process. A time is the least processor time of
three such processes. Memory is how far the resident size rose, which needs Linux. `peers` needs
torch, pandas, transformers and guppy3. The exit status is 1 if a target is missed.
"""

import compileall
import gc
import json
import subprocess
import sys
import time
import warnings
import weakref
from pathlib import Path

import speed_workloads
from tabulate import tabulate

import memdig

RUNS = 3
TIMES_AS_FAST_AS_GUPPY, MOST_BYTES_AMONG_IMPORTS = 4, 150
# Each workload's objects, and the most bytes for each that `snapshot` or `dig` may take.
MEMORY_TARGETS = {
    "int_lists": (6_500_000, 45),
    "records": (4_000_000, 45),
    "json_lines": (4_000_000, 45),
    "cyclic": (4_000_000, 70),
}
LINKS, MOST_TIMES_A_SNAPSHOT = 1_000_000, 2


def watch(data):
    def empty_block():
        with memdig.watch():
            pass

    return empty_block


def holders_of_last_link(link):
    while link.next:
        link = link.next
    last = weakref.ref(link)
    return lambda: memdig.holders(last())


def guppy(data):
    from guppy import hpy

    heap = hpy().heap
    return lambda: heap().count


def muppy(data):
    from pympler import muppy, summary

    return lambda: summary.summarize(muppy.get_objects())


SNAPSHOT, DIG, GUPPY = "`memdig.snapshot()`", "`memdig.dig(x)`", "guppy3 `hpy().heap()`"
LAST_LINK, EVERY_LINK = "`memdig.holders(last_link)`", "`memdig.holders(Link)`"
PEERS = {
    SNAPSHOT: lambda data: memdig.snapshot,
    "`memdig.holders(x)`": lambda data: lambda: memdig.holders(PEERS),
    "`memdig.watch()`, both ends": watch,
    GUPPY: guppy,
    "pympler muppy, summarised": muppy,
    "`gc.collect()`": lambda data: gc.collect,
}
TOOLS = {
    **PEERS,
    DIG: lambda data: lambda: memdig.dig(data),
    LAST_LINK: holders_of_last_link,
    EVERY_LINK: lambda data: lambda: memdig.holders(speed_workloads.Link),
}


def status(name):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(name))


def measure_here(tool, workload, objects):
    warnings.simplefilter("ignore")  # the peers wake deprecated proxies
    data = getattr(speed_workloads, workload)(int(objects))
    call = TOOLS[tool](data)
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before, start = status("VmRSS"), time.process_time()
    result = call()
    seconds = time.process_time() - start
    print(json.dumps([seconds, status("VmHWM") - before, result if tool == GUPPY else None]))


def measure(tool, workload, objects=0, runs=RUNS):
    """Seconds, bytes, and for guppy3 how many objects it counted."""
    command = [sys.executable, __file__, "--child", tool, workload, str(objects)]
    return min(json.loads(subprocess.check_output(command).splitlines()[-1]) for _ in range(runs))


def show(rows, headers):
    print(tabulate(rows, headers, "github", disable_numparse=True), end="\n\n")


def peers():
    results = {tool: measure(tool, "imports") for tool in PEERS}
    objects = results[GUPPY][2]
    print(f"{objects:,} objects, as guppy3 counts them\n")
    rows = [[tool, f"{s:.2f} s", f"{peak / objects:.0f}"] for tool, (s, peak, _) in results.items()]
    show(rows, ["", "time", "bytes an object"])
    ratio, each = results[GUPPY][0] / results[SNAPSHOT][0], results[SNAPSHOT][1] / objects
    print(f"{ratio:.1f} times as fast as guppy3 (target: {TIMES_AS_FAST_AS_GUPPY})")
    print(f"{each:.0f} bytes an object (target: under {MOST_BYTES_AMONG_IMPORTS})\n")
    return ratio >= TIMES_AS_FAST_AS_GUPPY and each < MOST_BYTES_AMONG_IMPORTS


def memory():
    rows, is_met = [], True
    for workload, (objects, most) in MEMORY_TARGETS.items():
        results = [measure(tool, workload, objects, 1) for tool in (SNAPSHOT, DIG, GUPPY)]
        cells = [f"{peak / objects:.0f} B, {seconds:.2f} s" for seconds, peak, _ in results]
        rows.append([workload, f"{objects:,}", *cells, f"{most} B"])
        is_met &= all(peak <= most * objects for _, peak, _ in results[:2])
    show(rows, ["bytes an object", "objects", SNAPSHOT, DIG, GUPPY, "target"])
    return is_met


def chain():
    times = {tool: measure(tool, "linked", LINKS)[0] for tool in (SNAPSHOT, LAST_LINK, EVERY_LINK)}
    rows = [[tool, f"{s:.2f} s", f"{s / times[SNAPSHOT]:.1f}"] for tool, s in times.items()]
    show(rows, [f"{LINKS:,} links", "time", f"ratio (target: {MOST_TIMES_A_SNAPSHOT})"])
    return max(times.values()) <= MOST_TIMES_A_SNAPSHOT * times[SNAPSHOT]


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        measure_here(*sys.argv[2:])
    else:
        # As an installer does, and has done for the peers. A first call imports much of memdig.
        compileall.compile_dir(Path(memdig.__file__).parent, quiet=1)
        parts = {part.__name__: part for part in (peers, memory, chain)}
        are_met = [parts[name]() for name in sys.argv[1:] or parts]
        sys.exit(not all(are_met))
