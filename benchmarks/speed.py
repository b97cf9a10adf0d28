"""Time memdig beside pympler and guppy3, and measure its working memory.

    python benchmarks/speed.py [peers] [libraries] [excluding] [budgets] [scaling] [small]

Every figure comes from a fresh process that builds its own graph, so no tool sees an object that
another has touched. A time is the least processor time of three such processes, after a warm-up on
a tiny graph. The exit status is 1 if a report is less than 15 times as fast as pympler.

Other aims, which are printed but too noisy to check: `exclude` at most doubles the time of `dig`,
and a small model's report takes under 1 ms.
"""

import gc
import json
import os
import statistics
import subprocess
import sys
import time
import timeit
import tracemalloc

import numpy as np
import speed_workloads
from tabulate import tabulate

MILLION = 1_000_000
RUNS = 3
TIMES_AS_FAST_AS_PYMPLER = 15
WORKLOADS = {"records": MILLION, "cyclic": MILLION, "arrays": 180_000, "strings": MILLION}
LIBRARIES = {
    "tensors": 20_000,
    "forest": 2000,
    "series": 5000,
    "labelled_series": 5000,
    "frames": 2000,
}
PATTERNS = [
    ("records", "[*]['tags']"),
    ("records", "*.absent"),
    ("cyclic", "*.weight"),
    ("strings", "[5]"),
    ("keyed", "['key 1*']"),
]


def tool_named(name):
    name, _, pattern = name.partition(" ")
    if name == "pympler":
        from pympler.asizeof import asizeof

        return asizeof
    if name == "guppy3":
        from guppy import hpy

        heap = hpy()
        return lambda graph: heap.iso(graph).domisize
    import memdig
    from memdig.testing import assert_footprint

    return {
        "sizeof": memdig.sizeof,
        "pure": memdig.sizeof,
        "dig": lambda graph: memdig.dig(graph, exclude=[pattern] if pattern else []),
        "report": lambda graph: repr(memdig.dig(graph)),
        "budget": lambda graph: assert_footprint(graph, paths={pattern: "1 TB"}),
    }[name]


def measure_here(quantity, tool_name, workload, objects):
    tool, build = tool_named(tool_name), getattr(speed_workloads, workload)
    tool(build(30))
    graph = build(int(objects))
    gc.collect()
    if quantity == "bytes":
        tracemalloc.start()
        tool(graph)
        return tracemalloc.get_traced_memory()[1]
    start = time.process_time()
    tool(graph)
    return time.process_time() - start


def measure(quantity, tool, workload, objects, runs=RUNS):
    command = [sys.executable, __file__, "--child", quantity, tool, workload, str(objects)]
    environment = os.environ | {"MEMDIG_PURE_PYTHON": str(int(tool == "pure"))}
    results = (subprocess.check_output(command, env=environment) for _ in range(runs))
    return min(map(json.loads, results))


def show(rows, headers):
    sides = ["left", *["right"] * (len(headers) - 1)]
    print(tabulate(rows, headers, "pipe", disable_numparse=True, colalign=sides), end="\n\n")


def milliseconds(seconds):
    return f"{seconds * 1000:.0f} ms"


def peers():
    tools = ["pympler", "guppy3", "sizeof", "report", "pure"]
    times = {
        workload: {tool: measure("seconds", tool, workload, size) for tool in tools}
        for workload, size in WORKLOADS.items()
    }
    rows = [[name, *map(milliseconds, row.values())] for name, row in times.items()]
    for peer in tools[:2]:
        ratios = (
            statistics.geometric_mean(row[peer] / row[tool] for row in times.values())
            for tool in tools
        )
        rows.append([f"times as fast as {peer}", *(f"{ratio:.1f}" for ratio in ratios)])
    show(rows, ["", "pympler", "guppy3", "sizeof", "repr(dig)", "sizeof, pure Python"])
    ratio = statistics.geometric_mean(row["pympler"] / row["report"] for row in times.values())
    print(f"repr(dig): {ratio:.1f} times as fast as pympler (target: {TIMES_AS_FAST_AS_PYMPLER})\n")
    return ratio < TIMES_AS_FAST_AS_PYMPLER


def libraries():
    rows = []
    for workload, size in LIBRARIES.items():
        times = [measure("seconds", tool, workload, size) for tool in ("pympler", "sizeof", "dig")]
        name = f"{workload.replace('_', ' ')}, {size:,}"
        rows.append([name, *map(milliseconds, times), f"{times[1] / times[0]:.2f}"])
    show(rows, ["", "pympler", "sizeof", "dig", "sizeof / pympler"])


def excluding():
    rows = []
    for workload, pattern in PATTERNS:
        times = [measure("seconds", tool, workload, MILLION) for tool in ("dig", f"dig {pattern}")]
        ratio = f"{times[1] / times[0]:.1f}"
        rows.append([f"{workload}, `{pattern}`", *map(milliseconds, times), ratio])
    show(rows, ["", "dig", "with exclude", "ratio"])


def budgets():
    rows = []
    for pattern in ("*.data", "*['shared']", ".children[*]"):
        times = [measure("seconds", f"budget {pattern}", "family", n) for n in (10_000, 100_000)]
        rows.append([f"`{pattern}`", *map(milliseconds, times), f"{times[1] / times[0]:.1f}"])
    show(rows, ["", "10,000 branches", "100,000 branches", "ratio"])


def scaling():
    cases = [(name, size) for name in ("records", "cyclic", "strings") for size in (1e6, 1e7)]
    cases += [("arrays", 180_000), ("chain", 200_000), ("chain", 2_000_000)]
    rows = []
    for workload, size in cases:
        row = [workload, f"{size:,.0f}"]
        for tool in ("sizeof", "report"):
            seconds = measure("seconds", tool, workload, int(size), RUNS if size < 1e7 else 1)
            peak = measure("bytes", tool, workload, int(size), 1)
            row += [f"{seconds / size * 1e9:.0f} ns", f"{peak / size:.0f} B"]
        rows.append(row)
    show(rows, ["", "objects", "sizeof", "memory", "repr(dig)", "memory"])


def small():
    from sklearn.datasets import load_iris
    from sklearn.linear_model import LogisticRegression

    subjects = {
        "a fitted LogisticRegression": LogisticRegression(max_iter=999).fit(
            *load_iris(return_X_y=True)
        ),
        "an array of 8 kB": np.zeros(1000),
        "an array of 8 GB": np.zeros(10**9),
    }
    tools = list(map(tool_named, ("sizeof", "dig", "report")))
    rows = [
        [name, *(_microseconds(t, subject) for t in tools)] for name, subject in subjects.items()
    ]
    show(rows, ["", "sizeof", "dig", "repr(dig)"])


def _microseconds(tool, subject):
    return f"{min(timeit.repeat(lambda: tool(subject), number=1, repeat=1000)) * 1e6:.0f} µs"


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        print(measure_here(*sys.argv[2:]))
    else:
        parts = {f.__name__: f for f in (peers, libraries, excluding, budgets, scaling, small)}
        are_missed = [parts[name]() for name in sys.argv[1:] or parts]
        sys.exit(any(are_missed))
