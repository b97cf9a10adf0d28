"""Classes, modules, code and globals count when, and only when, the root alone keeps them alive."""

import enum
import functools
import logging.handlers
import runpy
import sys
import types
import typing
import weakref

import numpy as np
import pytest
from helpers import MB, Box, allocated, check_sums, codes, follow, paths

import memdig

SOURCE = "import numpy\ntable = numpy.ones(125_000)\ndef lookup(at): return table[at]"


def executed(names):
    exec(SOURCE, names)
    return names


def plugin():
    module = types.ModuleType("plugin")
    executed(vars(module))
    return module


def local_class():
    closed_over = np.ones(MB // 16)

    class Local:
        table = np.ones(MB // 16)

        def method(self):
            return super().method(closed_over)

    return Local


def local_enum():
    return enum.Enum("Local", {"MEMBER": Box(table=np.ones(MB // 8))}).MEMBER


def private_logger():
    logger = logging.Logger("private")
    logger.addHandler(logging.handlers.MemoryHandler(10))
    logger.warning("%s", np.ones(MB // 8))
    return logger


def ufunc():
    table = np.ones(MB // 8)
    return np.frompyfunc(lambda at: table[at], 1, 1)


PROGRAM_LIKE = {
    "generated function": lambda: executed({})["lookup"],
    "module that was never imported": plugin,
    "class": local_class,
    "instance's class": lambda: local_class()(),
    "enum member": local_enum,
    "logger": private_logger,
    "code": lambda: compile(f"text = {'x ' * (MB // 2)!r}", "<generated>", "exec"),
}
ORDINARY = {"config": lambda: executed({"__name__": "config"}), "ufunc": ufunc}


@pytest.mark.needs_gil
@pytest.mark.parametrize("name", PROGRAM_LIKE | ORDINARY)
def test_what_only_the_root_keeps_alive_is_counted(name):
    obj, truth = allocated(lambda: [(PROGRAM_LIKE | ORDINARY)[name]()])
    report = memdig.dig(obj)
    assert truth > MB
    assert report.total_bytes == pytest.approx(truth, rel=0.01)
    assert (memdig.sizeof(obj), report.findings) == (report.total_bytes, ())
    check_sums(report)


# There, code's constants are never freed, and so are the program's.
@pytest.mark.parametrize("name", [name for name in PROGRAM_LIKE | ORDINARY if name != "code"])
def test_without_the_gil_too_it_is_counted_or_flagged(name):
    report = memdig.dig([(PROGRAM_LIKE | ORDINARY)[name]()])
    assert report.complete == (report.total_bytes > MB)


@pytest.mark.needs_gil
@pytest.mark.parametrize(
    ("name", "holder"),
    [
        ("generated function", lambda function: function.__globals__),
        ("module that was never imported", lambda module: module.lookup),
        ("class", lambda cls: cls()),
        ("instance's class", type),
        ("enum member", type),
        ("code", lambda code: code),
    ],
)
def test_it_is_the_program_s_while_anything_else_holds_it(name, holder):
    obj = [PROGRAM_LIKE[name]()]
    elsewhere = [holder(obj[0])]
    assert memdig.sizeof(obj) < 20_000
    elsewhere.clear()
    assert memdig.sizeof(obj) > MB


@pytest.mark.parametrize("name", ORDINARY)
def test_a_config_or_a_ufunc_counts_whoever_else_holds_it(name):
    held = ORDINARY[name]()
    assert memdig.dig([held]).array_bytes == MB


@pytest.mark.needs_gil
@pytest.mark.parametrize("name", ["generated function", "module that was never imported", "class"])
def test_paths_through_such_things_are_source(name):
    obj = [PROGRAM_LIKE[name]()]
    found = memdig.find_arrays(obj)
    assert found
    assert all(follow(obj, path) is array for path, array in found.items())


def test_what_generated_code_imported_stays_the_program_s():
    shared = [np.ones(MB // 8)]
    obj = [executed({"shared": shared})["lookup"]]
    assert paths(memdig.dig(obj)) == {"[0].__globals__['table']"}


def inner_function(hint=int, doc=None):
    def inner(first: hint, second: str) -> None: ...

    inner.__doc__ = doc
    return inner


@pytest.mark.parametrize(
    "make",
    [
        lambda: [inner_function() for _ in range(5000)],
        lambda: [inner_function(hint=np.ones(MB // 8))],
        lambda: [inner_function(doc="x" * MB)],
    ],
)
def test_an_inner_function_s_own_annotations_and_documentation_are_counted(make):
    functions, truth = allocated(make)
    assert memdig.sizeof(functions) == pytest.approx(truth, rel=0.01)


def test_documentation_that_a_wrapper_shares_is_not():
    wrapped = inner_function(doc="x" * MB)
    assert memdig.sizeof([inner_function(doc=wrapped.__doc__)]) < 2000


def test_a_type_hint_is_not_charged_for_typing_s_cache():
    before = memdig.sizeof([typing.Literal["small"]])
    typing.Literal["large" * MB]
    assert memdig.sizeof([typing.Literal["small"]]) == before < 2000


def test_excluded_things_are_not_taken_in():
    obj = [plugin(), local_class()]
    assert memdig.dig(obj, exclude_types=[types.ModuleType, type]).array_bytes == 0


def test_the_trial_keeps_nothing_alive():
    obj = [executed({})["lookup"]]
    table = weakref.ref(obj[0].__globals__["table"])
    memdig.dig(obj)
    obj[0].__globals__.clear()
    assert table() is None


def test_the_globals_of_a_running_script_are_the_program_s(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(f"{SOURCE}\nimport memdig\nsize = memdig.sizeof([globals(), lookup])")
    names = runpy.run_path(str(script))
    assert names["size"] < 1000
    assert memdig.dig([names]).array_bytes == MB


LIBRARY = """
RULES = {number: str(number) for number in range(5000)}
class Term:
    defaults = list(range(1000, 6000))
    def __init__(self):
        self.rules, self.facts, self.own = RULES, self.defaults, [0.5] * 100
"""


@pytest.mark.parametrize(("folder", "is_library"), [("site-packages", True), ("project", False)])
def test_a_library_s_globals_are_not_charged_to_its_objects(monkeypatch, folder, is_library):
    module = types.ModuleType("algebra")
    module.__file__ = f"/somewhere/{folder}/algebra.py"
    monkeypatch.setitem(sys.modules, "algebra", module)
    exec(LIBRARY, vars(module))
    term, truth = allocated(module.Term)
    assert (memdig.sizeof(term) < truth + 500) == is_library
    assert memdig.sizeof(module.RULES) > 300_000
    assert memdig.sizeof(module) > 400_000


def test_a_list_of_modules_says_where_the_walk_stopped():
    report = memdig.dig(sys.modules)
    assert "program" in codes(report)
    assert "memdig.snapshot()" in " ".join(repr(report).split())
    assert memdig.dig(Box(library=np, other=sys)).findings == ()


@pytest.mark.needs_gil
@pytest.mark.parametrize("wrap", [lambda method: method, property])
def test_a_method_s_cache_is_its_class_s_data(wrap):
    class Model:
        features = wrap(functools.lru_cache(lambda self: np.ones(MB // 8)))

    model = Model()
    assert memdig.dig(model).findings == ()
    assert len(model.features if wrap is property else model.features())
    [finding] = memdig.dig(model).findings
    assert (finding.code, finding.path) == ("class-attribute", ".features")
    report = memdig.dig(model, class_attrs=True)
    assert (report.array_bytes, report.findings) == (MB, ())
