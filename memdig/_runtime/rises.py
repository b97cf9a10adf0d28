"""The peak of another process, and the lines under which its memory rose to that.

The level is read every millisecond or two, which is cheap. The stack is read only while memory is
rising. That takes longer than a brief temporary lives, so the busy threads may be held meanwhile.
Holds cost the program time, and are rationed. Held or not, a reading may come after the line that
rose has ended. So it counts only if the same rise goes on right after it.
"""

import sys
import time
from typing import NamedTuple

from .linux import threads
from .sightings import Sighting, Spotter
from .stacks import NoStacks, Place, Started
from .stretches import Burst, Stretches

_MIB = 1 << 20
# Python takes nearly this much to start, before any line of the user's.
_INTERPRETER_BYTES = 13 * _MIB
# A reading is due when a step has no line yet. More of the same line makes readings rarer.
_MOST_STEPS = 8
# An import or a block needs few, but it may be over, or be only reserved and never be filled.
_LONGEST_UNREAD_SECONDS = 0.25
_FAST_BYTES_A_SECOND = 300 * _MIB
_STILL_RISING_SECONDS, _STALL_SECONDS, _FILLING_SECONDS = 0.004, 0.012, 0.1
# Many kernels count resident pages in batches of up to this, so a slower rise shows no pace.
_TRICKLE_BYTES, _SHARE_OF_THE_PACE = _MIB // 4, 4
_RECURRENCES = 3
_SHORTEST_PAUSE_SECONDS, _LONGER_PAUSE = 0.05, 2
_FIRST_HOLDS, _HOLDS_A_SECOND = 4, 1
# A rise of this share of the peak is always worth a hold, since there can be only few.
_LARGE_SHARE, _LARGE_BYTES = 0.15, 8 * _MIB
_MOST_FAILURES = 20
_SAME_HEIGHT = 1.01


class _Claim(NamedTuple):
    """A line that was read at `level`. It counts if memory reaches `proof` by `deadline`."""

    place: Place
    level: int
    proof: int
    deadline: float


class Rises:
    """Call `poll` often. `by_line` has the bytes by which memory reached new heights, by label.

    The peak counts from now, and the process's own high-water mark is left alone. `thread` is as
    for `Spotter`.
    """

    def __init__(
        self,
        pid: int,
        *,
        may_hold: bool = True,
        thread: int | None = None,
        started: Started | None = None,
    ) -> None:
        self.pid, self._spotter = pid, Spotter(pid, thread or pid, started or Started())
        self._is_linux = sys.platform == "linux"
        self._may_hold = may_hold and self._is_linux
        self.rss_bytes, self._mark, self._reserved = self._levels() or (0, 0, 0)
        self.start_bytes = self.peak_bytes = self.high_bytes = self.rss_bytes
        self.peak_time = self._started = time.monotonic()
        # When it came within a trifle of its peak. It may creep up for hours after that.
        self.reached_time, self._reached_bytes = self._started, self.rss_bytes
        # The levels at the last reading that counted, and at the very last.
        self.read_bytes = self._tried_bytes = self.rss_bytes
        self._tried_time = self._started
        self.exact = 0 < self._mark <= self.rss_bytes + _MIB
        self._stretches = Stretches(self.rss_bytes, self._started)
        self.by_line = self._stretches.by_line
        self.failure: str | None = None
        # The file and name of the user's function at the last reading, whether or not that counted.
        self.function: tuple[str, str] | None = None
        self._read_in, self._was_late = self._burst, False
        self._claim: _Claim | None = None
        # The most that memory rose from one poll to the next, in what has no line yet.
        self._pace = 0
        self._surge, self._is_last_proven = 0, False
        self._longest_pause, self._has_paused = 0.0, False
        self._steps, self._holds, self.failures = 1, 0, 0

    @property
    def is_busy(self) -> bool:
        """Whether it is worth polling more often."""
        is_rising = time.monotonic() - self.peak_time < _STALL_SECONDS
        return is_rising or self._spotter.is_reading or self._claim is not None

    @property
    def unplaced_bytes(self) -> int:
        """How much of the rise is still waiting for a line."""
        return self.peak_bytes - self._stretches.placed

    @property
    def is_importing(self) -> bool:
        return self._stretches.is_importing

    @property
    def peak_place(self) -> Place | None:
        return self._stretches.peak_place(self.peak_bytes)

    def poll(self) -> bool:
        """False once the process has ended. `high_bytes` is the highest since the last call."""
        if (levels := self._levels()) is None:
            self.close()
            return False
        before, (self.rss_bytes, mark, reserved) = self.rss_bytes, levels
        # The mark may be from before our time, or the program may have reset it.
        self.high_bytes = max(self.rss_bytes, mark if mark != self._mark else 0)
        self.exact |= mark > self._mark
        self._mark, now = mark, time.monotonic()
        allocated, self._reserved = reserved - self._reserved, reserved
        rise = max(self.high_bytes - self.peak_bytes, 0)
        # The rest of a block was written before the next was allocated.
        if self._claim and (allocated < self._step or self._is_filling):
            self._judge(self._claim, self.peak_bytes + rise, now)
        if not self._spotter.is_holding:
            self._part_bursts(before, rise, allocated, now)
            self._pace = max(rise, self._pace if self.unplaced_bytes else 0)
            self._surge = rise and self._surge + rise
        if rise:
            self._stretches.note_surge(self._surge, self.high_bytes)
            self._note_pause(now - self.peak_time)
            self.peak_bytes, self.peak_time = self.high_bytes, now
            if self.peak_bytes > _SAME_HEIGHT * self._reached_bytes:
                self._reached_bytes, self.reached_time = self.peak_bytes, now
            self._follow_rise(now)
        if allocated <= -self._step:  # the block has gone
            self._burst.full_level = min(self._burst.full_level, self.peak_bytes)
        if self._spotter.is_done():
            self._finish_reading()
        return True

    def is_running(self) -> bool:
        return self._levels() is not None

    def read_now(self) -> None:
        """Place the rise that is going on, and wait for that."""
        if self.unplaced_bytes and not self._burst.place:
            if self._may_hold and not self._spotter.is_holding:
                self._spotter.hold()
            self._start_reading()
            while self._spotter.is_reading and not self._spotter.is_done():
                time.sleep(0.001)
            if self._spotter.is_reading and (sighting := self._sighting()):
                self._accept(sighting.place, self.peak_bytes)  # no later rise may come to prove it
        self.close()

    def skip(self) -> None:
        """Go on as if the mark had not moved since the last poll, as memdig itself moved it."""
        mark, self._mark = self._mark, (self._levels() or (0, 0, 0))[1]
        self.exact &= self._mark <= mark

    def end_at(self, peak_bytes: int) -> None:
        """Take in a peak that came after the last poll."""
        if self._claim:
            self._judge(self._claim, peak_bytes, time.monotonic())
        self._stretches.note_surge(peak_bytes - self.peak_bytes, peak_bytes)
        self.peak_bytes = max(self.peak_bytes, peak_bytes)
        self._end_burst(self.peak_bytes)

    def close(self) -> None:
        """Call it when the polling ends. It may go on later."""
        if self._spotter.is_holding and self._spotter.is_done():
            self._finish_reading()
        if self._claim and self._is_filling:  # the process was ended in the midst of that
            self._accept(self._claim.place, self._claim.level)
        self._spotter.stop()
        self._end_burst(self.peak_bytes)
        self._stretches.give_to_last(self.peak_bytes)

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
        return self._stretches.step(self.peak_bytes)

    @property
    def _burst(self) -> Burst:
        return self._stretches.burst

    @property
    def _is_filling(self) -> bool:
        """Whether much of the block that was last allocated is still to be written."""
        return self._burst.full_level - self.peak_bytes > self._step

    def _part_bursts(self, before: int, rise: int, allocated: int, now: float) -> None:
        """Since it had `before` bytes resident, this much address space was `allocated`."""
        old, new = self._burst, Burst(self.peak_bytes, now - _STILL_RISING_SECONDS)
        # On a busy machine, even the filling of one block has pauses.
        longest = _FILLING_SECONDS if self._is_filling else _STALL_SECONDS
        if allocated >= self._step:
            rest = max(min(rise, old.full_level - self.peak_bytes), 0)  # of the block before
            new.level, new.full_level = new.level + rest, before + rest + allocated
        elif now - self.peak_time > longest:
            new.full_level, new.filler = old.full_level, old.place or old.filler
        else:
            return
        self._end_burst(new.level)
        self._stretches.burst, self._surge = new, 0

    def _end_burst(self, level: int) -> None:
        self._was_late |= self._stretches.end_burst(level) or self._claim is not None
        self._claim = None

    def _note_pause(self, seconds: float) -> None:
        """After one that is out of a loop's rhythm, the line is most likely another."""
        if seconds > max(_SHORTEST_PAUSE_SECONDS, _LONGER_PAUSE * self._longest_pause):
            self._stretches.leave_loop()
            self._steps, self._has_paused = 1, True
        self._longest_pause = max(self._longest_pause, seconds)

    def _follow_rise(self, now: float) -> None:
        if self.peak_bytes < _INTERPRETER_BYTES:
            self._stretches.skip_to(self.peak_bytes)
            self.read_bytes = self.peak_bytes
            return
        burst, unplaced = self._burst, self.unplaced_bytes
        risen = self.peak_bytes - burst.level
        is_new = burst.place is None and risen >= 2 * self._step
        is_sudden = is_new and risen > _FAST_BYTES_A_SECOND * (now - burst.started)
        read = self._stretches.placed if burst.place else self.read_bytes
        unread = max(burst.full_level, self.peak_bytes) - read
        is_large = unread >= max(_LARGE_BYTES, _LARGE_SHARE * self.peak_bytes)
        # A reading gets all that has no line, so a trifle must be unlikely to set one off.
        has_stepped = self.peak_bytes - self._tried_bytes >= self._step
        is_due = is_new or (has_stepped and (is_large or unplaced >= self._step * self._steps))
        is_due &= not (burst.place and self.peak_bytes <= burst.full_level)
        is_due &= not self.is_importing or unplaced >= _LARGE_BYTES
        if self.is_importing or self._is_filling:
            is_due |= has_stepped and now - self._tried_time > _LONGEST_UNREAD_SECONDS
        if self._spotter.is_holding or self._claim or self.failures >= _MOST_FAILURES or not is_due:
            return
        # Slow rises with pauses between them, as of a leak in a loop, outrun a reading too.
        is_elusive = self._was_late and burst.place is None and not self.is_importing
        is_cheap = self._holds < _FIRST_HOLDS + _HOLDS_A_SECOND * (now - self._started)
        is_cheap |= self._has_paused
        is_cheap &= not self.is_importing or risen >= _LARGE_BYTES  # loading a library is sudden
        if self._may_hold and (is_sudden or is_elusive) and (is_cheap or is_large):
            if not self._spotter.hold():  # it sleeps already
                return
            self._holds += 1
        is_stale = self._spotter.is_holding and self._read_in is not burst
        if is_stale or not self._spotter.is_reading:
            self._start_reading()

    def _start_reading(self) -> None:
        self._read_in, self._tried_bytes = self._burst, self.peak_bytes
        self._tried_time = time.monotonic()
        try:
            self._spotter.start()
        except NoStacks as error:
            self._fail(error)

    def _sighting(self) -> Sighting | None:
        try:
            sighting, last = self._spotter.finish(), self._stretches.last
            is_cut = sighting.place == Place(None) and last not in (None, sighting.place)
            if is_cut and not self.failures:
                raise NoStacks("its stack was cut short")  # as it can be while it moves
        except NoStacks as error:
            self._fail(error)
            return None
        self.failures, self.failure, self._tried_bytes = 0, None, self.peak_bytes
        if (frame := sighting.place.frame) and not sighting.place.is_import:
            self.function = frame.file, frame.function
        return sighting

    def _finish_reading(self) -> None:
        if (sighting := self._sighting()) is None:
            return
        (place, is_held, is_idle), stretches, now = sighting, self._stretches, time.monotonic()
        is_rising = self._read_in is self._burst and now - self.peak_time <= _STILL_RISING_SECONDS
        is_in_time = not is_idle and (is_held or is_rising)
        if is_held and not is_idle:
            self.peak_time = now
            self._holds -= place.is_import  # the program's own lines are still to come
        if not place.is_import and self.is_importing:
            stretches.end_import(self._read_in.level)
            self._steps = 1
        # A loop's small rises can all end too soon for proof. Then its busy line has to do.
        is_small = stretches.is_small(self.peak_bytes)
        is_trusted = place.is_import or (not is_idle and (self._is_last_proven or is_small))
        if is_trusted and stretches.is_last(place):  # even a late one shows it still at work
            self._accept(place, self.peak_bytes, has_burst=is_in_time)
            self._was_late = is_held or not is_in_time
            return
        sightings = 0 if is_idle else stretches.add_hint(place, self.peak_bytes)
        if not is_in_time:
            self._was_late = True
        elif is_small and (self._pace <= _TRICKLE_BYTES or sightings >= _RECURRENCES):
            self._is_last_proven = False
            self._accept(place, self.peak_bytes)
        else:
            proof = self.peak_bytes + min(self._pace, self._step) // _SHARE_OF_THE_PACE + 1
            wait = _FILLING_SECONDS if self._is_filling else _STILL_RISING_SECONDS
            self._claim = _Claim(place, self.peak_bytes, proof, now + wait)

    def _judge(self, claim: _Claim, level: int, now: float) -> None:
        if now > claim.deadline:
            self._claim, self._was_late = None, True
        elif level >= claim.proof:
            self._is_last_proven = True
            self._accept(claim.place, claim.level)

    def _accept(self, place: Place, level: int, *, has_burst: bool = True) -> None:
        is_same = self._stretches.is_last(place)
        self._steps = min(2 * self._steps, _MOST_STEPS) if is_same else 1
        self._longest_pause, self._has_paused = self._longest_pause * is_same, False
        self._claim, self._was_late, self._pace, self.read_bytes = None, False, 0, level
        if has_burst:
            self._stretches.add_sample(place, level)
        else:
            self._stretches.add_sighting(level)

    def _fail(self, error: NoStacks) -> None:
        self._spotter.stop()
        self.failures += 1
        self._was_late = True  # a stack that moves can be unreadable
        if self._stretches.last is None:
            self.failure = str(error)
