"""Findings that fit memory which is in no object's own bytes."""

import json

import pytest
from helpers import run_python

pytestmark = [pytest.mark.linux, pytest.mark.needs_gil]

MESSAGES = "print(json.dumps({each.code: each.message for each in memdig.snapshot().findings}))"
THREADS = """
import json, threading, memdig
kept, together = [], threading.Barrier(4)
def work():
    together.wait()
    blocks = [b"x" * size for size in [20_000] * 1500]
    kept.append(blocks[::100])
    together.wait()
threads = [threading.Thread(target=work) for _ in range(4)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
"""


@pytest.mark.parametrize("arenas", ["", "1"])
def test_free_memory_in_many_threads_arenas_advises_fewer(arenas, monkeypatch):
    monkeypatch.setenv("MALLOC_ARENA_MAX", arenas)
    message = json.loads(run_python(THREADS + MESSAGES))["allocator-free"]
    assert ("MALLOC_ARENA_MAX" in message) == (not arenas)
    assert "lower that peak" in message


@pytest.mark.parametrize(("use", "can_be_dropped"), [("table.sum()", True), ("table += 1", False)])
def test_a_mapped_file_s_clean_pages_can_be_dropped(use, can_be_dropped, tmp_path):
    source = f"""
import json, memdig, numpy as np
np.save("table.npy", np.ones(10_000_000))
table = np.load("table.npy", mmap_mode="c")
{use}
"""
    found = json.loads(run_python(source + MESSAGES, cwd=tmp_path))
    assert ("mapped-pages" in found) == can_be_dropped


def test_a_forked_worker_s_watch_copies_nothing_and_counts_what_the_worker_copies():
    source = """
        import json, os, memdig, psutil
        records = [f"{number:400d}" for number in range(200_000)]
        memdig.snapshot()
        def private():
            return psutil.Process().memory_full_info().uss
        if not os.fork():
            before = private()
            with memdig.watch() as block:
                entering = private() - before
                sum(map(len, records))
            advice = [(each.code, each.path) for each in block.findings]
            print(json.dumps([entering, block.grown[0].delta_bytes, advice]), flush=True)
            os._exit(0)
        os.wait()
    """
    entering, grown, advice = json.loads(run_python(source))
    assert entering < 20_000_000 and grown == pytest.approx(200_000 * 460, rel=0.15)
    assert advice[0][0] == "copy-on-write" and advice[0][1].startswith("__main__.records")
