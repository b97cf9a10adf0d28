"""The accelerator gives leaves no nodes. The reference does, and is the truth here."""

import collections
import json
import random
import sysconfig

import numpy as np
import pytest
from helpers import Box, node_at, peak_while, run_python

import memdig
from memdig._api.objects import graph_of
from memdig._live.graph.select import Selector
from memdig._live.kernels import vectors
from memdig._live.process import census
from memdig._live.walk import leaves
from memdig._live.walk.scope import Scope
from memdig._model.paths import PathPattern

if sysconfig.get_config_var("Py_GIL_DISABLED"):
    pytest.skip("free-threaded builds use the Python walker", allow_module_level=True)
pytest.importorskip("memdig._live.kernels._speedups")

Pair = collections.namedtuple("Pair", "left right")


class Slotted:
    __slots__ = ("a", "b", "c")


class Shadowed:
    """Its property makes memdig look at each instance to name its attributes."""

    def __init__(self, **attributes):
        for name, value in attributes.items():
            object.__setattr__(self, name, value)

    def __getattr__(self, name):
        raise AttributeError(name)


class Reaching(Box):
    """Its adapter takes items out of a container that the walk may have read already."""


@memdig.register(Reaching)
def _(obj):
    taken = [*obj.into][:2] + ([*obj.into.values()][:2] if type(obj.into) is dict else [])
    return memdig.Contents(children={".taken": taken}, indexed={".first": taken[:1]}, sealed=True)


class Hiding(Box):
    pass


@memdig.register(Hiding)
def _(obj):
    return memdig.Contents(internals={"<hidden>": obj.hidden}, sealed=True)


@pytest.fixture(autouse=True)
def _in_the_smallest_walks(monkeypatch):
    monkeypatch.setattr(leaves, "FEWEST_OBJECTS", 0)


@pytest.fixture
def same(use_kernels):
    def check(measure):
        results = []
        for name in ("_speedups", "reference"):
            use_kernels(name)
            results.append(measure())
        assert results[0] == results[1]
        return results[0]

    return check


def thicket(seed):
    """Leaves of few sizes, so that parts tie, in every kind of parent and by every kind of path."""
    pick = random.Random(seed)
    made, containers = [np.ones(4)], [[pick.random()]]

    def item():
        return pick.choice(
            [
                pick.random,
                pick.random,
                lambda: pick.randrange(1000, 2000),
                lambda: 7 ** pick.choice([30, 31, 4000]),
                lambda: "xé€"[pick.randrange(3)] * pick.choice([2, 3, 2000]),
                lambda: pick.choice(made),
                lambda: pick.choice(makers[:3])() if pick.random() < 0.3 else (),
            ]
        )()

    def items():
        return [item() for _ in range(pick.choice([0, 1, 2, 4, 5, 6, 12]))]

    def container(made_now):
        containers.append(made_now)
        return made_now

    def attributes():
        return {name: item() for name in pick.sample("abc", pick.randrange(4))}

    def slotted():
        obj = Slotted()
        for name, value in attributes().items():
            setattr(obj, name, value)
        return obj

    def with_dict():
        obj = Box(**attributes())
        obj.__dict__ = dict(vars(obj))
        return obj

    makers = [
        lambda: container(items()),
        lambda: container(tuple(items())),
        lambda: container(attributes()),
        lambda: dict(enumerate(items(), 500)),
        lambda: {pick.random(): each for each in items()},
        lambda: [json.loads('{"name": "Ada", "age": 3600}') for _ in range(pick.randrange(8))],
        lambda: container(json.loads('{"name": 1.5, "other": [2.5]}')),
        lambda: [{f"k{n % 2}": item(), "v": item()} for n in range(pick.randrange(12))],
        lambda: {(pick.random(), str(pick.random())) for _ in range(pick.randrange(4))},
        lambda: {Box(x=item(), y=pick.random()) for _ in range(3)},
        lambda: Pair(item(), item()),
        lambda: collections.OrderedDict(attributes()),
        lambda: Box(**attributes()),
        lambda: Shadowed(**attributes()),
        lambda: Hiding(hidden=items()),
        lambda: Reaching(into=pick.choice(containers)),
        lambda: {json.dumps([n]): item() for n in range(pick.choice([3, 140]))},
        slotted,
        with_dict,
    ]
    for _ in range(200):
        made.append(pick.choice(makers)())
    return pick.sample(made, 60)


@pytest.mark.parametrize("seed", range(25))
def test_a_report_is_the_same_without_their_nodes(same, seed):
    obj = thicket(seed)
    report, total = same(lambda: (memdig.dig(obj), memdig.sizeof(obj)))
    assert report.total_bytes == total


@pytest.mark.parametrize("seed", range(5))
def test_they_can_be_excluded_and_given_budgets(same, seed):
    obj, patterns = thicket(seed), ["*[1]", "*.a", "[*][*]", "*['v']", "*<key 0>"]
    same(lambda: memdig.dig(obj, exclude=patterns[:2]))
    same(lambda: memdig.dig(obj, exclude_types=[float]))
    same(
        lambda: list(map(Selector(graph_of(obj, Scope())).bytes_under, map(PathPattern, patterns)))
    )


@pytest.mark.parametrize("seed", range(8))
def test_a_census_is_the_same_without_their_nodes(same, monkeypatch, seed):
    monkeypatch.setattr(census, "_MOST_SMALL_IN_LEVEL", 10**6)  # which are kept is arbitrary
    monkeypatch.setattr(vectors, "CHUNK", 50)
    obj = {"parts": thicket(seed), "named": {f"k{n}": n / 7 for n in range(60)}}
    assert same(lambda: census.take_census(graph_of(obj, Scope()))).children


def test_the_nearest_are_kept_of_too_many_parts(same):
    obj = [{f"{row} {n}": n + 0.5 if n % 3 else (n + 0.5,) for n in range(4000)} for row in "abcd"]
    assert same(lambda: memdig.dig(obj)).root.children[0].omitted_count


def test_one_that_an_adapter_takes_out_is_shared_and_counted_once(same):
    texts = [str(n) * 100 for n in range(2)]
    report = same(lambda: memdig.dig([texts, Reaching(into=texts)]))
    assert len(node_at(report, "[0][0]").shared_by) == 3


@pytest.mark.parametrize(
    ("make", "objects_each"),
    [
        (lambda n: list(range(1000 + n, 1064 + n)), 65),
        (lambda n: {"id": 1000 + n, "name": f"user {n}", "tags": [f"a{n}", n / 7]}, 6),
        (lambda n: json.loads('{"id": 1000, "name": "Ada", "tags": ["first", 0.5]}'), 9),
    ],
)
def test_a_report_needs_few_bytes_an_object(use_kernels, make, objects_each):
    use_kernels("_speedups")
    obj = [make(n) for n in range(600_000 // objects_each)]
    memdig.dig(obj[:100])
    assert peak_while(lambda: memdig.dig(obj)) < 50 * 600_000


def test_a_snapshot_is_the_same_without_their_nodes():
    printed = run_python("""
        import sys, types, memdig
        from memdig._live.walk import leaves

        class Settings:
            rate = float("0.5")

        library = sys.modules["_library"] = types.ModuleType("_library")
        library.__file__ = memdig.__file__.replace("memdig", "site-packages")
        library.small = [n / 7 for n in range(100)]
        title = str(12345)
        rows = [{"id": 1000 + n, "tags": [str(n), n / 7]} for n in range(10, 20_000)]
        shared = library.shared = rows[5]

        def look(fewest):
            leaves.FEWEST_OBJECTS = fewest
            report = memdig.snapshot()
            mine = [part for part in report.root.children if part.path.startswith("__main__")]
            return mine, report.total_bytes, report.process.parts["objects"]

        def paths(parts):
            return [path for part in parts for path in (part.path, *paths(part.children))]

        look(0), look(10**9)
        (mine, *sizes), (true_mine, *true_sizes) = look(0), look(10**9)
        text = "".join(paths(mine))
        print(mine == true_mine, "Settings.rate" in text, "['tags'][1]" in text)
        print(max(abs(a - b) for a, b in zip(sizes, true_sizes)))
    """)
    *verdicts, difference = printed.split()
    assert verdicts == ["True"] * 3
    assert int(difference) < 30_000  # the first result, which the second snapshot sees
