"""`memdig run` beside plain `python`, which is the truth for what a program sees and does."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import memdig
from memdig._cli import main

SEES = """
import atexit, json, os, sys, threading, time
import neighbour
def late():
    time.sleep(0.3)
    global made_late
    made_late = bytearray(30_000_000)
names = sorted(name for name in globals() if name.startswith("__"))
seen = [sys.argv, sys.path[0], __name__, __file__, __package__, names, sys.stdin.read()]
seen += ["numpy" in sys.modules, sys.stdout.errors, sys.modules["__main__"].__dict__ is globals()]
print(json.dumps(seen))
atexit.register(print, "at exit")
threading.Thread(target=late).start()
os.chdir("app")
sys.exit(7)
"""

GROWS = """
import sys, time
import numpy as np
def main():
    history, logs = [], {}
    print("started", flush=True)
    while len(history) < int(sys.argv[1]):
        history.append(np.ones(250_000))
        logs[len(history)] = "x" * 300_000 + str(len(history))
        time.sleep(0.05)
    raise ValueError("the loss is NaN")
main()
"""

# The collector is off during a snapshot.
WAITING = """
import gc
def wait_for_snapshots():
    for is_collecting in (True, False, True, False):
        while gc.isenabled() == is_collecting:
            time.sleep(0.001)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("app").mkdir()
    for name in ("app/sees.py", "app/__main__.py"):
        Path(name).write_text(SEES)
    for name in ("app/neighbour.py", "neighbour.py"):
        Path(name).touch()
    Path("grows.py").write_text(GROWS)


def python(*words):
    command = [sys.executable, *words]
    return subprocess.run(command, input="typed", capture_output=True, encoding="utf-8")


def memdig_run(*words):
    return python("-m", "memdig", "run", *words)


@pytest.mark.parametrize("program", [["app/sees.py"], ["-m", "app.sees"], ["app"]])
def test_the_program_runs_as_under_python(program):
    words = [*program, "-o", "x", "--every", "--", "a b", "-m", "-h"]
    plain, run = python(*words), memdig_run("-o", "out.json", *words)
    assert (run.returncode, run.stdout) == (plain.returncode, plain.stdout), run.stderr
    assert (plain.returncode, json.loads(plain.stdout.splitlines()[0])[-1]) == (7, True)
    report = memdig.load("out.json")
    assert report.process.rss_bytes > 30_000_000
    assert "__main__.made_late" in report.tree()


def test_an_error_is_printed_as_python_prints_it_and_its_frames_are_reported():
    plain, run = python("grows.py", "20"), memdig_run("grows.py", "20")
    assert (run.returncode, run.stdout) == (1, "started\n")
    assert run.stderr.startswith(plain.stderr)
    assert re.search(r"<frame main><local history>\[\*\] ×20 .* 38\.1 MiB", run.stderr)
    assert re.search(r"grows\.py ran for [\d.]+ s, and peaked at", run.stderr)


def test_ctrl_c_still_gives_the_report():
    command = [sys.executable, "-m", "memdig", "run", "-o", "-", "grows.py", "1000"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as running:
        assert running.stdout.readline() == "started\n"
        running.send_signal(signal.SIGINT)
        out, err = running.communicate()
    assert running.returncode == 130
    assert "KeyboardInterrupt" in err and "Process" in out


def test_growth_over_time_is_shown_by_holder():
    waits = "len(history) % 10 or wait_for_snapshots()"
    Path("sampled.py").write_text(WAITING + GROWS.replace("time.sleep(0.05)", waits))
    run = memdig_run("--every", "0.01", "-o", "out.html", "sampled.py", "40")
    page = Path("out.html").read_text()
    assert run.returncode == 1, run.stderr
    drawn = re.findall(r'<polyline points="(.*?)".*?<title>(.*?)<', page)
    lines = {name: points for points, name in drawn}
    [history] = [points for name, points in lines.items() if "history" in name]
    heights = [float(point.split(",")[1]) for point in history.split()]
    assert heights[0] > heights[len(heights) // 2] > heights[-1]
    assert any("logs" in name for name in lines)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "name a program"),
        ("-m", "name a program"),
        ("nothing.py", "cannot run nothing.py"),
        ("--every 0 grows.py", "above 0"),
        ("--every 1,5 grows.py", "such as 10 or 0.5"),
        ("-o no/folder.html grows.py", "folder does not exist"),
        ("-o grows.py grows.py", "would overwrite"),
    ],
)
def test_bad_usage_is_refused_before_the_program_runs(line, cause, capsys):
    assert main(["run", *line.split()]) == 2
    assert cause in capsys.readouterr().err
