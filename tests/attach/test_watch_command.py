import re
import signal
import subprocess
import sys

import pytest
from running import Running

import memdig
from memdig._cli import main

pytestmark = [pytest.mark.linux, pytest.mark.needs_gil]


def watching(pid, *flags):
    """It has taken its first snapshot by the time that it says so."""
    command = [sys.executable, "-m", "memdig", "watch", str(pid), *flags]
    watcher = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert f"watching process {pid}" in watcher.stderr.readline()
    return watcher


def test_it_says_what_grew_when_ctrl_c_ends_it():
    with Running("old, new = bytearray(30_000_000), []\nserve()") as program:
        with watching(program.pid) as watcher:
            program("new.extend(map(bytearray, [1000] * 2000))")
            watcher.send_signal(signal.SIGINT)
            printed = watcher.stdout.read()
        assert watcher.returncode == 0
    assert printed.startswith(f"process {program.pid} was watched for")
    growth = printed.partition("growth since")[2].partition("\n\n")[0]
    assert re.search(r"__main__\.new\[\*\] .*\+2\.0 MiB", growth)
    assert "old" not in growth


def test_the_end_of_the_process_ends_it_with_an_incomplete_report(tmp_path):
    with Running("held = bytearray(30_000_000)\nserve()") as program:
        watcher = watching(program.pid, "-o", tmp_path / "report.json")
    watcher.communicate()
    report = memdig.load(tmp_path / "report.json")
    assert (watcher.returncode, report.complete) == (0, False)
    assert "__main__" in [node.path for node in report.root.children]


def test_another_program_is_watched_from_outside(capsys):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as cat:
        cat.stdin.write(b"\n")
        cat.stdout.readline()
        assert main(["watch", f"pid:{cat.pid}", "--for", "0.05"]) == 0
    printed = capsys.readouterr().out
    assert "not a CPython process" in printed
    assert "Peak" in printed


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["4194305"], "no process 4194305"),
        (["server"], "one number"),
        (["4194305", "--for", "0"], "seconds above 0"),
    ],
)
def test_bad_input(words, message, capsys):
    assert main(["watch", *words]) == 2
    assert message in capsys.readouterr().err
