"""Runs jobs in threads, and hands their results back in order on the calling thread."""

import functools
import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Self, TypeVar

T = TypeVar("T")

_MOST_THREADS = 16
_MOST_STEPS = 128
_MOST_BYTES = 48 << 20
# Handing a smaller job to a thread costs more than doing it.
_SMALLEST_JOB_BYTES = 12 << 10


class Pipeline:
    """Only a bounded amount of work waits at a time, which bounds the memory."""

    def __init__(self) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self._pool = ThreadPoolExecutor(min(cores or 1, _MOST_THREADS), "memdig-shrink")
        self._steps: deque[tuple[Callable[[], object], int]] = deque()
        self._waiting_bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *details: object) -> None:
        try:
            while self._steps and error_type is None:
                self._take_step()
        finally:
            self._pool.shutdown(cancel_futures=True)

    def submit(self, job: Callable[[], T], use: Callable[[T], object], size: int) -> None:
        """Start `job`, which holds `size` bytes, and `use` its result in its turn."""
        if size < _SMALLEST_JOB_BYTES:
            self.then(functools.partial(use, job()), size)
            return
        future = self._pool.submit(job)
        self.then(lambda: use(future.result()), size)

    def then(self, step: Callable[[], object], size: int = 0) -> None:
        """Take `step` once everything before it is done."""
        self._steps.append((step, size))
        self._waiting_bytes += size
        while len(self._steps) > _MOST_STEPS or self._waiting_bytes > _MOST_BYTES:
            self._take_step()

    def _take_step(self) -> None:
        step, size = self._steps.popleft()
        self._waiting_bytes -= size
        step()
