"""What `memdig run` does on every system. Plain `python` is the truth for what a program sees."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from supervised import MEMDIG_RUN, MIB, call, held, record, write

import memdig
from memdig._cli import main

SEES = """
import sys
modules = sorted(sys.modules)
import atexit, json, os, threading, time
import neighbour
def late():
    threading.main_thread().join()
    global made_late
    made_late = b"x" * 30_000_000
names = sorted(name for name in globals() if name.startswith("__"))
seen = [modules, sys.argv, sys.path, __name__, __file__, __package__, names, sys.stdin.read()]
seen += [dict(os.environ), sys.stdout.errors, sys._xoptions, threading.active_count()]
seen += [sys.orig_argv[1:], len(sys.meta_path), sys._getframe().f_back is None, repr(os._exit)]
print(json.dumps(seen, indent=0, sort_keys=True))
atexit.register(print, "at exit")
threading.Thread(target=late).start()
os.chdir("app")
sys.exit(7)
"""


@pytest.mark.parametrize("program", [["app/sees.py"], ["-m", "app.sees"], ["app"]])
def test_the_program_runs_as_under_python(program):
    Path("app").mkdir()
    for folder in ("app/", ""):
        Path(f"{folder}neighbour.py").touch()
        for name in ("random", "secrets", "numpy", "tempfile"):
            write("import os; os._exit(9)", f"{folder}{name}.py")
    write(SEES, "app/sees.py")
    write(SEES, "app/__main__.py")
    python = [sys.executable, "-X", "ours=1"]
    words = [*program, "-o", "x", "--every", "--", "a b", "-m", "-h"]
    plain = call([*python, *words])
    run = call([*python, "-m", "memdig", "run", "-o", "out.json", *words])
    assert (run.returncode, run.stdout) == (7, plain.stdout), run.stderr
    report = memdig.load("out.json")
    assert report.complete and report.process.run.status == 7, run.stderr
    assert "__main__.made_late" in report.tree()
    assert held(report.process.peak, "made_late") >= 30_000_000


def test_the_users_own_sitecustomize_still_runs():
    Path("own").mkdir()
    write("import builtins; builtins.greeting = 'hello'", "own/sitecustomize.py")
    path = os.pathsep.join([os.path.abspath("own"), os.environ.get("PYTHONPATH", "")])
    source = "import os, sitecustomize; print(greeting, os.environ['PYTHONPATH'])"
    run, report = record(source, env={**os.environ, "PYTHONPATH": path})
    assert run.stdout == f"hello {path}\n" and report.complete


def test_an_error_is_printed_as_python_prints_it_and_its_frames_are_reported():
    write("""
        def main():
            history = [bytearray(b"x") * 2_000_000 for _ in range(20)]
            raise ValueError("the loss is NaN")
        main()
    """)
    plain, run = call([sys.executable, "job.py"]), call([*MEMDIG_RUN, "job.py"])
    assert run.returncode == 1
    assert run.stderr.startswith(f"{plain.stderr}job.py ended with ValueError after")
    assert re.search(r"38\.[12] MiB +\S*<frame main><local history>\[\*\] .20", run.stderr)


def test_os_exit_still_gives_the_last_snapshot():
    run, report = record("import os; kept = b'x' * 40_000_000; os._exit(3)", "--analyze")
    assert run.returncode == 3 and report.complete
    assert held(report.process.peak, "__main__.kept") >= 40_000_000
    assert report.process.peak.rss_bytes > 40_000_000


def test_growth_over_time_is_shown_by_holder():
    source = """
        import json
        from waiting import wait_for
        def main():
            history = []
            wait_for('"held": {')
            history += [b"x" * (2_000_000 + size) for size in range(20)]
            wait_for("<local history>[*]")
        main()
    """
    _, report = record(source, "--every", "0.1")
    [sizes] = [row for path, row in report.process.run.growth.holders.items() if "history" in path]
    assert sizes[0] == sizes[-1] == 0 < max(sizes) < 39 * MIB
    assert re.search(r"growth since.*<local history>", report.table(), re.DOTALL)


def test_a_limit_stops_the_program():
    source = """
        import time
        kept = []
        while True:
            kept.append(b"x" * 1_000_000)
            time.sleep(0.002)
    """
    run, report = record(source, "--limit", "100 MiB")
    assert run.returncode == 137 and not report.complete
    assert 100 * MIB < report.process.peak.rss_bytes < 400 * MIB
    assert re.match(r"job\.py was stopped after .* of the --limit of 100\.0 MiB", report.table())


def test_a_report_that_fails_is_named_and_the_status_is_kept():
    Path("reports").mkdir()
    write("""
        import os, shutil, sys
        while os.path.exists("reports"):
            shutil.rmtree("reports", ignore_errors=True)
        sys.exit(5)
    """)
    run = call([*MEMDIG_RUN, "-o", "reports/out.txt", "job.py"])
    assert run.returncode == 5
    assert "no report could be made: cannot write reports/out.txt" in run.stderr


def test_stdout_gets_one_report_after_the_programs_own_output():
    write("print('mine')")
    run = call([*MEMDIG_RUN, "--format", "json", "-o", "-", "job.py"])
    mine, _, report = run.stdout.partition("\n")
    assert mine == "mine" and json.loads(report)["process"]["run"]["ending"] == "exited"


def test_other_systems_say_what_is_missing():
    _, report = record("pass")
    assert ("Only on Linux" in report.table()) == (sys.platform != "linux")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "name a program"),
        ("-m", "name a program"),
        ("nothing.py", "cannot run nothing.py"),
        ("--every 0 job.py", "above 0"),
        ("--every 1,5 job.py", "such as 10 or 0.5"),
        ("--limit 500 job.py", "no program fits in 500 bytes"),
        ("--limit lots job.py", "--limit"),
        ("-o no/folder.html job.py", "folder does not exist"),
        ("-o job.py job.py", "would overwrite"),
        ("-o . job.py", "is a folder"),
    ],
)
def test_bad_usage_is_refused_before_the_program_runs(line, cause, capsys):
    write("raise SystemExit(9)")
    assert main(["run", *line.split()]) == 2
    assert cause in capsys.readouterr().err
