"""Finds the line that another process's busy thread is on, and can hold it there meanwhile."""

import sys
import time
from collections.abc import Callable
from typing import NamedTuple

from .linux import threads
from .stacks import Frame, Place, Reading, Started, place_of

_LONGEST_READING_SECONDS = 5.0


class Sighting(NamedTuple):
    place: Place
    was_held: bool
    was_idle: bool


class Spotter:
    """It takes one sighting at a time: `hold` if need be, `start`, and when `is_done`, `finish`.

    `thread` is the one whose line is named when the threads that take the memory run none of the
    user's code. `start` and `finish` raise NoStacks.
    """

    def __init__(self, pid: int, thread: int, program: Started) -> None:
        self._pid, self._thread, self._program = pid, thread, program
        self._reading: Reading | None = None
        self._deadline = 0.0
        self._release: Callable[[], None] | None = None
        self._held: list[int] = []
        self._faults: dict[int, int] = {}

    @property
    def is_reading(self) -> bool:
        return self._reading is not None

    @property
    def is_holding(self) -> bool:
        return self._release is not None

    def hold(self) -> bool:
        """False if no thread is running."""
        found = threads.threads_of(self._pid)
        self._held = [number for number, each in found.items() if each.is_running]
        if self._held:
            self._release = threads.hold(self._held)
        return bool(self._held)

    def start(self) -> None:
        """Any reading that is under way is dropped."""
        if self._reading:
            self._reading.close()
        self._reading, self._deadline = None, time.monotonic() + _LONGEST_READING_SECONDS
        self._reading = Reading(self._pid)

    def is_done(self) -> bool:
        if self._reading is None:
            return False
        return self._reading.is_done() or time.monotonic() > self._deadline

    def finish(self) -> Sighting:
        assert self._reading
        try:
            place, was_idle = self._place_among(self._reading.stacks()), self._reading.was_idle
            if self.is_holding:  # to py-spy, a thread that is held is idle
                was_idle = not any(threads.was_busy(self._pid, each) for each in self._held)
            return Sighting(place, self.is_holding, was_idle)
        finally:
            self.stop()

    def stop(self) -> None:
        if self._release:
            self._release()
        if self._reading:
            self._reading.close()
        self._reading = self._release = None

    def _place_among(self, stacks: dict[int, list[Frame]]) -> Place:
        """That of the thread that took the most pages, or else of the one that waits for it."""
        before, is_linux = self._faults, sys.platform == "linux"
        if is_linux:
            found = threads.threads_of(self._pid)
            self._faults = {number: each.page_faults for number, each in found.items()}
            # Of the threads that took pages since the last reading, some may be idle by now.
            taken = {
                number: (each.is_running, each.page_faults - before.get(number, 0))
                for number, each in found.items()
            }
            busiest = max(taken, key=taken.__getitem__, default=None)
        else:
            busiest = next(iter(stacks), None)
        numbers = dict.fromkeys([busiest or self._thread, self._thread, *stacks])
        places = [
            place_of(
                stacks.get(each, ()), self._program, is_main=each == self._thread or not is_linux
            )
            for each in numbers
        ]
        if places[0].is_import:
            return places[0]
        return next((place for place in places if place.frame), places[0])
