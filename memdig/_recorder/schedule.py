"""When a process is worth a snapshot, and when a sleeping copy of it is worth a walk."""

import time
from dataclasses import dataclass

from .._model.process import IMPORTS
from .._runtime.linux import processes
from .._runtime.rises import Rises

_MIB = 1 << 20
# A snapshot near the peak is due once memory is this much above the last: in a rise, or after it.
_WHILE_RISING, ONCE_SETTLED, SMALLEST_GAIN = 1.5, 1.08, 3 * _MIB
SETTLED_SECONDS, _LONG_SETTLED_SECONDS = 0.02, 0.1
NEAR_THE_PEAK, _OTHER_TROUGH, _NOTABLE_FUNCTION = 0.8, 0.2, 1.2
_LARGEST_IMPORT_STEP, _LONGEST_IMPORT_PAUSE_SECONDS = 16 * _MIB, 0.4
# A copy costs the program a pause, and then a fault for each page that it writes. It writes most
# pages of small objects, since it counts references in them, and few of arrays.
_PAUSE_SECONDS, _SECONDS_A_BYTE, _SECONDS_AN_OBJECT_BYTE = 0.012, 0.05 / 2**30, 1 / 2**30
_FREE_SECONDS, _SHARE_OF_THE_TIME = 0.1, 0.02
# With this much more than the last snapshot had, one is taken whatever it costs.
_OVERDUE, _OVERDUE_FOR_ARRAYS, _FEW_OBJECTS = 2.5, 1.5, 0.2
_FIRST_WALK_SECONDS, _NEWS_SECONDS, _PAUSE_PER_WALK = 2.0, 1.0, 10
_IDLE_SECONDS, _IDLE_SHARE = 0.1, 0.2


@dataclass(eq=False)
class Mark:
    """The resident size at a snapshot, and whether that came in the midst of a rise."""

    level: int
    was_rising: bool = False


class Snapshots:
    """Call `poll` after each of the `Rises`. `object_share` is of memory that is small objects."""

    def __init__(self, rises: Rises) -> None:
        self._rises, self._started, self._spent = rises, time.monotonic(), 0.0
        self._highest, self._imports = Mark(rises.start_bytes), 0
        self._crest = self._trough = rises.start_bytes
        self._troughs_seen: list[int] = []
        # The function last read at the highest snapshot, and the highest level before it ran.
        self._function: tuple[str, str] | None = None
        self._before_function = rises.start_bytes
        self.object_share = 0.1

    def poll(self) -> None:
        if (level := self._rises.rss_bytes) > self._crest:
            self._crest = self._trough = level
        self._trough = min(self._trough, level)

    @property
    def gain(self) -> int:
        """How far the process is above its highest snapshot, apart from imports."""
        imports = self._rises.by_line[IMPORTS] - self._imports
        return self._rises.rss_bytes - self._highest.level - imports

    def is_due(self, *, is_urgent: bool = False, is_ending: bool = False) -> bool:
        """Whether one now would tell more about the peak, and the program can afford it."""
        rises, now, last = self._rises, time.monotonic(), self._highest
        allowance = _FREE_SECONDS + _SHARE_OF_THE_TIME * (now - self._started)
        # A rise has many short pauses, and they must not use up what its end will need.
        pause = SETTLED_SECONDS if self._spent < allowance / 4 else _LONG_SETTLED_SECONDS
        is_settled = is_ending or now - rises.peak_time > pause
        # Imports are dull, and a copy that is made in the midst of one may fail.
        may_be_importing = rises.is_importing or (not rises.by_line and not rises.failures)
        may_be_importing &= now - rises.peak_time < _LONGEST_IMPORT_PAUSE_SECONDS
        is_unread = rises.rss_bytes - rises.read_bytes > _LARGEST_IMPORT_STEP
        if may_be_importing and not (is_settled and is_unread):
            return False
        if (self._is_in_new_stage() or self._has_left_function()) and self._spent < 2 * allowance:
            return True
        if rises.rss_bytes < NEAR_THE_PEAK * rises.peak_bytes:
            return False
        # One from the midst of a rise may lack the name that the new object was about to get.
        is_retake = is_settled and last.was_rising and rises.rss_bytes > last.level - SMALLEST_GAIN
        ratio = ONCE_SETTLED if is_settled or is_urgent else _WHILE_RISING
        least = max(SMALLEST_GAIN, min((ratio - 1) * last.level, last.level - self._imports))
        if not is_retake and self.gain < least:
            return False
        is_cheap = self._spent + self._cost() < allowance
        overdue = _OVERDUE if self.object_share > _FEW_OBJECTS else _OVERDUE_FOR_ARRAYS
        return is_urgent or is_ending or is_cheap or rises.rss_bytes > overdue * last.level

    def note_asked(self, mark: Mark) -> None:
        self._spent += self._cost()
        if self._is_in_new_stage():
            self._troughs_seen.append(self._trough)
        self._crest = self._trough = mark.level
        self.note_level(mark)

    def note_level(self, mark: Mark) -> None:
        if mark.level > self._highest.level - SMALLEST_GAIN:
            if self._rises.function != self._function and mark is not self._highest:
                self._before_function = self._highest.level
            self._highest, self._imports = mark, self._rises.by_line[IMPORTS]
            self._function = self._rises.function

    def _has_left_function(self) -> bool:
        """Whether one that took much memory may have returned it, to be held by another name."""
        return (
            self._function is not None
            and self._rises.function != self._function
            and self._highest.level > _NOTABLE_FUNCTION * self._before_function
            and self._rises.rss_bytes > self._highest.level - SMALLEST_GAIN
        )

    def _is_in_new_stage(self) -> bool:
        """Whether memory rises again after a fall, from a level that no snapshot has seen.

        What was held before may be gone, and this rise may end in one long call that is killed.
        """
        trough = self._trough
        return (
            trough < NEAR_THE_PEAK * self._crest
            and self._rises.rss_bytes > trough + SMALLEST_GAIN
            and all(abs(trough - seen) > _OTHER_TROUGH * seen for seen in self._troughs_seen)
        )

    def _cost(self) -> float:
        each = _SECONDS_A_BYTE + self.object_share * _SECONDS_AN_OBJECT_BYTE
        return _PAUSE_SECONDS + each * self._rises.rss_bytes


class Walks:
    """A walk takes a core from the program, so walks are far apart unless the program is idle."""

    def __init__(self, pid: int) -> None:
        self._pid, now = pid, time.monotonic()
        self._next, self._started = now + _FIRST_WALK_SECONDS, 0.0
        self._processor_time = now, 0.0

    def is_due(self, *, is_under_way: bool, news_since: float | None) -> bool:
        """Call it often. A copy far above the last snapshot has slept since `news_since`."""
        now = time.monotonic()
        if is_under_way:
            self._started = self._started or now
            return False
        if self._started:
            self._next, self._started = now + _PAUSE_PER_WALK * (now - self._started), 0.0
        has_news = news_since is not None and now > news_since + _NEWS_SECONDS
        return now > self._next or has_news or self._is_idle(now)

    def _is_idle(self, now: float) -> bool:
        then, used = self._processor_time
        if now < then + _IDLE_SECONDS:
            return False
        self._processor_time = now, processes.processor_seconds(self._pid) or 0
        return self._processor_time[1] - used < _IDLE_SHARE * (now - then)
