"""The peak of another process, and the lines under which its memory rose to that.

The level is read every millisecond or two, which is cheap. The stack is read only while memory is
rising. That takes longer than a brief temporary lives, so such a reading counts only if memory was
still rising at its end, or if the busy threads were held meanwhile. Holds cost the program time,
and are rationed.
"""

import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from .linux import threads
from .stacks import Frame, NoStacks, Place, Reading, Started, place_of

_MIB = 1 << 20
# Python takes nearly this much to start, before any line of the user's.
_INTERPRETER_BYTES = 13 * _MIB
# A reading is due when this much has no line yet. More of the same line makes readings rarer.
_STEP_BYTES, _STEP_SHARE, _MOST_STEPS = 2 * _MIB, 0.02, 8
_FAST_BYTES_A_SECOND = 300 * _MIB
_STILL_RISING_SECONDS, _STALL_SECONDS, _FILLING_SECONDS = 0.003, 0.012, 0.1
_SHORTEST_PAUSE_SECONDS, _LONGER_PAUSE = 0.05, 2
_FIRST_HOLDS, _HOLDS_A_SECOND = 4, 1
# A rise of this share of the peak is always worth a hold, since there can be only few.
_LARGE_SHARE, _LARGE_BYTES = 0.15, 8 * _MIB
_LONGEST_READING_SECONDS = 5.0
_MOST_FAILURES = 20
_SAME_HEIGHT = 1.01
_NOTABLE_STEPS, _NOTABLE_UNREAD_SHARE = 1.5, 0.25


@dataclass
class _Burst:
    """A rise without a pause or a new large allocation, and so most likely of one line.

    It may start with `allocated` bytes, which take no memory until they are written.
    """

    level: int
    started: float
    allocated: int = 0
    place: Place | None = None


class Rises:
    """Call `poll` often. `by_line` has the bytes by which memory reached new heights, by label.

    The peak counts from now, and the process's own high-water mark is left alone. `thread` is the
    one whose line is named when the threads that take the memory run none of the user's code.
    """

    def __init__(
        self,
        pid: int,
        *,
        may_hold: bool = True,
        thread: int | None = None,
        started: Started | None = None,
    ) -> None:
        self.pid, self._thread, self._program = pid, thread or pid, started or Started()
        self._is_linux = sys.platform == "linux"
        self._may_hold = may_hold and self._is_linux
        self.rss_bytes, self._mark, self._reserved = self._levels() or (0, 0, 0)
        self.start_bytes = self.peak_bytes = self.high_bytes = self._placed = self.rss_bytes
        self.peak_time = self._started = time.monotonic()
        # When it came within a trifle of its peak. It may creep up for hours after that.
        self.reached_time, self._reached_bytes = self._started, self.rss_bytes
        # The levels at the last reading that counted, and at the very last.
        self.read_bytes = self._tried_bytes = self.rss_bytes
        self.exact = 0 < self._mark <= self.rss_bytes + _MIB
        self.by_line: Counter[str] = Counter()
        self.failure: str | None = None
        self._burst = _Burst(self.rss_bytes, self._started)
        self._stretches: list[tuple[Place | None, int]] = []
        self._last: Place | None = None
        self._reading: Reading | None = None
        self._release: Callable[[], None] | None = None
        self._held: list[int] = []
        self._faults: dict[int, int] = {}
        self._read_at, self._was_late = 0.0, False
        # Whether the reading under way may be from before this burst.
        self._is_straddling = False
        self._is_in_loop, self._usual = False, 0
        self._longest_pause, self._has_paused = 0.0, False
        self._steps, self._holds, self.failures = 1, 0, 0

    @property
    def is_busy(self) -> bool:
        """Whether it is worth polling more often."""
        return self._reading is not None or time.monotonic() - self.peak_time < _STALL_SECONDS

    @property
    def unplaced_bytes(self) -> int:
        """How much of the rise is still waiting for a line."""
        return self.peak_bytes - self._placed

    @property
    def is_importing(self) -> bool:
        return self._last is not None and self._last.is_import

    @property
    def peak_place(self) -> Place | None:
        """That of the last notable rise. The very last is often a trifle on the next line.

        One that no reading caught is notable only beside the rise before it.
        """
        found, found_size = None, 0
        for place, size in self._stretches:
            least = _NOTABLE_STEPS * self._step if place else _NOTABLE_UNREAD_SHARE * found_size
            if place and found and place.label == found.label:
                found, found_size = place, found_size + size
            elif size > least or not found_size:
                found, found_size = place, size
        return found

    def poll(self) -> bool:
        """False once the process has ended. `high_bytes` is the highest since the last call."""
        if (levels := self._levels()) is None:
            self.close()
            return False
        self.rss_bytes, mark, reserved = levels
        # The mark may be from before our time, or the program may have reset it.
        self.high_bytes = max(self.rss_bytes, mark if mark != self._mark else 0)
        self.exact |= mark > self._mark
        self._mark, now = mark, time.monotonic()
        # On a busy machine, even the filling of one block has pauses.
        is_filling = (
            self._burst.place
            and self._burst.allocated - (self.peak_bytes - self._burst.level) > self._step
        )
        has_stalled = now - self.peak_time > (_FILLING_SECONDS if is_filling else _STALL_SECONDS)
        allocated, self._reserved = reserved - self._reserved, reserved
        has_allocated = allocated >= self._step
        if not self._release and (has_stalled or has_allocated):
            self._end_burst()
            self._burst = _Burst(self.peak_bytes, now - _STILL_RISING_SECONDS, allocated)
            self._is_straddling = True
        if self.high_bytes > self.peak_bytes:
            self._note_pause(now - self.peak_time)
            self.peak_bytes, self.peak_time = self.high_bytes, now
            if self.peak_bytes > _SAME_HEIGHT * self._reached_bytes:
                self._reached_bytes, self.reached_time = self.peak_bytes, now
            self._follow_rise(now)
        if self._reading and (
            self._reading.is_done() or now - self._read_at > _LONGEST_READING_SECONDS
        ):
            self._finish_reading(self._reading, now)
        return True

    def is_running(self) -> bool:
        return self._levels() is not None

    def read_now(self) -> None:
        """Place the rise that is going on, and wait for that."""
        if self.unplaced_bytes and not self._burst.place:
            if not self._release:
                self._hold()
            self._release = self._release or (lambda: None)
            self._start_reading()
            deadline = time.monotonic() + _LONGEST_READING_SECONDS
            while self._reading and not self._reading.is_done() and time.monotonic() < deadline:
                time.sleep(0.001)
        self.close()

    def skip(self) -> None:
        """Go on as if the mark had not moved since the last poll, as memdig itself moved it."""
        mark, self._mark = self._mark, (self._levels() or (0, 0, 0))[1]
        self.exact &= self._mark <= mark

    def end_at(self, peak_bytes: int) -> None:
        """Take in a peak that came after the last poll."""
        self.peak_bytes = max(self.peak_bytes, peak_bytes)
        self._end_burst()

    def close(self) -> None:
        """Call it when the polling ends. It may go on later."""
        if self._reading and self._release and self._reading.is_done():
            self._finish_reading(self._reading, time.monotonic())
        self._stop_reading()
        self._end_burst()
        if self._last:
            self._charge(self._last, self.peak_bytes)

    def _levels(self) -> tuple[int, int, int] | None:
        if self._is_linux:
            return threads.levels(self.pid)
        import psutil

        try:
            sizes = psutil.Process(self.pid).memory_info()
        except psutil.Error:
            return None
        return (sizes.rss, getattr(sizes, "peak_wset", 0), sizes.vms) if sizes.rss else None

    @property
    def _step(self) -> int:
        return max(_STEP_BYTES, round(_STEP_SHARE * (self.peak_bytes - self.start_bytes)))

    def _note_pause(self, seconds: float) -> None:
        """After one that is out of a loop's rhythm, the line is most likely another."""
        if seconds > max(_SHORTEST_PAUSE_SECONDS, _LONGER_PAUSE * self._longest_pause):
            self._usual, self._is_in_loop, self._steps, self._has_paused = 0, False, 1, True
        self._longest_pause = max(self._longest_pause, seconds)

    def _follow_rise(self, now: float) -> None:
        if self.peak_bytes < _INTERPRETER_BYTES:
            self._placed = self._burst.level = self.read_bytes = self.peak_bytes
            return
        burst, unplaced = self._burst, self.peak_bytes - self._placed
        risen = self.peak_bytes - burst.level
        is_new = burst.place is None and risen >= 2 * self._step
        is_sudden = is_new and risen > _FAST_BYTES_A_SECOND * (now - burst.started)
        is_large = unplaced >= max(_LARGE_BYTES, _LARGE_SHARE * self.peak_bytes)
        # A reading gets all that has no line, so a trifle must be unlikely to set one off.
        has_stepped = self.peak_bytes - self._tried_bytes >= self._step
        is_due = is_new or (has_stepped and (is_large or unplaced >= self._step * self._steps))
        is_due &= not (burst.place and risen <= burst.allocated)  # it is still filling that block
        is_due &= not self.is_importing or unplaced >= _LARGE_BYTES
        if self._release or self.failures >= _MOST_FAILURES or not is_due:
            return
        # Slow rises with pauses between them, as of a leak in a loop, outrun a reading too.
        is_elusive = self._was_late and burst.place is None and not self.is_importing
        is_cheap = self._holds < _FIRST_HOLDS + _HOLDS_A_SECOND * (now - self._started)
        is_cheap |= self._has_paused
        is_cheap &= not self.is_importing or risen >= _LARGE_BYTES  # loading a library is sudden
        if (is_sudden or is_elusive) and (is_cheap or is_large):
            self._hold()
        self._start_reading()

    def _start_reading(self) -> None:
        if self._reading and self._release and self._is_straddling:
            self._reading.close()
            self._reading = None
        if self._reading is None:
            self._read_at, self._is_straddling = time.monotonic(), False
            self._tried_bytes = self.peak_bytes
            try:
                self._reading = Reading(self.pid)
            except NoStacks as error:
                self._fail(error)

    def _hold(self) -> None:
        found = threads.threads_of(self.pid) if self._may_hold else {}
        self._held = [number for number, each in found.items() if each.is_running]
        if self._held:
            self._release = threads.hold(self._held)
            self._holds += 1

    def _finish_reading(self, reading: Reading, now: float) -> None:
        is_held = self._release is not None
        try:
            stacks = reading.stacks()
        except NoStacks as error:
            return self._fail(error)
        if is_held and self._held and all(threads.is_waiting(self.pid, t) for t in self._held):
            is_held, reading.was_idle = False, True  # the hold came after the rise
        place = self._place_among(stacks)
        if place == Place(None) and self._last not in (None, place) and not self.failures:
            return self._fail(NoStacks("its stack was cut short"))  # as it can be while it moves
        self._stop_reading()
        self.failures, self.failure = 0, None
        self._tried_bytes = self.peak_bytes
        has_stalled = now - self.peak_time > _STILL_RISING_SECONDS or reading.was_idle
        self._was_late = not is_held and (has_stalled or self._is_straddling)
        # A late one can still confirm the last line, or tell that the imports have ended.
        is_same = self._last is not None and place.label == self._last.label
        if self._was_late and (not is_same or (reading.was_idle and not place.is_import)):
            self._last = None if self.is_importing else self._last
            return None
        self._was_late = False
        if is_held:
            self._was_late, self.peak_time = place == self._last, now
            self._holds -= place.is_import  # the program's own lines are still to come
        self._steps = min(2 * self._steps, _MOST_STEPS) if is_same else 1
        self._longest_pause, self._has_paused = self._longest_pause * is_same, False
        if self._last:  # a new line gets its own burst, or else the step that was read
            start = self.peak_bytes if self._burst.place else self._burst.level
            self._charge(self._last, min(start, self.peak_bytes - self._step))
        if self._burst.place is None:
            self._is_in_loop = is_same
        self._last = self._burst.place = place
        self.read_bytes = self.peak_bytes
        return self._charge(place, self.peak_bytes)

    def _fail(self, error: NoStacks) -> None:
        self._stop_reading()
        self.failures += 1
        self._was_late = True  # a stack that moves can be unreadable
        if self._last is None:
            self.failure = str(error)

    def _stop_reading(self) -> None:
        if self._release:
            self._release()
        if self._reading:
            self._reading.close()
        self._reading = self._release = None

    def _place_among(self, stacks: dict[int, list[Frame]]) -> Place:
        """That of the thread that took the most pages, or else of the one that waits for it."""
        before = self._faults
        if self._is_linux:
            found = threads.threads_of(self.pid)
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
                stacks.get(each, ()),
                self._program,
                is_main=each == self._thread or not self._is_linux,
            )
            for each in numbers
        ]
        if places[0].is_import:
            return places[0]
        return next((place for place in places if place.frame), places[0])

    def _end_burst(self) -> None:
        """One that no reading caught has no line, unless it is small or like a loop's others."""
        size = self.peak_bytes - self._burst.level
        if self._burst.place:
            self._charge(self._burst.place, self.peak_bytes)
            self._usual = max(size, self._usual) if self._is_in_loop else 0
        elif size >= max(2 * self._step, 1.5 * self._usual):
            if self._last:
                self._charge(self._last, self._burst.level)
            self._charge(None, self.peak_bytes)
            self._was_late = True

    def _charge(self, place: Place | None, level: int) -> None:
        if (size := level - self._placed) <= 0:
            return
        self._placed = level
        if place and place.label:
            self.by_line[place.label] += size
        if self._stretches:
            last, earlier = self._stretches[-1]
            if (last and last.label) == (place and place.label):
                self._stretches[-1] = (place if size > earlier else last, earlier + size)
                return
        self._stretches.append((place, size))
