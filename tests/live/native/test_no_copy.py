"""When no copy of the process is made, and what a report then says."""

import bz2
import collections
import ctypes.util
import datetime
import decimal
import hashlib
import io
import itertools
import queue
import random
import re
import sqlite3
import struct
import sys
import threading
import types
import uuid

import numpy as np
import pytest
from fake_cgroups import fake_proc
from helpers import MB, codes, run_python
from native_handles import Handle

import memdig
from memdig._runtime import usage
from memdig._runtime.copies import seal
from memdig._runtime.linux import limits
from memdig.testing import BudgetError, assert_footprint

copies = pytest.mark.linux, pytest.mark.needs_gil


def makes_copies(test):
    return copies[0](copies[1](test))


def doubt(obj, **options):
    [finding] = memdig.dig(obj, **options).findings
    assert finding.code == "unmeasured"
    return finding.message


def children_s_faults():
    import resource

    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt


@makes_copies
def test_everyday_objects_cause_no_copy():
    with open(__file__) as file:
        things = [
            *(threading.Lock(), threading.RLock(), threading.Event(), threading.local()),
            *(hashlib.sha256(), hashlib.blake2b(), hashlib.sha3_256(), random.Random()),
            *(queue.Queue(), queue.SimpleQueue(), collections.OrderedDict(a=1), uuid.uuid4()),
            *(datetime.datetime.now(datetime.UTC), decimal.Decimal(1), re.compile("a")),
            *(io.BytesIO(b"a"), file, struct.Struct("i"), itertools.permutations("abc")),
            *(np.random.default_rng(), np.ones(5)[1:], np.dtype("i4,f8")),
        ]
        before = children_s_faults()
        assert memdig.dig(things).exact
    assert children_s_faults() == before
    memdig.dig(Handle(MB))
    assert children_s_faults() > before


@pytest.mark.parametrize("native", [False, True])
def test_the_variable_forbids_every_copy(native, monkeypatch):
    monkeypatch.setenv("MEMDIG_NO_FORK", "1")
    assert "MEMDIG_NO_FORK" in doubt(Handle(MB), native=native)
    with pytest.raises(BudgetError, match="incomplete"):
        assert_footprint(Handle(1), "1 GB", native=native)


@makes_copies
@pytest.mark.parametrize("text", ["", "0", "false", " No "])
def test_the_variable_can_be_switched_off(text, monkeypatch):
    monkeypatch.setenv("MEMDIG_NO_FORK", text)
    assert memdig.dig(Handle(MB)).exact


def test_without_a_copy_the_standard_library_s_working_state_is_an_estimate(monkeypatch):
    monkeypatch.setenv("MEMDIG_NO_FORK", "1")
    assert codes(memdig.dig(bz2.BZ2Compressor())) == ["estimate"]
    database = sqlite3.connect(":memory:")
    assert not memdig.dig(database).complete
    database.close()


@makes_copies
def test_with_mpi_a_copy_is_made_only_on_request(monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py.MPI", types.ModuleType("mpi4py.MPI"))
    assert "MPI is loaded" in doubt(Handle(MB))
    assert memdig.dig(Handle(MB), native=True).exact


@makes_copies
@pytest.mark.parametrize(
    "figures",
    [{"limit": 4000 * MB, "used": 3990 * MB}, {"limit": None, "used": 0, "available": MB}],
)
def test_no_copy_is_made_without_room(figures, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PROC", fake_proc(tmp_path, **figures))
    before = children_s_faults()
    assert "too little memory" in doubt(Handle(MB))
    assert children_s_faults() == before


@makes_copies
def test_a_copy_is_first_to_be_killed_and_is_stopped_when_room_runs_out(tmp_path, monkeypatch):
    import psutil

    monkeypatch.setattr(limits, "PROC", fake_proc(tmp_path, limit=4000 * MB, used=0))
    scores, others = [], psutil.Process().children()

    def fill_up():
        while scores[-1:] != ["1000\n"] and not is_over.is_set():
            for child in set(psutil.Process().children()) - set(others):
                with open(f"/proc/{child.pid}/oom_score_adj") as score:
                    scores.append(score.read())
        fake_proc(tmp_path, limit=4000 * MB, used=3999 * MB)

    is_over, thread = threading.Event(), threading.Thread(target=fill_up)
    thread.start()
    try:
        assert "too little memory" in doubt(Handle(MB, lambda: all(itertools.repeat(1))))
    finally:
        is_over.set()
        thread.join()
    assert scores[-1] == "1000\n"


@makes_copies
def test_another_malloc_is_named_as_the_reason(monkeypatch):
    if not (library := ctypes.util.find_library("jemalloc")):
        pytest.skip("needs jemalloc")
    monkeypatch.setenv("LD_PRELOAD", library)
    program = """
        import memdig, sqlite3
        print(*(finding.message for finding in memdig.dig(sqlite3.connect(":memory:")).findings))
    """
    said = run_python(program)
    assert "has taken the place of glibc's malloc" in said and "2.33" not in said


@makes_copies
def test_a_copy_that_cannot_be_sealed_runs_no_destructor(tmp_path, monkeypatch):
    monkeypatch.setattr(seal, "make_filter", lambda is_final: seal.Filter(0, b""))
    assert "sealed" in doubt(Handle(MB, (tmp_path / "ran").touch))
    assert not (tmp_path / "ran").exists()


@makes_copies
def test_an_allocator_that_fails_the_probe_measures_nothing(monkeypatch):
    from memdig._runtime.copies import release

    monkeypatch.setattr(release, "malloc_usage", lambda: usage.Usage(1, 1))
    assert "probe" in doubt(Handle(MB))


def test_on_another_system_the_doubt_stays_and_says_why(monkeypatch):
    monkeypatch.setattr(seal, "is_supported", lambda: False)
    assert "needs Linux" in doubt([Handle(MB), np.ones(10)])
    assert memdig.dig([np.ones(10), threading.Lock()]).exact
