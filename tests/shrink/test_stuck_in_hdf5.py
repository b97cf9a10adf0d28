"""While HDF5 loops for ever on a damaged file, signals still work and nothing is left behind."""

import os
import signal
import subprocess
import sys
import time

import h5py
import numpy as np
import psutil
import pytest

pytestmark = pytest.mark.linux

MAIN = "from memdig._cli import main; sys.exit(main())"
SHRINK = [MAIN, "shrink", "damaged.h5", "--dest", "new.h5"]
FUNCTION = ["import memdig; memdig.shrink('damaged.h5', 'new.h5')"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with h5py.File("damaged.h5", "w") as file:
        file["x"], file.attrs["title"] = np.arange(10_000), "text lives in a global heap"
    content = bytearray((tmp_path / "damaged.h5").read_bytes())
    first_object = content.index(b"GCOL") + 16
    content[first_object : first_object + 48] = bytes(48)
    (tmp_path / "damaged.h5").write_bytes(content)


@pytest.fixture
def stuck():
    """Starts a program. Returns it, and the process that has gone into the loop."""
    started = []

    def start(code, *arguments):
        set_up = (
            "import resource, signal, sys; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); "
            "signal.signal(signal.SIGINT, signal.default_int_handler)"
        )
        command = [sys.executable, "-c", f"{set_up}; {code}", *arguments]
        started.append(process := psutil.Popen(command, stderr=subprocess.PIPE, text=True))
        while True:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
            for reader in [process, *process.children()]:
                if any(file.path.endswith("damaged.h5") for file in reader.open_files()):
                    until = reader.cpu_times().user + 0.3
                    while reader.cpu_times().user < until:
                        time.sleep(0.02)
                    if reader.open_files() and (is_scan(arguments) or len(os.listdir()) > 1):
                        return process, reader

    yield start
    for process in started:
        if process.poll() is None:
            process.kill()


def is_scan(arguments):
    return "show" in arguments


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
