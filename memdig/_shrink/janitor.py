"""Removing a temporary file even when this process dies with no chance to."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator

# Its input ends when this process does. Windows may need a moment more to let go of the file.
_PROGRAM = """
import os, signal, sys, time
signal.signal(signal.SIGINT, signal.SIG_IGN)
signal.signal(signal.SIGTERM, signal.SIG_IGN)
os.read(0, 1)
for attempt in range(50):
    try:
        os.unlink(sys.argv[1])
    except PermissionError:
        time.sleep(0.1)
    except OSError:
        break
"""


@contextlib.contextmanager
def removed_on_death(path: str) -> Iterator[None]:
    """A small second process waits out the block. A signal handler would not do: a crash runs
    none, and with one SIGTERM could not end a loop inside HDF5.
    """
    if not sys.executable or getattr(sys, "frozen", False):  # there is no interpreter to start
        yield
        return
    with subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _PROGRAM, path],
        stdin=subprocess.PIPE,
        start_new_session=True,
        close_fds=False,  # so that whoever waits for this process's pipes waits for it too
    ) as janitor:
        try:
            yield
        finally:
            janitor.kill()
