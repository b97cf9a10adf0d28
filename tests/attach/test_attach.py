import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import psutil
import pytest
from running import Running, left_as_it_was, occupied, wait_until

import memdig
from memdig._api import attach
from memdig._cli import main
from memdig._runtime.linux import processes

pytestmark = [pytest.mark.linux, pytest.mark.needs_gil, pytest.mark.no_sanitizer]


def held(report, path):
    return next(node.retained_bytes for node in report.root.children if node.path == path)


def reason(report):
    assert not report.complete
    assert report.process.rss_bytes > 0
    [finding] = report.findings
    return finding.message


@pytest.mark.parametrize(
    "occupation", ["sleep", "event loop", "lock", "bytecode", "malloc", "memcpy", "children"]
)
def test_a_process_answers_whatever_it_is_doing_and_goes_on_as_it_was(occupation):
    with occupied(occupation) as program, left_as_it_was(program):
        report = memdig.scan(f"pid:{program.pid}")
        assert report.complete, report
    assert held(report, "__main__") > 20_000_000


def test_a_sleep_in_c_is_not_cut_short():
    source = """
        import ctypes, threading
        threading.Thread(target=serve).start()
        left = ctypes.CDLL(None).sleep(10_000)
    """
    with Running(source) as program:
        assert memdig.scan(f"pid:{program.pid}").complete
        assert not program("'left' in globals()")


def test_two_at_once_both_get_in_and_no_signal_is_lost():
    source = """
        import os, signal, threading, time
        received, writing = os.pipe()
        os.set_blocking(writing, False)
        signal.set_wakeup_fd(writing)
        signal.signal(signal.SIGRTMIN + 3, lambda *_: None)
        threading.Thread(target=serve).start()
        time.sleep(10_000)
    """
    with Running(source) as program, ThreadPoolExecutor() as pool:
        looks, sent = [pool.submit(memdig.scan, f"pid:{program.pid}") for _ in range(2)], 0
        while wait(looks, 0.01).not_done:
            os.kill(program.pid, signal.SIGRTMIN + 3)
            sent += 1
        assert all(look.result().complete for look in looks)
        assert program(f"len(open(received, 'rb').read({sent}))") == sent


def test_show_diff_and_check_take_a_process(tmp_path, capsys):
    before = str(tmp_path / "before.json")
    with Running("cache = []\nserve()") as program:
        target = f"pid:{program.pid}"
        assert main(["show", target, "-o", before]) == 0
        program("cache.extend(map(bytearray, [10_000] * 3000))")
        assert main(["diff", before, target]) == 0
        assert re.search(r"__main__\.cache.*\+28\.\d MiB", capsys.readouterr().out)
        assert main(["check", target, "--max", "20 MB"]) == 1
        assert main(["check", target, "--max", "20 MB", "--exclude", "__main__.cache"]) == 0


def test_another_program_is_shown_from_outside_and_fails_a_budget(capsys):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as cat:
        cat.stdin.write(b"\n")
        cat.stdout.readline()
        assert "not a CPython process" in reason(memdig.scan(f"pid:{cat.pid}"))
        assert main(["check", f"pid:{cat.pid}", "--max", "1 GB"]) == 1
    assert "not a CPython process" in capsys.readouterr().out


def test_without_a_debugger_it_says_what_to_install(monkeypatch):
    with Running("serve()") as program:
        monkeypatch.setenv("PATH", "")
        monkeypatch.delattr(sys, "remote_exec", raising=False)
        assert "needs gdb" in reason(memdig.scan(f"pid:{program.pid}"))


def test_without_memdig_there_it_says_where_to_install_it(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    with Running("serve()", command=[tmp_path / "bin/python", "-I"]) as program:
        message = reason(memdig.scan(f"pid:{program.pid}"))
    assert f"{tmp_path}/bin/python cannot import memdig" in message


def test_a_stopped_process_stays_stopped():
    with Running("serve()") as program:
        os.kill(program.pid, signal.SIGSTOP)
        wait_until(lambda: processes.state(program.pid) == "T")
        assert "kill -CONT" in reason(memdig.scan(f"pid:{program.pid}"))
        assert processes.state(program.pid) == "T"


def test_without_permission_it_says_how_to_get_it():
    """The process hides from its own user. Root, who would still see it, gives that right up."""
    looker = """
import os, sys, memdig._api.attach, memdig._cli
if not os.geteuid():
    os.setuid(65534)
print(memdig._api.attach.process_report(int(sys.argv[1]), analyze=False, exclude=()).findings)
"""
    with Running("import ctypes\nctypes.CDLL(None).prctl(4, 0, 0, 0, 0)\nserve()") as program:
        said = subprocess.check_output([sys.executable, "-c", looker, str(program.pid)], text=True)
    assert "sudo" in said


def test_a_thread_s_id_leads_to_its_process():
    with occupied("sleep") as program:
        thread = max(
            each.id for each in psutil.Process(program.pid).threads() if each.id != program.pid
        )
        with pytest.raises(memdig.MemdigError, match=f"a thread of process {program.pid}"):
            memdig.scan(f"pid:{thread}")


def test_killing_memdig_in_the_middle_leaves_the_process_working():
    with occupied("sleep") as program, left_as_it_was(program):
        command = [sys.executable, "-m", "memdig", "show", f"pid:{program.pid}"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True) as looker:
            wait_until(lambda: processes.descendants(looker.pid) or looker.poll() is not None)
            debuggers = processes.descendants(looker.pid)
            os.killpg(looker.pid, signal.SIGKILL)
        wait_until(lambda: not any(map(processes.is_running, debuggers)))


def test_the_way_back_is_closed_to_other_users():
    with Running("serve()") as program, attach.attached(program.pid) as attachment:
        paths = []

        def ask(request):
            paths.append(Path(os.fsdecode(bytes.fromhex(request).split(b"\0")[0])))
            assert [each.stat().st_mode & 0o077 for each in (paths[0], paths[0].parent)] == [0, 0]
            return attachment.ask(request)

        attach.snapshot_of(program.pid, ask)
        assert not psutil.Process(program.pid).net_connections("all")
    assert not paths[0].parent.exists()


def test_a_launcher_s_id_leads_to_the_python_that_it_started():
    with Running(
        "import os\nserve()", command=["sh", "-c", '"$@"; exit', "-", sys.executable]
    ) as shell:
        assert f"try pid:{shell('os.getpid()')}," in reason(memdig.scan(f"pid:{shell.pid}"))


def test_a_busy_process_needs_no_debugger_where_python_has_remote_exec(monkeypatch):
    with occupied("bytecode") as program, left_as_it_was(program):
        monkeypatch.setenv("PATH", "")
        assert memdig.scan(f"pid:{program.pid}").complete == hasattr(sys, "remote_exec")
