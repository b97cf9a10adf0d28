import collections.abc

import numpy as np
import pytest
from helpers import Box, check_sums, paths

import memdig
from memdig._api.objects import graph_of
from memdig._live.graph.select import Selector
from memdig._live.walk.scope import Scope
from memdig._model.paths import PathPattern


def bytes_under(obj, pattern):
    return Selector(graph_of(obj, Scope())).bytes_under(PathPattern(pattern))


class Layer(Box):
    pass


@pytest.fixture
def model():
    layers = [Layer(weight=np.ones(100), grad=np.ones(100)) for _ in range(2)]
    model = Box(layers=layers, cache={"x": np.ones(1000), "first": layers[0].weight})
    for layer in layers:
        layer.parent = model
    return model


WEIGHTS = {".layers[0].weight", ".layers[1].weight"}
GRADS = {".layers[0].grad", ".layers[1].grad"}


@pytest.mark.parametrize(
    ("exclude", "left"),
    [
        (".cache", WEIGHTS | GRADS),
        ([".cache", "*.grad"], WEIGHTS),
        ([".layers[*]"], {".cache['x']", ".cache['first']"}),
        (
            [".layers[1]*", ".cache['first']"],
            {".cache['x']", ".layers[0].weight", ".layers[0].grad"},
        ),
        ([".cach", ".layers[*].weight", "*first*"], GRADS | {".cache['x']"}),
        ([""], set()),
    ],
)
def test_by_path(model, exclude, left):
    report = memdig.dig(model, exclude=exclude)
    assert paths(report) == left
    check_sums(report)


def test_by_type_whether_or_not_instances_have_dicts(model):
    assert paths(memdig.dig(model, exclude_types=[Layer])) == {".cache['x']", ".cache['first']"}
    assert memdig.dig(model, exclude_types=np.ndarray).array_bytes == 0
    vars(model.layers[0])
    for mapping in (dict, collections.abc.Mapping):
        assert paths(memdig.dig(model, exclude_types=[mapping])) == WEIGHTS | GRADS


def test_by_object_along_with_its_views():
    data = np.ones(10_000)
    report = memdig.dig(Box(data=data, head=data[:5], own=np.ones(1)), exclude_objects=[data])
    assert (paths(report), report.array_bytes) == ({".head", ".own"}, 8)


def test_what_is_excluded_raises_no_doubt():
    import ctypes

    assert memdig.dig(Box(handle=ctypes.c_void_p(4096)), exclude=".handle").exact


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"exclude": [3]}, "must be text"),
        ({"exclude": None}, "must be text"),
        ({"exclude_types": ["Layer"]}, "takes classes"),
        ({"exclude_objects": np.ones(3)}, r"write exclude_objects=\[x\]"),
    ],
)
def test_bad_arguments_name_the_cause(options, cause):
    with pytest.raises(memdig.MemdigError, match=cause):
        memdig.dig([], **options)


def test_bytes_under_a_pattern_do_not_go_back_up(model):
    under = {text: bytes_under(model, text) for text in (".layers[1]", "*.weight", ".nothing")}
    assert 1600 < under[".layers[1]"] < 2200
    assert under["*.weight"] == 2 * memdig.sizeof(np.ones(100))
    assert under[".nothing"] is None


def test_one_match_counts_what_lies_above_another():
    inner = {"big": np.zeros(100_000), "w": np.zeros(1)}
    assert bytes_under({"a": inner, "b": {"w": [inner]}}, "*['w']") > 800_000


@pytest.mark.parametrize(
    ("pattern", "path", "matches", "covers"),
    [
        (".a[*].b", ".a[10].b", True, True),
        (".a[*].b", ".a[1].b.c", False, True),
        (".a[*].b", ".a[1].bc", False, False),
        (".a[01]", ".a0", False, False),
        (".a", "xa", False, False),
        ("/group", "/group/x", False, True),
        ("/group", "/groups", False, False),
        ("*a*a*a*a*a*a*a*a*a*b", "a" * 500, False, False),
        ("ab*ba", "aba", False, False),
    ],
)
def test_only_the_star_is_special(pattern, path, matches, covers):
    compiled = PathPattern(pattern)
    assert (compiled.matches(path), compiled.covers(path)) == (matches, covers)
    assert compiled.accepts(compiled.advance(compiled.start, path)) == matches
