import weakref

import pytest

import memdig

APP = """
    import ctypes, gc, weakref
    import numpy as np
    from memdig import holders

    class Thing:
        pass

    class Special(Thing):
        pass

    class Unused:
        pass

    gc.disable()
    results = {}

    thing = Thing()
    thing.parts = [thing]
    registry = {"best": [thing]}
    alias = registry["best"]
    callback = (lambda kept: lambda: kept)(thing)
    ref = weakref.ref(thing)
    del thing
    results["deleted"] = holders(ref())
    results["top"] = holders(ref(), top=1)

    data = np.ones(100)
    head, tail, other = data[:3], [data[-3:]], np.ones(100)
    ref = weakref.ref(data)
    del data
    results["base"], results["view"] = holders(ref()), holders(head)

    del registry, alias, callback
    gc.collect()
    queue = [{"job": Special()} for _ in range(30)]
    by_name = {f"user {i}": Thing() for i in range(70)}
    results["class"], results["unused"] = holders(Thing), holders(Unused)
    results["temporary"] = holders(np.ones(3))

    def in_function():
        local = np.ones(3)
        return holders(local)

    results["local"] = in_function()

    data = np.ones(3)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(data))
    ref, data = weakref.ref(data), None
    results["from C"] = holders(ref())

    cycle = {"data": np.ones(3)}
    cycle["self"] = cycle
    ref, cycle = weakref.ref(cycle["data"]), None
    results["garbage"] = holders(ref())
    thing = Thing()
    thing.parts = [thing]
    own_ref, thing = weakref.ref(thing), None
    results["own cycle"] = holders(own_ref())
    gc.collect()
    results["is freed"] = ref() is None

    chain = last = []
    for _ in range(3000):
        chain = [chain]
    last.append(Unused())
    del last
    results["deep"] = holders(Unused)
"""


@pytest.fixture(scope="module")
def results(results_of):
    return results_of(APP)


def test_every_holder_is_listed_the_nearest_first(results):
    assert results["deleted"].paths == (
        "app.alias[0]",
        "app.registry['best'][0]",
        "app.callback.__closure__[0].cell_contents",
    )
    assert results["top"].paths == ("app.alias[0]",)
    assert "2 more paths" in repr(results["top"])


def test_views_hold_an_array(results):
    views = {row.path: row.is_view for row in results["base"].rows}
    assert views == {"app.head": True, "app.tail[0]": True}
    assert {row.path: row.is_view for row in results["view"].rows} == views | {"app.head": False}


def test_a_class_stands_for_its_instances_and_like_paths_fold(results):
    found = results["class"]
    assert found.count == 100
    assert {row.path: row.count for row in found.rows} == {
        "app.by_name[*]": 70,
        "app.queue[*]['job']": 30,
    }
    assert repr(results["unused"]) == "No app.Unused is alive."


def test_the_argument_is_no_holder_but_a_variable_is(results):
    assert results["temporary"].paths == ()
    assert repr(results["temporary"]) == "Nothing but this call holds the numpy.ndarray."
    assert results["local"].paths == ("<thread MainThread><frame in_function><local local>",)


def test_c_and_garbage_are_holders_too(results):
    [from_c], [garbage] = results["from C"].paths, results["garbage"].paths
    assert from_c.startswith("<held from C>")
    assert garbage.startswith("<garbage>") and garbage.endswith("['data']")
    assert "gc.collect()" in repr(results["garbage"])
    assert {path[:9] for path in results["own cycle"].paths} == {"<garbage>"}
    assert results["is freed"]


def test_a_very_long_path_loses_its_middle(results):
    [path] = results["deep"].paths
    assert path.startswith("app.chain[0]") and "steps>" in path and len(path) < 200


def test_a_bad_top_is_refused():
    with pytest.raises(memdig.MemdigError, match="top must be"):
        memdig.holders([], top=-1)


def test_a_dead_weak_reference_has_no_holders():
    found = memdig.holders(weakref.ref(set())())
    assert found.paths == () and "has been freed" in repr(found)
