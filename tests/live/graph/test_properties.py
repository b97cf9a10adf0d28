import re

import numpy as np
from helpers import check_sums, follow, graphs, nodes, reachable
from hypothesis import given, settings

import memdig


def arrays_among(found):
    return {key: pair for key, pair in found.items() if type(pair[0]) is np.ndarray}


@settings(max_examples=150)
@given(graphs())
def test_every_array_is_found_once_by_a_shortest_path_that_evaluates(graph):
    root, held = graph
    expected = arrays_among(reachable(root, held))
    found = memdig.find_arrays(root)
    assert sorted(map(id, found.values())) == sorted(expected)
    for path, array in found.items():
        assert follow(root, path) is array
        assert len(re.findall(r"[.\[]", path)) == expected[id(array)][1]


@settings(max_examples=150)
@given(graphs())
def test_each_buffer_is_counted_once_and_the_columns_add_up(graph):
    root, held = graph
    report = memdig.dig(root)
    alive = arrays_among(reachable(root, held, bases=True)).values()
    assert report.array_bytes == sum(array.nbytes for array, _ in alive if array.flags.owndata)
    assert report.total_bytes == memdig.sizeof(root)
    assert report == memdig.dig(root)
    check_sums(report)
    for array in report.arrays:
        assert all(follow(root, alias) is follow(root, array.path) for alias in array.aliases)


@settings(max_examples=150)
@given(graphs())
def test_retained_size_is_what_removing_the_node_frees(graph):
    root, held = graph
    report = memdig.dig(root)
    everything = reachable(root, held, bases=True)
    for node in list(nodes(report.root))[1:]:
        if "*" in node.path or "<" in node.path:
            continue
        part = follow(root, node.path)
        if id(part) not in everything:  # a shared dict's path is its instance's
            continue
        left = reachable(root, held, without=part, bases=True)
        freed = arrays_among({key: everything[key] for key in everything.keys() - left}).values()
        assert node.array_bytes == sum(a.nbytes for a, _ in freed if a.flags.owndata)
        without = memdig.dig(root, exclude_objects=[part]).total_bytes
        assert node.retained_bytes == report.total_bytes - without
