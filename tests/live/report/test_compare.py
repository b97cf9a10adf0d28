import mmap
import pickle
import sys
import threading

import numpy as np
import pytest
from helpers import MB, Box, peak_while
from pympler.asizeof import asizeof

import memdig


class Subclass(np.ndarray):
    pass


class Forgetful:
    def __init__(self):
        self.kept, self.cache = np.ones(1000), np.ones(MB)

    def __getstate__(self):
        return {"kept": self.kept}


def test_each_number_is_its_method_s_and_memdig_measures_first():
    obj = Box(a=np.ones(1000), b="text")
    before = memdig.sizeof(obj)
    sizes = memdig.compare_sizes(obj)
    assert (sizes.total_bytes, sizes.array_bytes) == (before, 8000)
    assert sizes.pickle_bytes == len(pickle.dumps(obj, 5))
    assert (sizes.getsizeof_bytes, sizes.pympler_bytes) == (sys.getsizeof(obj), asizeof(obj))
    assert sizes.pickle_parts == {
        ".a": len(pickle.dumps(obj.a, 5)),
        ".b": len(pickle.dumps("text", 5)),
    }
    assert "run the object's code" in repr(sizes)
    assert "8.1 kB" in sizes.table(si=True)


@pytest.mark.parametrize(
    "form",
    [
        lambda a: a,
        lambda a: a[::2],
        lambda a: a.T[1:],
        lambda a: a.view(Subclass),
        lambda a: a.view("M8[s]"),
    ],
)
def test_large_arrays_are_not_copied(form):
    obj = [form(np.ones((2000, 1000)))]
    expected = len(pickle.dumps(obj, 5))
    assert memdig.compare_sizes(obj).pickle_bytes == expected
    assert peak_while(lambda: memdig.compare_sizes(obj)) < MB


def test_a_method_that_fails_gives_none_and_the_reason():
    sizes = memdig.compare_sizes(Box(fine=1, lock=threading.Lock()))
    assert (sizes.pickle_bytes, sizes.pickle_parts[".lock"]) == (None, None)
    assert "cannot pickle" in sizes.reasons["pickle"]
    assert "pickle gave no size" in repr(sizes)

    class Broken:
        def __sizeof__(self):
            return -1

    assert memdig.compare_sizes(Broken()).getsizeof_bytes is None


def test_pickle_is_not_tried_where_it_would_crash_or_explode():
    mapping = mmap.mmap(-1, MB)
    closed = np.ndarray(MB, "u1", mapping)
    mapping.close()
    for obj, cause in ((closed, "closed"), (np.broadcast_to(1.0, (MB, MB)), "7.3 TiB")):
        sizes = memdig.compare_sizes([obj])
        assert sizes.pickle_bytes is None
        assert cause in sizes.reasons["pickle"]
        with pytest.raises(memdig.MemdigError, match=cause):
            memdig.get_node_size([obj])


def many_views():
    data = np.ones(MB // 8)
    return {"views": [data[n:] for n in range(9)]}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (many_views, "views out as copies"),
        (lambda: {"head": np.ones(MB)[:3]}, "alive that pickle does not write"),
        (Forgetful, "drops 7.6 MiB of state, at .cache"),
        (lambda: [n / 2 for n in range(20_000)], "without the headers"),
    ],
)
def test_a_large_gap_is_explained(make, cause):
    [note] = [note for note in memdig.compare_sizes(make()).notes if "ickl" in note]
    assert cause in note


class Node:
    shared = np.zeros(2)

    def __init__(self):
        self._cov_mtx = Box(_avg=np.zeros(10), _cov_mtx=np.zeros((10, 10)))
        self.v = np.zeros((10, 10), "f4")


def test_dig_node():
    node = Node()
    arrays, text = memdig.dig_node(node)
    assert arrays["_cov_mtx._avg"][0] == 80
    assert arrays["shared"][1] is Node.shared
    assert text.splitlines() == [
        "_cov_mtx._avg:      80 bytes",
        "_cov_mtx._cov_mtx: 800 bytes",
        "shared:             16 bytes",
        "v:                 400 bytes",
        "Total 4 arrays (1296 bytes)",
    ]
    assert memdig.dig_node(Box()) == ({}, "Total 0 arrays (0 bytes)")


def test_get_node_size():
    node = Node()
    size = len(pickle.dumps(node, 2))
    assert memdig.get_node_size(node) == size
    assert memdig.get_node_size_str(node) == f"{size / 1024:.1f} KiB"
    assert memdig.get_node_size_str(node, si_units=True) == f"{size / 1000:.1f} kB"
