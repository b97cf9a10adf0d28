"""How far the process's resident memory rises during a block.

Linux keeps the highest resident size for us, to the page, and lets us reset it. Elsewhere a thread
samples the size, and can miss a short-lived temporary.
"""

import ctypes
import re
import sys
import threading
from collections.abc import Callable
from typing import Self

_RESET_FILE = "/proc/self/clear_refs"
_SAMPLE_SECONDS = 0.001

# The kernel has one mark for the whole process, so a block that resets it tells the others first.
_open_blocks: list["Peak"] = []
_lock = threading.RLock()


class Peak:
    """A context manager. `peak_bytes` is set when it ends; it is a lower bound unless `exact`.

    It starts by making the allocators return what they have kept, unless `trim` is false.
    """

    def __init__(self, *, trim: bool = True) -> None:
        self._trim = trim
        self.peak_bytes: int | None = None
        self.exact = True
        self.start_bytes = self.highest_bytes = 0
        self._stop_sampling: Callable[[], None] = lambda: None

    def __enter__(self) -> Self:
        if self._trim:
            return_freed_memory()
        if sys.platform != "linux" or not self._reset_mark():
            self._start_sampling()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop_sampling()
        with _lock:
            if self in _open_blocks:
                _tell_open_blocks()
                _open_blocks.remove(self)
        self.peak_bytes = self.highest_bytes - self.start_bytes

    def _reset_mark(self) -> bool:
        """False where a sandbox forbids it."""
        with _lock:
            try:
                _tell_open_blocks()
                with open(_RESET_FILE, "w") as control:
                    control.write("5")
                self.start_bytes = self.highest_bytes = _high_water_mark()
            except OSError:
                return False
            _open_blocks.append(self)
            return True

    def _start_sampling(self) -> None:
        import psutil

        process, is_over = psutil.Process(), threading.Event()

        def sample() -> None:
            self.highest_bytes = max(self.highest_bytes, process.memory_info().rss)

        def keep_sampling() -> None:
            while not is_over.wait(_SAMPLE_SECONDS):
                sample()

        def stop() -> None:
            is_over.set()
            sampler.join()
            sample()

        sampler = threading.Thread(target=keep_sampling, name="memdig peak", daemon=True)
        self.exact, self._stop_sampling = False, stop
        self.start_bytes = self.highest_bytes = process.memory_info().rss
        sampler.start()


def _tell_open_blocks() -> None:
    for block in _open_blocks:
        block.highest_bytes = max(block.highest_bytes, _high_water_mark())


def _high_water_mark() -> int:
    with open("/proc/self/status", "rb") as status:
        found = re.search(rb"^VmHWM:\s*(\d+) kB", status.read(), re.MULTILINE)
    if found is None:
        raise OSError("the system does not tell the highest resident size")
    return int(found[1]) * 1024


def return_freed_memory() -> None:
    """A block that reused what the allocators have kept would seem to need nothing."""
    if (arrow := sys.modules.get("pyarrow.lib")) is not None:
        arrow.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))
