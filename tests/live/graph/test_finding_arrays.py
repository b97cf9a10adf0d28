import collections
import dataclasses
import enum
import functools
import logging
import os
import sys
import types
import weakref

import numpy as np
import pytest
from helpers import MB, Box, check_sums, codes, follow, paths, row, run_python

import memdig

MODULE_ARRAY = np.ones(MB)


class Base:
    __slots__ = ("__hidden", "inherited")

    def __init__(self, value):
        self.__hidden = value


class Derived(Base):
    __slots__ = ("own",)


class Tagged(np.ndarray):
    pass


class Shadowed:
    def __init__(self, value):
        self.__dict__["x"] = value

    x = property(lambda self: 1 / 0)


class Cached:
    def __init__(self, value):
        self._make = [value].pop

    @functools.cached_property
    def result(self):
        return self._make()


class Items(list):
    pass


def derived(name, value):
    obj = Derived(None)
    setattr(obj, name, value)
    return obj


def with_attribute(obj, value):
    obj.extra = value
    return obj


def in_cell(shape, index, value, dtype=object, field=...):
    cells = np.zeros(shape, dtype)
    cells[field][index] = value
    return cells


def computed(obj):
    assert obj.result is not None
    return obj


def paused(batch):
    def generate(unbound=None):
        del unbound
        kept = [batch.pop()]
        yield
        yield kept

    generator = generate()
    next(generator)
    return generator


def raised(value):
    def fail(argument):
        raise ValueError

    try:
        fail(value.pop())
    except ValueError as error:
        return error


SPELLED = {
    ".x": lambda a: Box(x=a),
    ".inherited": lambda a: derived("inherited", a),
    ".own": lambda a: derived("own", a),
    "._Base__hidden": Derived,
    ".field": lambda a: dataclasses.make_dataclass("D", ["field"], slots=True)(a),
    ".y": lambda a: collections.namedtuple("P", "x y")(0, a),
    ".z": lambda a: types.SimpleNamespace(z=a),
    ".result": lambda a: computed(Cached(a)),
    ".__dict__['x']": Shadowed,
    ".__dict__['not a name']": lambda a: Box(**{"not a name": a}),
    ".__dict__['class']": lambda a: Box(**{"class": a}),
    "['k'][1][0]": lambda a: {"k": [0, (a,)]},
    "[(1, 'a', None)]": lambda a: {(1, "a", None): a},
    "[-2.5]": lambda a: {-2.5: a},
    "[b'\\x00']": lambda a: {b"\0": a},
    "[7]": lambda a: {np.int64(7): a},
    "['it\\'s \"q\"\\n']": lambda a: {'it\'s "q"\n': a},
    "['o']": lambda a: collections.OrderedDict(o=a),
    "['d']": lambda a: collections.defaultdict(list, d=a),
    "['proxy']": lambda a: types.MappingProxyType({"proxy": a}),
    "[2]": lambda a: collections.deque([0, 1, a]),
    "[1]": lambda a: Items([0, a]),
    ".extra": lambda a: with_attribute(Items([0]), a),
    "[1].extra": lambda a: [0, with_attribute(type("Tags", (set,), {})("abc"), a)],
    "[0].extra": lambda a: [with_attribute(lambda: 0, a)],
    ".__closure__[0].cell_contents": lambda a: lambda: a,
    ".__defaults__[0]": lambda a: lambda x=a: x,
    ".__kwdefaults__['x']": lambda a: lambda *, x=a: x,
    ".args[0]": lambda a: functools.partial(np.dot, a),
    ".keywords['b']": lambda a: functools.partial(np.dot, b=a),
    ".__self__.x": lambda a: Box(x=a).__init__,
    ".__self__": lambda a: a.sum,
    "[0].args[0]": lambda a: [ValueError(a)],
    "[1, 2]": lambda a: in_cell((2, 3), (1, 2), a),
    "[2, 1]": lambda a: in_cell((2, 3), (1, 2), a).T,
    "['p'][1]": lambda a: in_cell(2, 1, a, [("n", "i4"), ("p", "O")], "p"),
    "[0].extra[0]": lambda a: [with_attribute(np.zeros(1).view(Tagged), [a])],
}


@pytest.mark.parametrize("path", SPELLED)
def test_a_path_is_the_source_that_reaches_the_array(path):
    array = np.ones(1000)
    obj = SPELLED[path](array)
    assert memdig.find_arrays(obj)[path] is array
    assert follow(obj, path) is array
    report = memdig.dig(obj)
    assert (row(report, path).held_bytes, row(report, path).aliases) == (8000, ())
    assert report.exact
    check_sums(report)


UNSPELLED = {
    "<member 0>.x": lambda a: {Box(x=a)},
    "<key 1>.x": lambda a: {0: 0, Box(x=a): 0},
    "<value 1>": lambda a: {0: 0, Box(): a},
    "<value 0>": lambda a: {float("nan"): a},
    "<local kept>[0]": lambda a: paused([a]),
    ".__traceback__.tb_next.tb_frame<local argument>": lambda a: raised([a]),
    "<ref 0>[0]": lambda a: iter([a]),
}


@pytest.mark.parametrize("path", UNSPELLED)
def test_steps_that_python_cannot_spell_are_in_angle_brackets(path):
    array = np.ones(1000)
    found = memdig.find_arrays(UNSPELLED[path](array))
    assert list(found) == [path]
    assert found[path] is array


@pytest.mark.parametrize("size", [None, 8])
def test_a_cache_holds_its_results(size):
    cached = functools.lru_cache(size)(lambda n: np.ones(1000))
    cached(1), cached(2)
    assert memdig.dig(cached).array_bytes == 16_000


def test_an_instance_whose_one_attribute_is_a_dict():
    class Wrapper:
        def __init__(self):
            self.data = {"data": np.ones(3)}

    bare, with_dict = Wrapper(), Wrapper()
    vars(with_dict)
    assert list(memdig.find_arrays([bare, with_dict])) == ["[0].data['data']", "[1].data['data']"]


def test_instances_with_different_attributes_are_each_named_right():
    class Sparse:
        pass

    objects = [Sparse() for _ in range(3)]
    objects[0].a, objects[0].b, objects[1].b, objects[2].c = (np.ones(1) for _ in range(4))
    assert list(memdig.find_arrays(objects)) == ["[0].a", "[0].b", "[1].b", "[2].c"]


def test_the_shortest_path_wins_and_the_others_are_aliases():
    array = np.ones(10)
    [only] = memdig.dig(Box(far=[[array]], near=array, too=array)).arrays
    assert (only.path, only.aliases) == (".near", (".too", ".far[0][0]"))


def test_paths_through_sets_are_the_same_in_every_process():
    program = """
        import memdig, numpy as np
        class Item:
            def __init__(self, name, shared):
                self.name, self.own, self.shared = name, np.full(5, ord(name)), shared
            def __hash__(self):
                return hash(self.name)
        shared = np.ones(3)
        report = memdig.dig({Item(name, shared) for name in "abcdefgh"}, analyze=True)
        print(ascii([list(report.arrays), report.tree(cutoff=0)]))
    """
    seeds = ({**os.environ, "PYTHONHASHSEED": seed} for seed in "123")
    assert len({run_python(program, env=environment) for environment in seeds}) == 1


@pytest.mark.needs_gil
def test_the_walk_stops_at_what_belongs_to_the_program():
    class Colour(enum.Enum):
        RED = Box(data=np.ones(MB))

    logger = logging.getLogger("memdig.test")
    logger.data = np.ones(MB)
    target = Box(data=np.ones(MB))
    this = types.ModuleType("this")
    this.data = np.ones(MB)
    obj = [this, vars(sys), globals(), Box, logger, Colour.RED, paused, weakref.ref(target)]
    assert memdig.sizeof(obj) < 2000
    for root in (this, logger, Colour.RED, globals()):
        assert memdig.dig(root).array_bytes >= 8 * MB


class WithTable:
    table = np.ones(100_000)
    small = np.ones(3)


class Inheriting(WithTable):
    pass


def test_a_large_class_attribute_is_named_with_the_option_that_counts_it():
    report = memdig.dig([Inheriting(), Inheriting()])
    [finding] = report.findings
    assert (finding.code, finding.path, report.array_bytes) == ("class-attribute", "[0].table", 0)
    assert "class_attrs=True" in finding.message


def test_class_attributes_are_counted_once_on_request():
    shadowing = Inheriting()
    shadowing.small = np.ones(5)
    report = memdig.dig([shadowing, Inheriting()], class_attrs=True)
    assert paths(report) == {"[0].table", "[0].small", "[0].__class__.small"}
    assert (report.array_bytes, codes(report)) == (800_064, [])
    assert paths(memdig.dig(Inheriting)) == {".table", ".small"}


def test_very_long_paths_are_elided_and_stay_unique():
    def chain(turn):
        link = np.ones(1)
        for step in range(500):
            link = [None, link] if step == turn else [link]
        return link

    found = list(memdig.find_arrays([chain(250)]) | memdig.find_arrays([chain(251)]))
    assert len(found) == 2
    assert all(len(path) < 200 and "<461 steps " in path for path in found)


@pytest.mark.parametrize(
    ("base", "step"),
    [(collections.namedtuple("Pair", "x y"), ".y"), (frozenset, "<member 0>"), (list, "[1]")],
)
@pytest.mark.needs_gil
def test_a_step_to_the_class_does_not_upset_the_other_steps(base, step):
    def make():
        cls = type("Local", (base,), {"__slots__": (), "table": np.ones(MB)})
        item = Box(data=np.ones(5))
        return {".y": lambda: cls(0, item), "[1]": lambda: cls([0, item])}.get(
            step, lambda: cls([item])
        )()

    assert paths(memdig.dig(make())) == {f"{step}.data", ".__class__.table"}


def test_instances_that_lack_some_of_their_class_s_attributes():
    class Sparse:
        b = None

    items = [Sparse() for _ in range(8)]
    expected = set()
    for at, item in enumerate(items):
        for bit, name in enumerate("abc"):
            if at >> bit & 1:
                setattr(item, name, np.ones(1))
                expected.add(f"[{at}].{name}")
    items[1].b = None  # the same as the class's, so that only a closer look can tell
    assert paths(memdig.dig(items)) == expected


@pytest.mark.parametrize("extras", [(), ("__weakref__",), ("__dict__",)])
def test_instances_with_any_of_their_slots_unset(extras):
    class Base:
        __slots__ = ("z", "__m", "a", *extras)

    class Between(Base):
        __slots__ = ()

    class Derived(Between):
        __slots__ = ("b", "y")

    names = ["y", "z", "_Base__m", "a", "b", *(["free", "other"] * ("__dict__" in extras))]
    objects = []
    for chosen in range(2 ** len(names)):
        objects.append(Derived())
        for at, name in enumerate(names):
            if chosen >> at & 1:
                setattr(objects[-1], name, np.ones(1))
        if chosen % 3 == 0:
            getattr(objects[-1], "__dict__", None)  # Python makes it only on demand
    found = memdig.find_arrays(objects)
    assert len(found) == len(objects) * len(names) // 2
    assert all(follow(objects, path) is array for path, array in found.items())
