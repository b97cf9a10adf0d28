import concurrent.futures
import ctypes
import datetime
import decimal
import fractions
import gzip
import hashlib
import multiprocessing
import pathlib
import queue
import random
import re
import socket
import sqlite3
import struct
import threading
import uuid

import numpy as np
import pytest
from helpers import MB, Box, check_sums, codes, paths, row

import memdig


def test_ordinary_things_raise_no_alarm(tmp_path):
    with open(tmp_path / "file", "w+") as file, socket.socket() as unconnected:
        generator = np.random.default_rng(0)
        assert generator.bit_generator.ctypes.state
        things = [
            *(threading.Lock(), threading.RLock(), threading.Event(), threading.local()),
            *(multiprocessing.Lock(), queue.Queue(), concurrent.futures.Future()),
            *(random.Random(0), generator, np.random.RandomState(0)),
            *(re.compile("a+"), re.match("a", "a"), struct.Struct("i"), hashlib.sha256()),
            *(
                file,
                unconnected,
                pathlib.Path("x"),
                uuid.uuid4(),
                datetime.datetime.now(datetime.UTC),
            ),
            *(decimal.Decimal("1.5"), fractions.Fraction(1, 3), range(9), slice(1), len, np.add),
            *(np.float32(1), np.datetime64("2020"), np.dtype([("a", "i4")]), np.finfo(float)),
            *(
                ctypes.c_void_p(),
                ctypes.c_int(3),
                ctypes.pointer(ctypes.c_int(3)),
                ctypes.pythonapi,
            ),
            *(np.ones(2).ctypes.data_as(ctypes.c_void_p), np.dot, np.random.default_rng),
        ]
        assert memdig.dig(things).findings == ()


class Wrapped(ctypes.Structure):
    _fields_ = (("count", ctypes.c_int), ("state", ctypes.c_void_p))


@pytest.mark.parametrize(
    "make",
    [
        lambda: ctypes.c_void_p(4096),
        lambda: ctypes.cast(4096, ctypes.POINTER(ctypes.c_int)),
        lambda: Wrapped(1, 4096),
        lambda: datetime.datetime_CAPI,
    ],
)
def test_a_handle_makes_the_report_incomplete(make):
    obj = Box(handle=make(), data=np.ones(10))
    report = memdig.dig(obj)
    assert [(f.code, f.path) for f in report.findings] == [("unmeasured", ".handle")]
    assert (report.complete, report.exact, report.array_bytes) == (False, False, 80)
    assert "at least" in repr(report)
    with pytest.warns(memdig.InexactWarning, match="incomplete"):
        assert memdig.sizeof(obj) == report.total_bytes


def test_without_a_copy_the_standard_library_s_hidden_memory_is_flagged(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMDIG_NO_FORK", "1")
    database = sqlite3.connect(":memory:")
    assert not memdig.dig(database).complete
    database.close()
    with gzip.open(tmp_path / "file.gz", "wb") as file:
        report = memdig.dig(file)
    assert (report.complete, report.exact) == (True, False)


def test_many_like_doubts_make_one_finding():
    [finding] = memdig.dig([ctypes.c_void_p(4096) for _ in range(1000)]).findings
    assert (finding.path, "1,000 of these" in finding.message) == ("[*]", True)


def opaque_class():
    class Opaque:
        def __init__(self, data=None):
            self.label = np.ones(1)
            hidden[id(self)] = np.ones(MB // 8) if data is None else data

    hidden = {}
    return Opaque, lambda obj: hidden[id(obj)]


def test_registered_children_are_walked_beside_the_attributes():
    cls, data_of = opaque_class()
    assert memdig.dig(cls()).array_bytes == 8
    memdig.register(cls)(lambda obj: memdig.Contents(children={"data": data_of(obj)}))
    subclass = type("Subclass", (cls,), {})
    report = memdig.dig([subclass()])
    assert (paths(report), report.array_bytes) == ({"[0].data", "[0].label"}, MB + 8)


def test_a_registered_buffer_is_counted_once_and_by_its_kind():
    cls, data_of = opaque_class()

    @memdig.register(cls)
    def describe(obj):
        data = data_of(obj)
        buffers = [(data.ctypes.data, data.nbytes, "heap"), (data.ctypes.data, 500, "device:0")]
        return memdig.Contents(buffers=buffers, shape=data.shape, dtype="f8", nbytes=data.nbytes)

    data = np.ones(MB // 8)
    halves = [cls(data[: MB // 10]), cls(data[MB // 20 :])]
    for obj in (halves, [*halves, data]):
        report = memdig.dig(obj)
        assert (report.array_bytes, report.by_kind["device"]) == (MB + 1016, 1000)
        assert row(report, "[0]").shape == (MB // 10,)
        check_sums(report)


class ByName:
    pass


def test_registering_by_dotted_name():
    memdig.register(f"{__name__}.ByName")(lambda obj: memdig.Contents(estimate="a guess"))
    memdig.register("never.imported.Class")(lambda obj: memdig.Contents())
    report = memdig.dig(ByName())
    assert (codes(report), report.complete, report.exact) == (["estimate"], True, False)
    with pytest.warns(memdig.InexactWarning, match="a guess"):
        memdig.sizeof(ByName())


@pytest.mark.parametrize(
    ("describe", "cause"),
    [
        (lambda obj: obj.renamed, "AttributeError"),
        (lambda obj: None, "returned NoneType"),
        (lambda obj: memdig.Contents(buffers=[(1, -5, "heap")]), "cannot be -5"),
        (lambda obj: memdig.Contents(buffers=[(1, 5, "gpu")]), "not 'gpu'"),
        (lambda obj: memdig.Contents(buffers=[(1, 5)]), "address, size and kind"),
        (lambda obj: memdig.Contents(children={1: obj}), "must be text"),
    ],
)
def test_an_adapter_that_fails_degrades_to_unmeasured(describe, cause):
    cls, _ = opaque_class()
    memdig.register(cls)(describe)
    report = memdig.dig(cls())
    assert (codes(report), paths(report)) == (["unmeasured"], {".label"})
    assert cause in report.findings[0].message


@pytest.mark.parametrize("target", [Box(), "NoDots", "trailing.", len])
def test_register_refuses_what_names_no_class(target):
    with pytest.raises(memdig.MemdigError):
        memdig.register(target)
