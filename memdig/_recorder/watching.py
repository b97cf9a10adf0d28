"""Records a process that memdig did not start."""

import math
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack

from .._api.attach import attached, with_copied_pages
from .._api.remote import NoSnapshot
from .._api.report import Report
from .._base.errors import InputError
from .follower import Access
from .recording import Recording


def watch_process(
    pid: int,
    *,
    duration: float,
    every: float | None,
    stop: threading.Event,
    on_started: Callable[[], object],
) -> Report:
    """Growth counts from the first snapshot, and so does `duration`."""
    if pid == os.getpid():
        raise InputError(f"process {pid} is memdig itself; in a program, use memdig.watch()")
    with ExitStack() as stack:
        obstacle: NoSnapshot | None = None
        try:
            access = Access(stack.enter_context(attached(pid)).ask)
        except NoSnapshot as error:
            access, obstacle = Access(lambda request: None), error
        # An endless interval still asks for the growth between the snapshots that are taken.
        recording = Recording(
            pid, f"process {pid}", access, every=None if obstacle else every or math.inf
        )
        stack.callback(recording.close)
        main, started = recording.main, time.monotonic()
        if obstacle:
            recording.is_open, main.failure = False, str(obstacle)
        else:
            first = main.start_snapshot()
            while main.is_alive and not first.is_done and not stop.is_set():
                recording.step()
            started = first.time or started
        on_started()
        recording.step()
        while main.is_alive and time.monotonic() < started + duration and not stop.is_set():
            recording.step()
        recording.finish()
    snapshot = main.best and main.best.snapshot
    return with_copied_pages(recording.report(), snapshot) if snapshot else recording.report()
