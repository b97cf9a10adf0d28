"""What the tests of live objects share."""

import gc
import subprocess
import sys
import textwrap
import tracemalloc

import numpy as np
from hypothesis import strategies as st

MB = 1_000_000


class Box:
    def __init__(self, **attributes):
        for name, value in attributes.items():
            setattr(self, name, value)


def paths(report):
    return {array.path for array in report.arrays}


def row(report, path):
    [found] = [array for array in report.arrays if array.path == path]
    return found


def codes(report):
    return [finding.code for finding in report.findings]


def nodes(node):
    yield node
    for child in node.children:
        yield from nodes(child)


def node_at(report, path):
    [found] = [node for node in nodes(report.root) if node.path == path]
    return found


def follow(obj, path):
    return eval("obj" + path, {"obj": obj})


def settle():
    """Free garbage, and the cache that keeps names which C code has looked attributes up by."""
    gc.collect()
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()


def allocated(make):
    """An object, and the bytes that tracemalloc says it holds."""
    make()  # fills the caches and free lists that a first call would be charged for
    settle()
    tracemalloc.start()
    try:
        made = make()
        settle()
        return made, tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def peak_while(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def run_python(source, *arguments, **options):
    """Run a program in a fresh interpreter, and return what it printed."""
    command = [sys.executable, "-c", textwrap.dedent(source), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def check_sums(report):
    """What holds for every report."""
    assert sum(array.held_bytes for array in report.arrays) == report.array_bytes
    assert sum(report.by_kind.values()) == sum(report.by_type.values()) == report.total_bytes
    assert report.root.retained_bytes == report.total_bytes
    assert len(paths(report)) == len(report.arrays)
    held = [array.held_bytes for array in report.arrays]
    assert held == sorted(held, reverse=True)
    assert min(held, default=0) >= 0
    for node in nodes(report.root):
        below = sum(child.retained_bytes for child in node.children)
        assert below + node.omitted_bytes <= node.retained_bytes
        assert node.array_bytes <= node.retained_bytes


class Slotted:
    __slots__ = ("a", "b", "c", "d", "e", "f", "g")


class Cell:
    pass


_VIEWS = [
    lambda a: a,
    lambda a: a[1::2],
    lambda a: a[::-1][:3],
    lambda a: a.reshape(2, -1).T,
    lambda a: np.broadcast_to(a[:2], (7, 2)),
    lambda a: a.view(np.uint8)[3:],
]


@st.composite
def graphs(draw):
    """A random cyclic graph: its root, and for each container's id the objects that it holds."""
    owners = [np.zeros(2 * draw(st.integers(1, 500))) for _ in range(draw(st.integers(1, 5)))]
    views = st.tuples(st.sampled_from(_VIEWS), st.integers(0, len(owners) - 1))
    leaves = [view(owners[at]) for view, at in draw(st.lists(views, min_size=1, max_size=8))]
    makers = st.sampled_from([list, dict, Cell, Slotted, lambda: np.empty(7, object)])
    containers = [make() for make in draw(st.lists(makers, min_size=1, max_size=12))]
    everything = containers + leaves
    held = {}
    for container in containers:
        picks = draw(st.lists(st.integers(0, len(everything) - 1), max_size=7))
        held[id(container)] = [everything[at] for at in picks]
        for at, (name, item) in enumerate(zip("abcdefg", held[id(container)], strict=False)):
            if type(container) is list:
                container.append(item)
            elif type(container) is dict:
                container[name] = item
            elif type(container) is np.ndarray:
                container[at] = item
            else:
                setattr(container, name, item)
        if type(container) is Cell and draw(st.booleans()):
            vars(container)
    return containers[0], held


def reachable(root, held, *, without=None, bases=False):
    """By id, the objects of a drawn graph that the root reaches, and their distances from it."""
    found, queue = {id(root): (root, 0)}, [root]
    for obj in queue:
        base = [obj.base] if bases and getattr(obj, "base", None) is not None else []
        for item in held.get(id(obj), []) + base:
            if id(item) not in found and item is not without:
                found[id(item)] = item, found[id(obj)][1] + 1
                queue.append(item)
    return found
