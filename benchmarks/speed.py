"""Time memdig beside pympler and guppy3, and measure its working memory.

    python benchmarks/speed.py [peers] [scaling] [small]

Every figure comes from a fresh process that builds its own graph, so no tool sees an object that
another has touched. A time is the best of three such processes, after a warm-up on a tiny graph.
"""

import gc
import json
import os
import random
import statistics
import subprocess
import sys
import time
import timeit
import tracemalloc

import numpy as np
from tabulate import tabulate

MILLION = 1_000_000
RUNS = 3


class Vertex:
    def __init__(self, weight):
        self.weight = weight
        self.left = self.right = None


class Layer:
    def __init__(self):
        self.weights = np.ones(16)
        self.head = self.weights[:4]


def records(objects):
    return [
        {"id": 1000 + n, "name": f"user {n}", "score": n / 7, "tags": [f"a{n}", f"b{n}"]}
        for n in range(objects // 7)
    ]


def cyclic(objects):
    choose = random.Random(0).choice
    vertices = [Vertex(n / 3) for n in range(objects // 2)]
    for vertex in vertices:
        vertex.left, vertex.right = choose(vertices), choose(vertices)
    return vertices


def arrays(objects):
    return [Layer() for _ in range(objects // 3)]


def strings(objects):
    return [f"string number {n}" for n in range(objects)]


def chain(objects):
    link = None
    for _ in range(objects):
        link = [link]
    return link


WORKLOADS = {"records": MILLION, "cyclic": MILLION, "arrays": 180_000, "strings": MILLION}


def tool_named(name):
    if name == "pympler":
        from pympler.asizeof import asizeof

        return asizeof
    if name == "guppy3":
        from guppy import hpy

        heap = hpy()
        return lambda graph: heap.iso(graph).domisize
    import memdig

    return (lambda graph: repr(memdig.dig(graph))) if name == "report" else memdig.sizeof


def measure_here(quantity, tool_name, workload, objects):
    tool, build = tool_named(tool_name), globals()[workload]
    tool(build(30))
    graph = build(int(objects))
    gc.collect()
    if quantity == "bytes":
        tracemalloc.start()
        tool(graph)
        return tracemalloc.get_traced_memory()[1]
    start = time.perf_counter()
    tool(graph)
    return time.perf_counter() - start


def measure(quantity, tool, workload, objects, runs=1):
    command = [sys.executable, __file__, "--child", quantity, tool, workload, str(objects)]
    environment = os.environ | {"MEMDIG_PURE_PYTHON": str(int(tool == "pure"))}
    results = (subprocess.check_output(command, env=environment) for _ in range(runs))
    return min(map(json.loads, results))


def peers():
    tools = ["pympler", "guppy3", "sizeof", "report", "pure"]
    times = {
        workload: {tool: measure("seconds", tool, workload, size, RUNS) for tool in tools}
        for workload, size in WORKLOADS.items()
    }
    rows = [
        [name, *(f"{row[tool] * 1000:.0f} ms" for tool in tools)] for name, row in times.items()
    ]
    for peer in tools[:2]:
        ratios = (
            statistics.geometric_mean(row[peer] / row[tool] for row in times.values())
            for tool in tools
        )
        rows.append([f"times as fast as {peer}", *(f"{ratio:.1f}" for ratio in ratios)])
    headers = ["", "pympler", "guppy3", "sizeof", "repr(dig)", "sizeof, pure Python"]
    print(tabulate(rows, headers, "github", disable_numparse=True), end="\n\n")


def scaling():
    cases = [(name, size) for name in ("records", "cyclic", "strings") for size in (1e6, 1e7)]
    cases += [("arrays", 180_000), ("chain", 200_000), ("chain", 2_000_000)]
    rows = []
    for workload, size in cases:
        row = [workload, f"{size:,.0f}"]
        for tool in ("sizeof", "report"):
            seconds = measure("seconds", tool, workload, int(size), RUNS)
            peak = measure("bytes", tool, workload, int(size))
            row += [f"{seconds / size * 1e9:.0f} ns", f"{peak / size:.0f} B"]
        rows.append(row)
    headers = ["", "objects", "sizeof", "memory", "repr(dig)", "memory"]
    print(tabulate(rows, headers, "github", disable_numparse=True), end="\n\n")


def small():
    from sklearn.datasets import load_iris
    from sklearn.linear_model import LogisticRegression

    import memdig

    subjects = {
        "a fitted LogisticRegression": LogisticRegression(max_iter=999).fit(
            *load_iris(return_X_y=True)
        ),
        "an array of 8 kB": np.zeros(1000),
        "an array of 8 GB": np.zeros(10**9),
    }
    tools = memdig.sizeof, memdig.dig, tool_named("report")
    rows = [
        [name, *(_microseconds(t, subject) for t in tools)] for name, subject in subjects.items()
    ]
    print(tabulate(rows, ["", "sizeof", "dig", "repr(dig)"], "github"), end="\n\n")


def _microseconds(tool, subject):
    return f"{min(timeit.repeat(lambda: tool(subject), number=100, repeat=7)) * 1e4:.0f} µs"


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        print(measure_here(*sys.argv[2:]))
    else:
        parts = {"peers": peers, "scaling": scaling, "small": small}
        for name in sys.argv[1:] or parts:
            parts[name]()
