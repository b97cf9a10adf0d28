"""Following a running program: its peak, and with an interval, snapshots along the way.

Nothing that loads numpy is imported before it is needed, since a program may set numpy's
environment variables in its first lines.
"""

import _thread
import os
import time
from typing import TYPE_CHECKING

from .._live.process.peaks import Peak
from .._model.process import EXCEPTION
from .._model.timeline import Sample
from .streams import note

if TYPE_CHECKING:
    from .._api.process import DetailedSnapshot
    from .._api.report import Report

_MOST_SAMPLES = 400
_MOST_ROWS = 20


class Sampler:
    """`highest_bytes` is the most that was resident, apart from the times of the snapshots."""

    def __init__(self, every: float | None) -> None:
        self.samples: list[Sample] = []
        self.highest_bytes, self.seconds = 0, 0.0
        self._first: DetailedSnapshot | None = None
        self._taken, self._stride = 0, 1
        self._busy, self._running = _thread.allocate_lock(), _thread.allocate_lock()
        self._running.acquire()
        self._started = time.monotonic()
        self._peak = Peak(trim=False).__enter__()
        if every is not None:
            if hasattr(os, "register_at_fork"):  # or a child would keep the collector switched off
                release = self._busy.release
                os.register_at_fork(
                    before=self._busy.acquire, after_in_parent=release, after_in_child=release
                )
            # Unlike a `threading.Thread`, the program cannot find this one and wait for it.
            _thread.start_new_thread(self._keep_sampling, (min(every, _thread.TIMEOUT_MAX),))

    def finish(self, error: BaseException | None) -> "Report":
        """The last snapshot, with what the exception that ended the program holds."""
        self._running.release()
        with self._busy:
            return self._sample(error, is_last=True)

    def _keep_sampling(self, every: float) -> None:
        while not self._running.acquire(timeout=every):
            with self._busy:
                if not self._running.locked():
                    return
                try:
                    self._sample(None, is_last=False)
                except Exception as error:  # the program matters more than its timeline
                    note(f"warning: a snapshot failed: {type(error).__name__}: {error}")
                finally:
                    self._peak = Peak(trim=False).__enter__()

    def _sample(self, error: BaseException | None, *, is_last: bool) -> "Report":
        self._peak.__exit__()
        self.highest_bytes = max(self.highest_bytes, self._peak.highest_bytes)
        from .._api.process import DetailedSnapshot

        self.seconds = time.monotonic() - self._started
        now = DetailedSnapshot.now({} if error is None else {EXCEPTION: error})
        if self._first is None:
            self._first = now
        if is_last or self._taken % self._stride == 0:
            self._keep(now, self._first)
        self._taken += 1
        return now.report

    def _keep(self, now: "DetailedSnapshot", first: "DetailedSnapshot") -> None:
        assert now.report.process is not None
        if len(self.samples) == _MOST_SAMPLES:  # a run of days must not grow by its own record
            del self.samples[1::2]
            self._stride *= 2
        grown = sorted(now.growth_since(first), key=lambda row: -abs(row.delta_bytes))
        sample = Sample(
            seconds=self.seconds,
            rss_bytes=now.report.process.rss_bytes,
            total_bytes=now.report.total_bytes,
            grown=tuple(grown[:_MOST_ROWS]),
        )
        self.samples.append(sample)
