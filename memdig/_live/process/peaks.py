"""How far the process's resident memory rises during a block, and on which line.

The kernel keeps the highest resident size, to the page. That mark tells of a block only if the
block passes it, or if it is reset first. Below it there are only samples.
"""

import os
import time
from typing import Self

from ..._model.process import Peak
from ..._model.records import FrozenDict
from ..._runtime.linux import own_pages, processes, threads
from ..._runtime.stacks import source_of
from .sampler import Sampler, Samples

# The kernel counts pages for each CPU, and adds them up only now and then.
_SLACK_BYTES = 1024 * 1024

# There is one mark for the whole process, so a block that resets it tells the others first.
_open_meters: list["PeakMeter"] = []


class PeakMeter:
    """A context manager. `reset` makes the peak exact, but lowers what `ru_maxrss` says."""

    def __init__(self, *, reset: bool = False) -> None:
        self._reset, self._sampler = reset, Sampler()
        self.start_bytes = self.highest_bytes = self._first_mark = 0
        self.samples = Samples()
        self.seconds = self._started = 0.0

    def __enter__(self) -> Self:
        self._sampler.start()
        if self._reset:
            for meter in list(_open_meters):
                meter._look()
            own_pages.reset_high_water_mark()
        self.start_bytes, self._first_mark = levels()
        self.highest_bytes, self._started = self.start_bytes, time.monotonic()
        _open_meters.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        self._look()
        _open_meters.remove(self)
        self.seconds = time.monotonic() - self._started
        self.samples = self._sampler.stop(self.highest_bytes)
        if not self.exact:
            self.highest_bytes = max(self.highest_bytes, self.samples.peak_bytes)

    def close(self) -> None:
        """For one that will not be entered after all."""
        self._sampler.close()

    def _look(self) -> None:
        resident, mark = levels()
        is_news = mark != self._first_mark
        self.highest_bytes = max(self.highest_bytes, resident, mark if is_news else 0)

    @property
    def peak_bytes(self) -> int:
        """Above the start. It is a lower bound unless `exact`."""
        return self.highest_bytes - self.start_bytes

    @property
    def exact(self) -> bool:
        return 0 < self._first_mark <= self.highest_bytes + _SLACK_BYTES

    def peak(self) -> Peak:
        samples = self.samples
        frame = samples.place.frame if samples.place else None
        return Peak(
            rss_bytes=self.highest_bytes,
            seconds=min(samples.seconds, self.seconds),
            exact=self.exact,
            with_children_bytes=samples.with_children_bytes,
            line=samples.line,
            function=frame.function if frame else None,
            source=frame and source_of(frame),  # only this process has a notebook's cells
            inside=samples.place.inside if samples.place else None,
            rises=FrozenDict(samples.rises),
        )


def levels() -> tuple[int, int]:
    """The resident size, and its high-water mark or 0."""
    if processes.is_listed() and (found := threads.levels(os.getpid())):
        return found[:2]
    import psutil

    sizes = psutil.Process().memory_info()
    return sizes.rss, getattr(sizes, "peak_wset", 0)
