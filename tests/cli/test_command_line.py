import json
import os
import pickle
import shlex
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
from report_samples import named_arrays, with_doubt

import memdig
from memdig._cli import main

SCRIPT = """
import argparse
import numpy as np

argparse.ArgumentParser().parse_args()
print("training...")

def build(size=1000):
    return {"weights": np.zeros(size), "bias": np.ones(10)}

def grown():
    return build(2000)

def forgets():
    build()

class runs:
    best = build()

model = build()
if __name__ == "__main__":
    raise SystemExit("the main block ran")
"""
FORMATS = ["table", "tree", "markdown", "csv", "json", "html"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("train.py").write_text(SCRIPT)
    return tmp_path


@pytest.fixture
def cli(capfd):
    def run(line):
        status = main(shlex.split(line))
        return (status, *capfd.readouterr())

    return run


def command(line, **settings):
    arguments = [sys.executable, "-m", "memdig", *shlex.split(line)]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.run(arguments, text=True, **streams | settings)


@pytest.mark.parametrize(
    "target", ["train.py:model", "train:model", "train.py:build()", "./train.py:runs.best"]
)
def test_ways_to_name_an_object(cli, target):
    status, out, err = cli(f"show {target} --format json")
    assert (status, json.loads(out)["array_bytes"], err) == (0, 8080, "training...\n")


@pytest.mark.parametrize("layout", FORMATS)
def test_every_format_of_show_and_diff(cli, layout):
    np.savez("data.npz", weights=np.zeros(5))
    for line in ("show train.py:model", "show data.npz", "diff data.npz train.py:model --all"):
        status, out, _ = cli(f"{line} --format {layout} --si --top 5")
        assert status == 0
        assert "weights" in out


def test_the_suffix_chooses_the_format_and_a_saved_report_is_a_target(cli):
    assert cli("show train.py:model -o before.json")[:2] == (0, "")
    assert memdig.load("before.json").array_bytes == 8080
    status, out, _ = cli("diff before.json train.py:grown()")
    assert status == 0
    assert "+7.8 KiB" in out
    assert "bias" not in out
    assert "bias" in cli("diff before.json train.py:grown() --all")[1]


def test_the_flags_of_show(cli):
    assert "8.0 kB" in cli("show train.py:model --si")[1]
    assert "bias" not in cli("show train.py:model --top 1")[1]
    assert "weights" not in cli("""show train.py:model --exclude "['w*']" """)[1]
    assert "mean" in cli("show train.py:model -s")[1]
    assert "pickle" in cli("show train.py:model --compare")[1]


def test_two_checkouts_use_their_own_modules(cli):
    for name, size in (("old", 100), ("new", 300)):
        os.mkdir(name)
        Path(name, "settings.py").write_text(f"SIZE = {size}")
        Path(name, "m.py").write_text("import numpy, settings\nx = numpy.zeros(settings.SIZE)")
    assert json.loads(cli("diff old/m.py:x new/m.py:x --format json")[1])["delta_bytes"] == 1600


def test_check_against_limits(cli):
    assert cli("check train.py:model --max 10kB")[0] == 0
    status, out, _ = cli("check train.py:model --max 8000")
    assert status == 1
    assert "over the limit" in out
    assert "['weights']" in out
    assert cli("""check train.py:model --max-path "['bias']=200" --max-kind device=0""")[0] == 0
    assert cli("""check train.py:model --max-path "['bias']=80" """)[0] == 1
    assert cli("check train.py:model --max-path .typo=1GB")[0] == 1


def test_check_against_a_baseline(cli):
    cli("show train.py:model -o main.json")
    assert cli("check train.py:model --baseline main.json")[0] == 0
    assert cli("check train.py:grown() --baseline main.json --max-growth 8000B")[0] == 0
    for growth in ("", "--max-growth 7999B", "--max-growth 50%", "--max 1GB"):
        status, out, _ = cli(f"check train.py:grown() --baseline main.json {growth}")
        assert status == 1
        assert "(1000,) → (2000,)" in out


def test_a_baseline_must_exclude_what_the_target_does(cli):
    cli("show train.py:model -o all.json")
    cli("show train.py:model --exclude *weights* -o part.json")
    assert cli("check train.py:grown() --exclude *weights* --baseline part.json")[0] == 0
    assert cli("check train.py:grown() --exclude *weights* --baseline all.json")[0] == 2


def test_reading_a_mapped_file_in_is_growth(cli):
    np.save("x.npy", np.zeros(100_000))
    memdig.dig(np.load("x.npy", mmap_mode="r")).save("mapped.json")
    memdig.dig(np.load("x.npy")).save("read.json")
    status, out, _ = cli("check read.json --baseline mapped.json")
    assert status == 1
    assert "Heap memory grew" in out


def test_incomplete_reports_are_never_passed_in_silence(cli):
    with_doubt(named_arrays(["x"]), "unmeasured").save("part.json")
    named_arrays(["x"]).save("whole.json")
    assert cli("check part.json --max 1GB")[0] == 1
    assert cli("check part.json --baseline whole.json")[0] == 1
    for line in (
        "check part.json --max 1GB --allow-incomplete",
        "check whole.json --baseline part.json",
        "show part.json --format csv",
        "diff part.json whole.json --format csv",
    ):
        status, _, err = cli(line)
        assert status == 0
        assert "incomplete" in err


class LeavesATrace:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize("name", ["m.pkl", "no-suffix", "m.json", "m.npy", "m.h5"])
def test_a_pickle_runs_only_with_trust(cli, name):
    Path(name).write_bytes(pickle.dumps([LeavesATrace()]))
    for line in (f"show {name}", f"diff {name} {name}", f"check train.py:model --baseline {name}"):
        assert cli(line)[0] in (0, 1)
    assert not os.path.exists("ran")
    assert cli(f"show {name} --trust")[0] == 0
    assert os.path.exists("ran")


@pytest.mark.parametrize(
    "write",
    [
        lambda obj, name: Path(name).write_bytes(pickle.dumps(obj)),
        lambda obj, name: Path(name).write_bytes(pickle.dumps(obj, protocol=0)),
        joblib.dump,
        lambda obj, name: joblib.dump(obj, name, compress=3),
        lambda obj, name: joblib.dump(obj, name, compress="gzip"),
    ],
)
def test_trusted_files(cli, write):
    write({"w": np.zeros(1000)}, "m.pkl")
    status, out, _ = cli("show m.pkl --trust --format json")
    assert (status, json.loads(out)["logical_bytes"]) == (0, 8000)
    assert list(json.loads(out)["by_kind"]) == ["heap"]


def test_a_model_file_against_an_earlier_one(cli):
    joblib.dump({"w": np.zeros(1000), "b": np.zeros(10)}, "main.joblib")
    joblib.dump({"w": np.zeros(2000), "b": np.zeros(10)}, "new.joblib")
    assert "(1000,) → (2000,)" in cli("diff main.joblib new.joblib")[1]
    assert cli("check new.joblib --baseline main.joblib")[0] == 1
    assert cli("check main.joblib --baseline main.joblib")[0] == 0
    assert cli("""check new.joblib --max-path "['w']=16000" """)[0] == 0
    assert cli("""check new.joblib --max-path "['w']=15999" """)[0] == 1
    assert "adds nothing" in cli("show new.joblib --native")[2]


BAD_LINES = {
    "": "name a command",
    "shw x": "invalid choice",
    "show": "TARGET",
    "show train.py:model --format xml": "invalid choice",
    "show train.py:model --top -1": "whole number",
    "show nothing.h5": "no such file",
    "show ''": "not the name of a file",
    "show .": "directory",
    "show train.py": "train.py:name",
    "show nothing.py:model": "no such script",
    "show no_such_module:model": "No module named",
    "show train.py:modle": "no attribute 'modle'",
    "show train.py:model()": "cannot be called",
    "show train.py:build(3)": "without arguments",
    "show train.py:forgets()": "returned None",
    "show raises.py:x": "ValueError: two lines (raises.py, line 2)",
    "show typo.py:x": "SyntaxError",
    "show notes.txt": "not a saved report",
    "show cut.json": "truncated",
    "show cut.pkl": "truncated",
    "show old.pkl": "--trust",
    "show cut.pkl --trust": "loading cut.pkl failed",
    "show two.pkl --trust": "more data after its first pickle",
    "show r.json --compare": "needs a live object",
    "show r.json --exclude x": "already a report",
    "show train.py:model --compare --format json": "--compare works with",
    "show train.py:model -o train.py": "would overwrite",
    "diff r.json r.json -o ./r.json": "would overwrite",
    "show r.json -o nowhere/out.md": "folder does not exist",
    "check r.json": "nothing to check",
    "check r.json --max-growth 5%": "needs --baseline",
    "check r.json --max 1GB --max-growth 5%": "needs --baseline",
    "check r.json --baseline r.json --max-growth 5": "ambiguous",
    "check r.json --baseline nothing.json": "does not exist",
    "check r.json --max ''": "empty",
    "check r.json --max 10M": "ambiguous",
    "check r.json --max-kind gpu=1": "unknown kind",
    "check r.json --max-path 1MB": "= and a size",
    "check exits.py:x --max 1GB": "sys.exit(0)",
    "check train.py:build --max 1GB": "'train.py:build()'",
}


@pytest.mark.parametrize("line", BAD_LINES)
def test_bad_input_gets_one_line_and_status_2(cli, line):
    named_arrays(["x"]).save("r.json")
    for name, content in {
        "raises.py": b"\nraise ValueError('two\\nlines')",
        "typo.py": b"x = (",
        "exits.py": b"raise SystemExit(0)",
        "notes.txt": b"hello",
        "cut.json": Path("r.json").read_bytes()[:90],
        "cut.pkl": pickle.dumps(np.zeros(9))[:-20],
        "old.pkl": pickle.dumps([1], protocol=0),
        "two.pkl": pickle.dumps(1) + pickle.dumps(np.zeros(9)),
    }.items():
        Path(name).write_bytes(content)
    status, out, err = cli(line)
    (message,) = err.replace("training...\n", "").splitlines()
    assert (status, out) == (2, "")
    assert BAD_LINES[line] in message
    assert "MEMDIG_TRACEBACK" not in message
    assert Path("train.py").read_text() == SCRIPT


@pytest.mark.parametrize("name", ["", "show", "diff", "check", "shrink"])
def test_help_has_examples(cli, name):
    status, out, _ = cli(f"{name} --help")
    assert status == 0
    assert f"examples:\n  memdig {name}" in out


def test_the_installed_command_has_a_version():
    program = Path(sys.executable).with_name("memdig")
    done = subprocess.run([program, "--version"], capture_output=True, text=True, check=True)
    assert done.stdout.startswith(f"memdig {memdig.__version__} (")


def test_every_way_to_print_goes_to_stderr():
    Path("loud.py").write_text(
        "import atexit, ctypes, os, sys\n"
        "print('one'); os.write(1, b'two'); os.system('echo three'); sys.__stdout__.write('four')\n"
        "ctypes.CDLL(None).printf(b'five'); atexit.register(print, 'six'); x = []"
    )
    done = command("show loud.py:x --format json")
    assert json.loads(done.stdout)["array_bytes"] == 0
    assert all(word in done.stderr for word in ("one", "two", "three", "four", "five", "six"))


@pytest.mark.parametrize(("line", "status"), [("show r.json", 0), ("check r.json --max 1", 1)])
def test_a_closed_pipe_is_quiet_and_keeps_the_status(line, status):
    named_arrays(["x"]).save("r.json")
    reader, writer = os.pipe()
    os.close(reader)
    done = command(line, stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (status, "")


def test_a_report_from_a_pipe_on_a_terminal_without_unicode():
    report = named_arrays(["模型"]).to_json()
    done = command("show /dev/stdin", input=report, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0
    assert "\\u6a21" in done.stdout
