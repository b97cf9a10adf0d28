"""The progress bar, on a real terminal and off one."""

import os
import pty
import sys
import termios

import h5py
import numpy as np
import pytest

import memdig
from memdig._base import progress


@pytest.fixture
def work(tmp_path, monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"] = np.zeros(10_000)

    def run():
        memdig.scan(tmp_path / "a.h5", analyze=True)
        memdig.shrink(tmp_path / "a.h5", tmp_path / "b.h5")

    return run


def test_a_terminal_sees_a_bar_that_is_then_wiped(work, monkeypatch):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    with open(terminal, "w") as stderr, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stderr)
        work()
        stderr.write("end")
        stderr.flush()
        shown = ""
        while not shown.endswith("end"):
            shown += os.read(screen, 10_000).decode()
    os.close(screen)
    assert "\rReading: 100%|" in shown
    assert "\rShrinking: " in shown
    assert shown.endswith(" \rend")


def test_a_pipe_sees_nothing(work, capfd):
    work()
    assert capfd.readouterr() == ("", "")
