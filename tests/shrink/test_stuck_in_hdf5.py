"""While HDF5 loops for ever on a damaged file, signals still work and nothing is left behind."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest
from helpers import run_python

pytestmark = pytest.mark.linux

MAIN = "from memdig._cli import main; sys.exit(main())"
SHRINK = [MAIN, "shrink", "damaged.h5", "--dest", "new.h5"]
FUNCTION = ["import memdig; memdig.shrink('damaged.h5', 'new.h5')"]
# The check that would notice this damage stands aside, as it does for damage that it cannot see.
SET_UP = """
import os, resource, signal, sys
from memdig._stores.hdf5.heaps import GlobalHeaps
def announce(heaps, type_id):
    if type_id.dtype == object:
        print(os.getpid(), file=sys.stderr, flush=True)
GlobalHeaps.require_sound = announce
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
signal.signal(signal.SIGINT, signal.default_int_handler)
"""


def write_damaged(fill):
    with h5py.File("damaged.h5", "w") as file:
        file["x"] = np.arange(10_000)
        fill(file)
    content = bytearray(Path("damaged.h5").read_bytes())
    first_object = content.index(b"GCOL") + 16
    content[first_object : first_object + 48] = bytes(48)
    Path("damaged.h5").write_bytes(content)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_damaged(lambda file: file.attrs.update(title="text lives in a global heap"))


@pytest.fixture
def stuck():
    """Starts a program. Returns it, and the process that has gone into the loop."""
    started = []

    def start(code, *arguments):
        command = [sys.executable, "-c", SET_UP + code, *arguments]
        started.append(process := subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
        reader = psutil.Process(int(process.stderr.readline()))
        until = reader.cpu_times().user + 0.05
        while reader.cpu_times().user < until:
            time.sleep(0.01)
        return process, reader

    yield start
    for process in started:
        process.kill()


def ending(process):
    message = process.communicate(timeout=60)[1]
    assert os.listdir() == ["damaged.h5"]
    return process.returncode, message


@pytest.mark.parametrize("command", [SHRINK, [MAIN, "show", "damaged.h5", "--attrs"]])
def test_ctrl_c_ends_the_command(stuck, command):
    process, _ = stuck(*command)
    process.send_signal(signal.SIGINT)
    assert ending(process) == (130, "memdig: interrupted\n")


@pytest.mark.parametrize(
    ("command", "number"),
    [
        (SHRINK, signal.SIGTERM),
        (SHRINK, signal.SIGKILL),
        (FUNCTION, signal.SIGTERM),
        (FUNCTION, signal.SIGABRT),
    ],
)
def test_a_fatal_signal_leaves_no_file(stuck, command, number):
    process, _ = stuck(*command)
    process.send_signal(number)
    assert ending(process) == (-number, "")


def test_a_crash_in_hdf5_is_an_error_message(stuck):
    process, reader = stuck(*SHRINK)
    reader.send_signal(signal.SIGABRT)
    status, message = ending(process)
    assert status == 2
    assert "cannot shrink 'damaged.h5': HDF5 crashed on it" in message


@pytest.mark.parametrize("place", ["attribute", "dataset"])
def test_a_heap_that_would_loop_is_not_read(place):
    write_damaged(lambda file: (file if place == "dataset" else file.attrs).update(text=["a"] * 9))
    printed = run_python("""
        import memdig
        report = memdig.scan("damaged.h5", analyze=True, sample=True, attrs=True)
        print(report.arrays[0].stats.max, report.root.attrs, report.findings)
        print(*memdig.shrink("damaged.h5", "new.h5").notes)
    """)
    scanned, shrunk = printed.splitlines()
    assert scanned.startswith("9999")
    assert "heap of variable-length data at byte" in scanned
    assert "copied as it is" in shrunk and "is damaged" in shrunk
