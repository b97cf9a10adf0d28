"""Signals, kills and limits under `memdig run`."""

import os
import pty
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from fake_cgroups import fake_proc
from supervised import LONG, MEMDIG_RUN, MIB, call, held, line, record, write

import memdig

pytestmark = [pytest.mark.linux, pytest.mark.needs_gil]

HOLDS = f"""
import ctypes, os, signal, sys
from waiting import wait_for
def main():
    table = b"x" * {LONG}  # big
    wait_for("<local table>")
    {{}}
main()
"""


@contextmanager
def started(source, *flags, **settings):
    """`memdig run`, and the first line that its program printed."""
    write(source)
    with subprocess.Popen(
        [*MEMDIG_RUN, "-o", "out.json", *flags, "job.py"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        **settings,
    ) as running:
        try:
            yield running, running.stdout.readline()
        finally:
            running.kill()


@pytest.mark.parametrize(
    ("end", "name"),
    [("os.kill(os.getpid(), signal.SIGKILL)", "SIGKILL"), ("ctypes.string_at(0)", "SIGSEGV")],
)
def test_a_killed_program_is_explained_and_memdig_dies_alike(end, name):
    run, report = record(HOLDS.format(end))
    peak = report.process.peak
    assert run.returncode == -getattr(signal, name)
    assert (peak.line, peak.function) == (line("big"), "main")
    assert held(peak, "<local table>") >= LONG and not report.complete
    assert report.table().startswith(f"job.py was killed ({name}) after")


def test_the_file_is_of_use_when_memdig_is_killed_too():
    with started(HOLDS.format("print(os.getpid(), flush=True); input()")) as (running, pid):
        family = psutil.Process(running.pid).children()
        running.kill()
        _, alive = psutil.wait_procs(family, timeout=5)
        assert int(pid) in [each.pid for each in family]
        assert all(each.status() == psutil.STATUS_ZOMBIE for each in alive)
    report = memdig.load("out.json")
    assert not report.complete and report.process.peak.line == line("big")
    assert report.table().startswith("job.py was still running after")


def test_sigterm_to_memdig_reaches_the_program():
    with started("print(flush=True); input()") as (running, _):
        running.terminate()
        assert running.wait() == -signal.SIGTERM
    assert memdig.load("out.json").process.run.signal == "SIGTERM"


COUNTS = """
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGUSR2])
print("ready", flush=True)
count = 0
while signal.sigwait([signal.SIGINT, signal.SIGUSR2]) == signal.SIGINT:
    count += 1
    print("got", flush=True)
sys.exit(count)
"""


def test_each_signal_arrives_once_whether_sent_to_memdig_or_to_the_group():
    with started(COUNTS) as (running, _):
        for send in (os.killpg, os.kill):
            send(running.pid, signal.SIGINT)
            assert running.stdout.readline() == "got\n"
            # Like signals merge while they wait, so let memdig deal with this one first.
            while any(map(_has_sigint_waiting, psutil.Process(running.pid).children())):
                pass
        running.send_signal(signal.SIGUSR2)
        assert running.wait() == 2


def test_a_signal_that_comes_while_the_program_is_held_is_not_lost():
    script = """
        import ctypes, os, signal, threading, psutil
        from memdig._recorder.program import Program
        program = Program(["sleep", "5"], os.environ, "absent")
        def hold():
            assert ctypes.CDLL(None).ptrace(0x4206, program.pid, None, None) == 0  # seize
            os.kill(program.pid, signal.SIGUSR1)
            while psutil.Process(program.pid).status() != psutil.STATUS_TRACING_STOP:
                pass
            print(program.has_ended())
        (holder := threading.Thread(target=hold)).start()
        holder.join()
        while not program.has_ended():
            pass
        print(program.status)
    """
    write(script)
    assert call([sys.executable, "job.py"]).stdout == f"False\n{-signal.SIGUSR1}\n"


def _has_sigint_waiting(process):
    try:
        status = Path(f"/proc/{process.pid}/status").read_text()
    except OSError:
        return False
    return int(re.search(r"ShdPnd:\s(\w+)", status)[1], 16) & 2


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_ctrl_c_at_a_terminal_gives_the_traceback_and_the_report():
    write("import sys; kept = b'x' * 30_000_000; input(f'{sys.stdin.isatty()}?')")
    pid, terminal = pty.fork()
    if not pid:
        os.execv(sys.executable, [*MEMDIG_RUN, "job.py"])
    shown = b""
    while b"True?" not in shown:
        shown += os.read(terminal, 1000)
    os.write(terminal, b"\3")
    # Python itself notices a signal that comes just before `input` blocks only when that returns.
    time.sleep(0.5)
    with suppress(OSError):
        os.write(terminal, b"\n")
    with pytest.raises(OSError):  # how a terminal ends
        while True:
            shown += os.read(terminal, 1000)
    os.close(terminal)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGINT, shown.decode()
    assert shown.count(b"Traceback") == 1
    assert b"ended with KeyboardInterrupt" in shown and b"__main__.kept" in shown


def test_a_memory_error_with_no_room_left_is_explained():
    source = f"""
        import resource
        from waiting import wait_for
        def main():
            rows = [b"x" * {LONG}]  # first
            wait_for("<local rows>")
            size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (size + 10_000_000,) * 2)
            while True:
                rows = [rows, bytes(100)]
        main()
    """
    run, report = record(source)
    assert run.returncode == 1 and report.process.run.exception == "MemoryError"
    assert held(report.process.peak, "<local rows>") >= LONG
    assert report.process.peak.rises[line("first")] > 0.9 * LONG


def test_a_limit_names_the_line_of_one_long_call():
    run, report = record("size = 4 << 30\nblock = b'x' * size  # big", "--limit", "200MiB")
    assert run.returncode == 137 and report.process.peak.line == line("big")
    assert report.process.peak.rss_bytes < 2 << 30


@pytest.mark.parametrize("version", [1, 2])
def test_nearing_a_containers_limit_is_said_once_and_no_copy_is_made(version, tmp_path):
    proc = Path(fake_proc(tmp_path, limit=200 * MIB, used=190 * MIB, version=version))
    write("""
        from waiting import wait_for
        kept = b"x" * 50_000_000
        wait_for("near", name="errors.txt")
    """)
    driver = (
        f"from memdig._runtime.linux import limits; limits.PROC = {str(proc)!r}\n"
        "own = limits.cgroups(); limits.cgroups = lambda *_: own\n"
        "from memdig._cli import main; raise SystemExit(main(['run', '-o', 'out.txt', 'job.py']))"
    )
    with open("errors.txt", "w") as errors:
        assert subprocess.run([sys.executable, "-c", driver], stderr=errors).returncode == 0
    assert Path("errors.txt").read_text().count("near its container's memory limit") == 1
    report = Path("out.txt").read_text()
    assert "the container's 200.0 MiB" in report and "too little memory" in report


def test_where_no_copy_may_be_made_the_last_snapshot_is_taken_at_the_end():
    write("import os; os._exit(9)", "secrets.py")
    write("mine = True", "random.py")
    source = "import random; kept = b'x' * 40_000_000"
    run, report = record(source, env={**os.environ, "MEMDIG_NO_FORK": "1"})
    assert run.returncode == 0 and report.complete and "__main__.kept" in report.tree()
    assert report.process.peak.rss_bytes < 40_000_000 + 20 * MIB  # with none of memdig's own


def test_a_device_is_written_once_and_not_replaced():
    write("print('mine')")
    with open("log.txt", "w") as log:
        call([*MEMDIG_RUN, "-o", "/dev/stdout", "job.py"], capture_output=False, stdout=log)
    text = Path("log.txt").read_text()
    assert text.startswith("mine\njob.py ran for") and text.count("Peak") == 1


def test_snapshots_are_not_seen_by_a_program_s_mocks_and_work_beside_them():
    source = """
        import io, time
        from unittest import mock
        with mock.patch("builtins.open") as opened, mock.patch("os.unlink") as unlinked:
            kept = b"x" * 60_000_000
            while "__main__.kept" not in io.open("out.json").read():
                time.sleep(0.02)
        print(opened.call_count, unlinked.call_count)
    """
    assert record(source)[0].stdout == "0 0\n"


def test_no_copy_keeps_the_lock_of_a_file_that_the_program_has_closed():
    source = """
        import fcntl, time
        end = time.monotonic() + 2
        while time.monotonic() < end:
            with open("lock", "w") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                time.sleep(0.001)
    """
    run, report = record(source, "--every", "0.05")
    assert run.returncode == 0 and report.complete, run.stderr


def test_snapshots_disturb_no_wait_alarm_or_stream():
    source = """
        import ctypes, os, signal, sys, threading, time
        from waiting import wait_for
        wait_for('"held": {')
        print(len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd")))
        print(ctypes.CDLL(None).usleep(700_000))
        signal.signal(signal.SIGALRM, lambda *_: print("alarm"))
        signal.setitimer(signal.ITIMER_REAL, 0.7)
        signal.pause()
        print("woken")
        sys.stderr.close()
        sys.path = None
    """
    run, report = record(source, "--every", "0.05")
    assert (run.returncode, run.stdout) == (0, "1 4\n0\nalarm\nwoken\n")
    assert report.complete
