"""A Python, a C library or a numpy whose layout has changed gives "incomplete", and no crash."""

import importlib.util
import json
import os
import sys
import sysconfig

import pytest
from helpers import run_python

FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))

# While the chosen probe runs, everything that it reads is one word off.
PROGRAM = """
    import ctypes, datetime, importlib.util, io, json, sys, types, unittest.mock as mock
    import numpy as np

    path, chosen, source = sys.argv[1:]
    spec = importlib.util.spec_from_file_location("memdig._runtime.probes", path)
    probes = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(probes)
    attempt, tried = probes.attempt, set()

    def shifted(read):
        return lambda address, *rest: read(address + 8, *rest)

    def sabotaged(subject, probe, *bears_on):
        tried.add(subject)
        if subject != chosen:
            return attempt(subject, probe, *bears_on)
        names = probe.__globals__
        readers = {"word_at", "words_at", "try_read", "try_words", "lengths"} & names.keys()
        changed = {name: shifted(names[name]) for name in readers}
        if subject in ("classes", "streams in memory"):
            changed = {"word_in": lambda obj, offset: 0}
        if subject == "C structs' members":
            changed = {"word_in": lambda *place, read=names["word_in"]: read(*place) + 8}
        if subject == "instances' blocks":
            changed = {"values_bytes": lambda cls, real=names["values_bytes"]: real(cls) + 16}
        if subject == "functions":  # annotations have moved to a field that memdig does not know
            changed = {"gc": mock.Mock(get_referents=lambda *objects: [])}
        if subject == "the statistics of Python's allocator":
            changed = {"_parsed": lambda text, real=names["_parsed"]: real(text.title())}
        if subject == "the interpreter's threads":
            changed = {"ctypes": None}
        with mock.patch.dict(names, changed):
            return attempt(subject, probe, *bears_on)

    probes.attempt = sabotaged
    if chosen == "malloc's blocks":  # it is tried once before that
        real = ctypes.PYFUNCTYPE

        def larger(*signature):
            def bind(target):
                function = real(*signature)(target)
                return (lambda size: function(size + 64)) if "malloc" in str(target) else function
            return bind

        with mock.patch("ctypes.PYFUNCTYPE", larger):
            import memdig._runtime.allocators
    import memdig
    if chosen == "malloc's statistics":
        from memdig._runtime import usage
        fields = usage._Mallinfo2._fields_
        usage._mallinfo2.restype = type("Moved", (ctypes.Structure,), {
            "_fields_": [fields[0], fields[-1], *fields[1:-1]]
        })

    class Box:
        def __init__(self):
            self.data, self.view = (data := np.ones((25, 5))), data[1:]

    if source == "root":  # one with an adapter, whose own doubts a sealed copy could settle
        reports, source = [memdig.dig(np.random.PCG64()), memdig.dig([1.5])], None
    elif source:
        reports = [memdig.dig([Box(), eval(source)]), memdig.dig([1.5])]
    else:
        reports = [memdig.snapshot(), memdig.dig([1.5])]
    print(json.dumps({
        "tried": sorted(tried),
        "complete": [report.complete for report in reports],
        "messages": [f.message for f in reports[0].findings if f.code == "unmeasured"],
        "shapes": sorted(row.shape for row in reports[0].arrays) if source else None,
    }))
"""

# Each probe, with an object that it bears on, or "" for the whole program.
EVERYTHING = [
    "objects' headers",
    "instances' attributes",
    "instances' blocks",
    "C structs' members",
]
PROBES = dict.fromkeys(EVERYTHING, "range(9)") | {
    "numpy's arrays": "None",
    "numpy's strings": "np.str_('text')",
    "time zones": "datetime.timezone(datetime.timedelta(hours=2))",
    "datetimes": "datetime.time()",
    "ranges": "range(9)",
    "code": "",
    "functions": "(lambda: lambda: 0)()",
    "streams in memory": "[io.BytesIO(b'data'), io.StringIO('text')]",
    "the pools of Python's allocator": "bytes(9)",
}
if sys.version_info < (3, 13):
    PROBES["frames"] = "(lambda: sys._getframe())()"
EVERYTHING.append("the interpreter's threads" if FREE_THREADED else "classes")
PROBES[EVERYTHING[-1]] = "None"
ON_LINUX = {
    "malloc's blocks": "bytes(9000)",
    "malloc's statistics": "",
    "the statistics of Python's allocator": "",
}
NEED_POOLS = ["instances' blocks", "the pools of Python's allocator"]


def case(subject):
    marks = [pytest.mark.linux] if subject in ON_LINUX else []
    if subject in NEED_POOLS:
        marks += [pytest.mark.no_sanitizer, pytest.mark.needs_gil]
    return pytest.param(subject, marks=marks)


def outcome(subject, source):
    path = importlib.util.find_spec("memdig._runtime.probes").origin
    return json.loads(run_python(PROGRAM, path, subject, source))


@pytest.mark.parametrize("subject", list(map(case, PROBES | ON_LINUX)))
def test_a_probe_that_fails_makes_the_reports_that_it_bears_on_incomplete(subject):
    found = outcome(subject, (PROBES | ON_LINUX)[subject])
    assert any(f"layout of {subject} here" in message for message in found["messages"])
    assert found["complete"] == [False, subject not in EVERYTHING]
    assert found["shapes"] in (None, [[24, 5], [25, 5]])


@pytest.mark.linux
@pytest.mark.needs_gil
@pytest.mark.parametrize(
    "setting",
    [
        "PYTHONTRACEMALLOC=1",
        "PYTHONMALLOC=debug",
        "PYTHONMALLOC=malloc",
        "MALLOC_MMAP_THRESHOLD_=0",
    ],
)
def test_an_allocator_s_settings_fail_no_probe(setting):
    program = """
        from memdig._runtime import ndarrays, probes, usage
        from memdig._runtime.cpython import fields, frames
        usage.malloc_usage(), usage.pymalloc_usage()
        print(probes.failures)
    """
    assert run_python(program, env=os.environ | dict([setting.split("=")])) == "{}\n"


def test_measuring_a_handle_does_not_clear_the_flag():
    assert outcome("objects' headers", "root")["complete"] == [False, False]


@pytest.mark.linux
@pytest.mark.needs_gil
def test_every_probe_passes_here_and_is_made_to_fail_above():
    found = outcome("", "")
    assert not [message for message in found["messages"] if "layout" in message]
    assert {*found["tried"], "malloc's blocks"} == {*PROBES, *ON_LINUX}
