"""What every system gives for a running process."""

import os
import subprocess
import sys

import psutil
import pytest
from helpers import run_python

import memdig
from memdig._api import attach
from memdig._cli import main


def test_a_process_that_may_not_be_copied_is_shown_from_outside(monkeypatch, capsys):
    monkeypatch.setenv("MEMDIG_NO_FORK", "1")
    source = "import os; held = b'x' * 50_000_000; print(os.getpid(), flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", source], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        pid = int(child.stdout.readline())
        report, rss = memdig.scan(f"pid:{pid}"), psutil.Process(pid).memory_info().rss
        status = main(["check", f"pid:{pid}", "--max", "1 GB"])
        child.communicate(b"\n")
    assert report.process.rss_bytes == pytest.approx(rss, rel=0.05)
    assert (report.complete, status) == (False, 1)
    assert (
        "MEMDIG_NO_FORK" if sys.platform == "linux" else "needs Linux"
    ) in capsys.readouterr().out


def test_a_process_s_own_id_gives_a_snapshot():
    source = "import memdig, os; held = b'x' * 9_000_000; print(memdig.scan(f'pid:{os.getpid()}'))"
    assert "__main__.held" in run_python(source)


@pytest.mark.parametrize("text", ["pid:4194305", "pid:0", f"pid:{'9' * 5000}"], ids=len)
def test_a_process_that_does_not_exist(text, capsys):
    assert main(["show", text]) == 2
    assert f"no process {text[4:50]}" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["pid:", "pid:-1", "pid:server", "pid:1\n2", "pid:²"])
def test_a_process_is_named_by_a_number(text):
    with pytest.raises(memdig.MemdigError, match="one number"):
        memdig.scan(text)


def test_spaces_around_the_number_do_not_matter():
    assert attach.process_id(f"pid: {os.getpid()}\n") == os.getpid()
