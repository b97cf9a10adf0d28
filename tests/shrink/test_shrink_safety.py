"""`shrink` refuses what would lose data, and a failure leaves every file as it was."""

import os
import signal
import subprocess
import sys
import time
import weakref

import h5py
import numpy as np
import pytest

import memdig
from memdig._cli import main
from memdig._stores.hdf5.interrupts import interruptible


def shrink_command(set_up):
    """The child sets itself up, since `preexec_fn` can deadlock once a test has started threads."""
    run = "runpy.run_module('memdig', run_name='__main__')"
    program = f"import resource, runpy, signal; {set_up}; {run}"
    return [sys.executable, "-c", program, "shrink", "source.h5", "--dest", "old.h5", "--force"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with h5py.File("source.h5", "w") as file:
        file["x"] = np.random.default_rng(0).normal(size=100_000)
        file["noise"] = np.random.default_rng(0).integers(0, 256, 100_000, "u1")
        # Small values that are written one by one, which HDF5 would buffer.
        file["a"] = np.dtype("f8")
        file.create_dataset("b", data=np.arange(100.0), dtype=file["a"])
        file.create_dataset("c", data=[file.ref] * 9, dtype=h5py.ref_dtype, chunks=(3,))
        for number in range(50):
            file.create_group(f"group{number}").attrs["text"] = "x" * 1000
    (tmp_path / "old.h5").write_bytes(b"precious")
    return tmp_path


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize(
    ("source", "dest", "options", "message"),
    [
        ("source.h5", "old.h5", {}, "already exists"),
        ("source.h5", "./source.h5", {"overwrite": True}, "the source itself"),
        ("source.h5", "soft", {"overwrite": True}, "the source itself"),
        ("source.h5", "hard", {"overwrite": True}, "the source itself"),
        ("source.h5", ".", {"overwrite": True}, "not a regular file"),
        ("source.h5", "nowhere/new.h5", {}, "No such file"),
        ("source.h5", "folder/", {}, "names a folder"),
        ("source.h5", "new.h5", {"convert": "int8"}, "convert must be"),
        ("source.h5", "new.h5", {"level": 10}, "level must be"),
        ("source.h5", "new.h5", {"exclude": ["x"]}, "matches no dataset"),
        ("absent.h5", "new.h5", {}, "No such file"),
        ("old.h5", "new.h5", {}, "not an HDF5"),
    ],
)
def test_refusals(folder, source, dest, options, message):
    os.symlink("source.h5", "soft")
    os.link("source.h5", "hard")
    before = snapshot(folder)
    with pytest.raises(memdig.MemdigError, match=message):
        memdig.shrink(source, dest, **options)
    assert snapshot(folder) == before


def test_a_file_that_the_source_needs_is_not_replaced_and_its_loss_is_noted():
    with h5py.File("index.h5", "w") as file:
        file["far"] = h5py.ExternalLink("source.h5", "/x")
    with pytest.raises(memdig.MemdigError, match="keeps data in it"):
        memdig.shrink("index.h5", "source.h5", overwrite=True)
    os.mkdir("away")
    os.chdir("away")
    assert "'source.h5', which it will not find" in memdig.shrink("../index.h5", "new.h5").table()


def test_a_private_source_gets_a_private_copy():
    os.chmod("source.h5", 0o400)
    memdig.shrink("source.h5", "new.h5")
    assert os.stat("new.h5").st_mode & 0o777 == 0o600


@pytest.mark.parametrize("limit", [50, 3000, 60_000, 105_000, 400_000, 830_000])
def test_a_full_disk(folder, limit):
    before = snapshot(folder)
    done = subprocess.run(
        shrink_command(f"resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))"),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert done.stderr == "memdig: error: cannot write 'old.h5': File too large\n"
    assert done.returncode == 2
    assert snapshot(folder) == before


def test_ctrl_c(folder):
    with h5py.File("source.h5", "r+") as file:
        file["slow"] = np.random.default_rng(0).integers(0, 4, 30 << 20, "u1")
    before = snapshot(folder)
    command = shrink_command("signal.signal(signal.SIGINT, signal.default_int_handler)")
    with subprocess.Popen([*command, "--level", "9"], stderr=subprocess.PIPE) as process:
        while process.poll() is None and not any(f.stat().st_size for f in folder.glob(".*.tmp")):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == b"memdig: interrupted\n"
    assert snapshot(folder) == before


def test_ctrl_c_is_not_lost_while_h5py_frees_an_object():
    def press_ctrl_c_in_callback(frame, event, argument):
        if frame.f_globals["__name__"] == "weakref" and frame.f_code.co_name == "remove":
            sys.setprofile(None)
            signal.getsignal(signal.SIGINT)(signal.SIGINT, frame)

    registry = weakref.WeakValueDictionary()  # h5py keeps one of all its objects
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), interruptible():
            sys.setprofile(press_ctrl_c_in_callback)
            registry["freed at once"] = h5py.h5s.create_simple((1,))
    finally:
        sys.setprofile(None)
        signal.signal(signal.SIGINT, previous)


def test_the_command_says_what_it_did(capsys):
    assert main(["shrink", "source.h5", "--dest", "old.h5", "--convert", "float32", "--force"]) == 0
    with h5py.File("source.h5") as old, h5py.File("old.h5") as new:
        error = abs(old["x"][()] - new["x"][()]).max()
    printed = capsys.readouterr()
    assert "float64 -> float32" in printed.out
    assert f"Largest error {error:.3g}, in /x" in printed.out
    assert printed.err == ""
