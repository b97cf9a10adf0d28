import os
import threading
from pathlib import Path

import psutil
import pytest
from running import MIB, Running, sizes_of, wait_until

from memdig._api import remote
from memdig._runtime.copies import guards
from memdig._runtime.linux import limits, processes

pytestmark = [pytest.mark.linux, pytest.mark.needs_gil]

WATCHFUL = """
    import gc, os, signal, sys, threading

    def note(event):
        with open(LOG, "a") as log:
            print(event, file=log)

    class Noisy:
        def __del__(self):
            note("destructor")

    def work(ready):
        local.noisy, buffer = Noisy(), bytearray(b"x") * 20_000_000
        ready.set()
        threading.Event().wait()

    local, ready = threading.local(), threading.Event()
    threading.Thread(target=work, args=[ready], name="worker").start()
    ready.wait()
    gc.disable()
    cycle = Noisy()
    cycle.itself = cycle
    del cycle
    gc.freeze()
    hook = lambda: note("hook")
    os.register_at_fork(before=hook, after_in_parent=hook, after_in_child=hook)
    signal.signal(signal.SIGCHLD, lambda *_: note("SIGCHLD"))

    def state():
        children = open(f"/proc/self/task/{os.getpid()}/children").read()
        mask = sorted(map(int, signal.pthread_sigmask(signal.SIG_BLOCK, [])))
        return sorted(sys.modules), os.listdir("/proc/self/fd"), children, mask, gc.isenabled()
    serve()
"""

# Its copy never finishes, since it runs this finder when it imports memdig.
STALLING = """
    import os, sys
    def stall(path):
        while {condition}:
            {action}
        raise ImportError
    program = os.getpid()
    sys.path_hooks.insert(0, stall)
    hoard = []
"""


def stalling(action, condition="os.getpid() != program", then="serve()"):
    return Running(STALLING.format(action=action, condition=condition) + f"    {then}")


def test_the_copy_sees_every_thread_and_the_program_sees_nothing(tmp_path):
    log = tmp_path / "log"
    with Running(f"    LOG = {str(log)!r}{WATCHFUL}") as program:
        before = program("state()")
        taken = program.snapshot()
        assert program("state()") == before
    assert not log.exists()
    held = sizes_of(taken)["<thread worker><frame work><local buffer>"]
    assert held == pytest.approx(20_000_000, abs=100)


def test_the_figures_are_the_program_s_without_what_the_copy_imported():
    with Running("serve()") as program:
        taken, rss = program.snapshot(), psutil.Process(program.pid).memory_info().rss
        assert not program("'numpy' in __import__('sys').modules")
    assert taken.report.process.rss_bytes == pytest.approx(rss, abs=2 * MIB)
    assert sum(taken.report.process.parts.values()) == taken.report.process.rss_bytes
    assert taken.report.total_bytes < 6 * MIB  # numpy's modules alone are more
    assert not taken.report.arrays


def test_growth_between_two_copies_names_the_holder():
    with Running("kept = []\nserve()") as program:
        before = program.snapshot()
        program("kept.extend(map(bytearray, [1000] * 5000))")
        grown = program.snapshot().growth_since(before)
    assert [(row.path, row.count) for row in grown] == [("__main__.kept[*]", 5000)]


def test_the_program_s_files_do_not_stand_in_for_memdig_s_imports(tmp_path):
    (tmp_path / "random.py").write_text("table = bytearray(5_000_000)")
    for name in ("secrets", "json", "numpy", "ctypes"):
        (tmp_path / f"{name}.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    source = "import sys\nsys.modules.pop('random', 0)\nimport random\nserve()"
    with Running(source, script=tmp_path / "main.py") as program:
        assert sizes_of(program.snapshot())["random.table"] > 5_000_000
    assert not (tmp_path / "ran").exists()


def test_a_copy_that_inherits_a_held_lock_is_made_again():
    with stalling(
        "held.acquire()",
        "os.getpid() != program and held.locked()",
        "import _thread; held = _thread.allocate_lock(); held.acquire(); serve()",
    ) as program:
        asked = []

        def ask(request):
            if asked:
                program("held.locked() and held.release()")
            asked.append(program.ask(request))

        assert remote.snapshot_of(program.pid, ask).report.total_bytes
    assert len(asked) >= 2


def test_a_copy_keeps_no_file_open_and_is_killed_when_given_up():
    cancel, seen = threading.Event(), []

    def look():
        try:
            wait_until(remote.copies)
            seen.extend(remote.copies())
            wait_until(lambda: Path(f"/proc/{seen[0]}/oom_score_adj").read_text() == "1000\n")
            seen.append(
                {
                    os.readlink(each.path)
                    for each in os.scandir(f"/proc/{seen[0]}/fd")
                    if each.name != "0"
                }
            )
        finally:
            cancel.set()

    with stalling("pass") as program:
        threading.Thread(target=look).start()
        with pytest.raises(remote.NoSnapshot, match="no longer needed"):
            program.snapshot(cancel=cancel)
        copy, files = seen
        wait_until(lambda: not processes.is_running(copy))
    assert {name for name in files if not name.startswith("/proc/")} == {os.devnull}


def test_a_copy_has_a_time_limit():
    with stalling("pass") as program, pytest.raises(remote.NoSnapshot, match=r"more than 0\.2 s"):
        program.snapshot(time_limit=0.2)


def test_a_copy_that_outgrows_its_room_is_killed():
    action = "len(hoard) < 200 and hoard.append(os.urandom(1 << 20))"
    with stalling(action) as program, pytest.raises(remote.NoSnapshot, match=guards.NO_ROOM):
        program.snapshot(room=50 * MIB)


@pytest.mark.parametrize("rooms", [[MIB], [1 << 40, MIB]], ids=["before", "meanwhile"])
def test_no_copy_takes_the_program_s_last_memory(monkeypatch, rooms):
    monkeypatch.setattr(limits, "room_bytes", lambda groups, left=list(rooms): left.pop(0))
    with stalling("pass") as program, pytest.raises(remote.NoSnapshot, match=guards.NO_ROOM):
        program.snapshot()


def test_a_crash_of_the_copy_is_reported_and_the_program_goes_on():
    with stalling("os.kill(os.getpid(), 9)") as program:
        with pytest.raises(remote.NoSnapshot, match="crashed"):
            program.snapshot()
        assert program("1 + 1") == 2


def test_the_program_can_forbid_a_copy():
    with (
        Running("import os\nos.environ['MEMDIG_NO_FORK'] = '1'\nserve()") as program,
        pytest.raises(remote.NoSnapshot, match="MEMDIG_NO_FORK"),
    ):
        program.snapshot()


def test_a_program_that_adopts_orphans_is_left_no_child():
    source = "import ctypes\nctypes.CDLL(None).prctl(36, 1, 0, 0, 0)\nserve()"
    with Running(source) as program:
        assert program.snapshot().report.total_bytes
        wait_until(lambda: not psutil.Process(program.pid).children())


@pytest.mark.parametrize("answer", [b"", b"[]\n", b'{"protocol": 1}\n{}', b'{"protocol": 0}\n'])
def test_a_damaged_answer_is_no_snapshot(answer):
    with pytest.raises(remote.NoSnapshot):
        remote.RemoteSnapshot.loads(answer)


def test_a_copy_made_in_the_middle_of_an_import_is_made_again():
    source = """
        import sys

        class Interrupting:
            def find_spec(name, *_):
                if name == "numpy.lib":
                    sys.meta_path.remove(Interrupting)
                    print("ready", flush=True)
                    print(eval(input()), flush=True)

        sys.meta_path.insert(0, Interrupting)
        import numpy
        for line in sys.stdin:
            print(eval(line), flush=True)
    """
    with Running(source) as program:
        asked = []
        taken = remote.snapshot_of(program.pid, lambda request: asked.append(program.ask(request)))
    assert taken.report.complete
    assert len(asked) == 2
