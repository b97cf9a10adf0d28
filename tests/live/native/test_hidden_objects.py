"""Python objects that a handle holds without showing them to the collector."""

from collections import deque

import numpy as np
import pytest
from helpers import MB, Box, codes

import memdig

rpds = pytest.importorskip("rpds")
pytestmark = [pytest.mark.linux, pytest.mark.needs_gil]


def about(size):
    return pytest.approx(size, abs=10_000)


def with_its_dict(obj):
    vars(obj)
    return obj


HOLDERS = {
    "instance": lambda data: Box(number=1, data=data),
    "instance with a dict": lambda data: with_its_dict(Box(number=1, data=data)),
    "dict of an instance": lambda data: vars(Box(number=1, data=data)),
    "tuple": lambda data: (1, data),
    "list": lambda data: [1, 2, data],
    "dict": lambda data: {1: 2, 3: data},
    "dict of names": lambda data: {"a": 1, "b": data},
    "deque": lambda data: deque([data]),
    "view": lambda data: data[:2],
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_an_array_in_an_object_that_a_handle_hides_is_counted(holder):
    report = memdig.dig(rpds.List([HOLDERS[holder](np.ones(MB))]))
    assert (codes(report), report.total_bytes) == ([], about(8 * MB))


def test_one_large_handle_among_a_thousand_small_ones_is_found():
    maps = [rpds.HashTrieMap({"key": n}) for n in range(1000)]
    maps[637] = rpds.HashTrieMap({"key": np.empty(12_500_000)})
    report = memdig.dig(maps)
    assert [(row.path, row.held_bytes) for row in report.arrays] == [("[637]", about(100 * MB))]


def test_an_object_in_a_cycle_is_counted_though_it_outlives_the_handle():
    box = Box(data=np.ones(MB))
    box.itself, handles = box, [rpds.List([1]), rpds.List([box])]
    del box
    report = memdig.dig(handles)
    assert report.complete
    assert [(row.path, row.held_bytes) for row in report.arrays] == [("[1]", about(8 * MB))]


def test_an_array_that_is_also_held_elsewhere_counts_once():
    data = np.ones(MB)
    handle = rpds.List([(1, data)])
    report = memdig.dig(handle)
    assert (codes(report), report.total_bytes) == (["estimate"], about(8 * MB))
    assert memdig.sizeof([handle, data, rpds.List([data])]) == about(8 * MB)


def test_a_handle_that_a_handle_hides_is_measured_too():
    inner = rpds.List([np.ones(MB)])
    assert memdig.dig(rpds.List([inner])).total_bytes == about(8 * MB)


def test_what_belongs_to_the_program_is_not_a_handle_s():
    assert memdig.sizeof(rpds.List([np, Box, np.ones, np.sctypeDict, None])) < 2000


def test_tuples_are_counted_though_python_keeps_freed_ones_for_reuse():
    handle = rpds.List([[(n,) * 10 for n in range(1000, 2000)]])
    assert memdig.sizeof(handle) == pytest.approx(1000 * (128 + 32 + 8), rel=0.05)
