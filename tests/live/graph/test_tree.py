import pickle
import random
import types

import numpy as np
import pytest
from helpers import Box, check_sums, node_at, nodes

import memdig


def child_paths(node):
    return [(child.path, child.count) for child in node.children]


def test_shared_memory_sits_under_the_common_owner():
    shared = np.ones(10_000)
    report = memdig.dig(Box(pair=Box(left=Box(w=shared), right=[shared]), other=np.ones(10)))
    node = node_at(report, ".pair").children[0]
    assert (node.path, node.shared_by) == (".pair.left.w", (".pair.left.w", ".pair.right[0]"))
    assert node_at(report, ".pair.left").retained_bytes < 1000
    assert "shared by .pair.left.w, .pair.right[0]" in report.tree()


def test_a_buffer_behind_two_views_is_shared_between_them():
    data = np.ones(10_000)
    node = memdig.dig({"a": data[:5000], "b": data[5000:]}).root.children[0]
    assert (node.array_bytes, node.shared_by) == (80_000, ("['a']", "['b']"))


def test_a_reference_back_from_inside_is_not_sharing():
    inner = Box(data=np.ones(100))
    inner.child = Box(parent=inner)
    assert node_at(memdig.dig([inner]), "[0]").shared_by == ()


def test_like_siblings_fold_with_what_they_hold():
    class Layer(Box):
        pass

    model = Box(layers=[Layer(weight=np.ones(1000), bias=np.ones(10)) for _ in range(100)])
    vars(model.layers[3])
    report = memdig.dig(model)
    assert child_paths(node_at(report, ".layers")) == [(".layers[*]", 100)]
    weights = node_at(report, ".layers[*].weight")
    assert (weights.count, weights.array_bytes, weights.type) == (100, 800_000, "numpy.ndarray")
    assert ".layers[*]" in report.tree() and "×100" in report.tree()


def test_records_fold_though_their_keys_are_different_objects():
    records = [{"".join(["na", "me"]): "x" * 100 + str(n)} for n in range(50)]
    assert node_at(memdig.dig(records), "[*]['name']").count == 50


def test_string_keys_attributes_and_small_groups_never_fold():
    arrays = {f"k{n}": np.ones(10) for n in range(9)}
    for obj in (arrays, Box(**arrays), list(arrays.values())[:4]):
        assert all(
            node.count == 1 for node in memdig.dig(obj).root.children if "<key" not in node.path
        )


def test_a_sibling_that_outweighs_the_rest_stands_alone():
    items = [np.ones(100_000 if n == 7 else 10) for n in range(20)]
    assert child_paths(memdig.dig(items).root) == [("[7]", 1), ("[*]", 19)]


def test_shared_siblings_fold_too():
    items = [np.ones(1000) for _ in range(30)]
    node = memdig.dig(types.SimpleNamespace(a=items, b=list(items))).root.children[0]
    assert (node.path, node.count, node.shared_by) == (".a[*]", 30, (".a[*]", ".b[*]"))


def tangle(count):
    choose, vertices = random.Random(0).choice, [Box() for _ in range(count)]
    for vertex in vertices:
        vertex.left, vertex.right = choose(vertices), choose(vertices)
    return vertices[0]


@pytest.mark.parametrize(
    "make",
    [
        lambda: [str(n) for n in range(100_000)],
        lambda: {str(n): [n] for n in range(50_000)},
        lambda: {str(n): {str(m): m / 2 for m in range(250)} for n in range(250)},
        lambda: tangle(50_000),
    ],
)
def test_the_stored_tree_is_small_and_prints_on_one_screen(make):
    report = memdig.dig(make())
    check_sums(report)
    assert len(list(nodes(report.root))) < 5000
    assert len(pickle.dumps(report)) < 1_000_000
    assert len(report.tree().splitlines()) <= 24


def test_depth_and_cutoff():
    report = memdig.dig({"big": {"x": np.ones(5000), "y": np.ones(5000)}, "small": np.ones(10)})
    assert "['big']['x']" in report.tree() and "['small']" not in report.tree()
    assert "['big']['x']" not in report.tree(depth=1)
    assert "['small']" in report.tree(cutoff=0)
    assert repr(report.tree()) == str(report.tree())
    for options in ({"cutoff": 5}, {"depth": -1}, {"top": "3"}):
        with pytest.raises(memdig.MemdigError):
            report.tree(**options)
