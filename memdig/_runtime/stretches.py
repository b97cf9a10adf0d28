"""Shares a process's rise to its peak out among the lines that were seen during it."""

from collections import Counter
from dataclasses import dataclass

from .stacks import Place

_MIB = 1 << 20
_STEP_BYTES, _STEP_SHARE = 2 * _MIB, 0.02
_NOTABLE_STEPS, _NOTABLE_SHARE, _NOTABLE_BYTES = 1.5, 0.1, 16 * _MIB
_NOTABLE_UNREAD_SHARE = 0.25
_SMALL_BYTES = 3 * _MIB


@dataclass(eq=False)
class Burst:
    """A rise from `level` without a pause or a new large allocation, so most likely of one line.

    A new block takes no memory until it is written, which will bring the process to `full_level`.
    `filler` is the line that was writing it before a pause. `surge` is the most that memory rose
    in that block, or in a row of polls, which is little in a loop of small allocations.
    """

    level: int
    started: float
    full_level: int = 0
    filler: Place | None = None
    place: Place | None = None
    surge: int = 0


class Stretches:
    """Every `level` is the peak so far. Up to `placed`, the rise has been shared out."""

    def __init__(self, level: int, now: float) -> None:
        self.by_line: Counter[str] = Counter()
        self.burst, self.placed = Burst(level, now), level
        # The line of the latest sample, while it may still be at work.
        self.last: Place | None = None
        self._start, self._surged_to = level, 0
        self._stretches: list[tuple[Place | None, int]] = []
        # Whether the last line was seen in several bursts, and the largest of those.
        self._is_in_loop, self._usual = False, 0
        # Another line that was seen at work since, without proof: from which level, and how often.
        self._hint: tuple[str | None, int, int] = None, 0, 0

    def step(self, level: int) -> int:
        """The least rise that is worth a line."""
        return max(_STEP_BYTES, round(_STEP_SHARE * (level - self._start)))

    def peak_place(self, level: int) -> Place | None:
        """That of the last notable rise. The very last is often a trifle on the next line.

        One that no reading caught must also be large beside the lines around it.
        """
        share = min(_NOTABLE_SHARE * (level - self._start), _NOTABLE_BYTES)
        notable = max(_NOTABLE_STEPS * self.step(level), share)
        found, found_size = None, 0
        pending = self.burst.place or self.burst.filler or self._heir, level - self.placed
        for place, size in (*self._stretches, pending):
            least = notable if place else max(notable, _NOTABLE_UNREAD_SHARE * found_size)
            if place and found and place.label == found.label:
                found, found_size = place, found_size + size
            elif size > min(least, found_size):
                found, found_size = place, size
        return found

    @property
    def is_importing(self) -> bool:
        return self.last is not None and self.last.is_import

    @property
    def _ends_on_a_line(self) -> bool:
        return bool(self._stretches and self._stretches[-1][0])

    @property
    def _heir(self) -> Place | None:
        """The last line, if it repeats and no rise has been missed since."""
        is_repeated = self._is_in_loop or self.burst.place or self.is_importing
        return self.last if is_repeated and self._ends_on_a_line else None

    def is_small(self, level: int) -> bool:
        """Whether the latest step came in small allocations."""
        return level - self._surged_to >= self.step(level)

    def note_surge(self, size: int, level: int) -> None:
        burst = self.burst
        burst.surge = max(burst.surge, size, min(level, burst.full_level) - burst.level)
        if burst.surge >= _SMALL_BYTES and (size >= _SMALL_BYTES or level <= burst.full_level):
            self._surged_to = level

    def is_last(self, place: Place) -> bool:
        return self.last is not None and place.label == self.last.label

    def skip_to(self, level: int) -> None:
        self.placed = self.burst.level = level

    def end_import(self, level: int) -> None:
        """What it reserved, as for threads' stacks, is no block that is still being filled."""
        self.give_to_last(level)
        self.last = self.burst.filler = None
        if self.burst.place:
            self.burst.place, self.burst.level, self.burst.full_level = None, self.placed, 0

    def leave_loop(self) -> None:
        self._is_in_loop, self._usual = False, 0

    def add_hint(self, place: Place, level: int) -> int:
        """Say how many times in a row the line was seen."""
        label, since, count = self._hint
        self._hint = (label, since, count + 1) if place.label == label else (place.label, level, 1)
        return self._hint[2]

    def add_sample(self, place: Place, level: int) -> None:
        """A new line gets its own burst, or else the step that was read, and all since its hint."""
        burst, (hinted, since, _) = self.burst, self._hint
        if self.is_last(place):
            self.add_sighting(level)
        start = min(level if burst.place else burst.level, level - self.step(level))
        self.give_to_last(min(start, since) if place.label == hinted else start)
        if burst.place is None:
            self._is_in_loop = self.is_last(place)
        self.last = burst.place = place
        self._hint = None, 0, 0
        self._charge(place, level)

    def add_sighting(self, level: int) -> None:
        """The last line was seen again, but perhaps before a block that another is filling."""
        self._is_in_loop |= self.burst.place is None
        self._hint = None, 0, 0
        # What was missed between two sightings of a line is its own, unless that is much.
        if self._stretches and self._stretches[-1][0] is None:
            _, missed = self._stretches[-1]
            if missed < _NOTABLE_UNREAD_SHARE * (level - self._start):
                self._stretches.pop()
                self.placed -= missed
                self._charge(self.last, self.placed + missed)
        self.give_to_last(self.burst.level if self.burst.full_level > self.placed else level)

    def give_to_last(self, level: int) -> None:
        """The small bursts that were missed since. A line that rose only once gets few of them."""
        if self._heir:
            self._charge(self.last, level)
        elif self.last and self._ends_on_a_line:
            self._charge(self.last, min(level, self.placed + 2 * self.step(level)))

    def end_burst(self, level: int) -> bool:
        """Say whether it was missed: it has no line, and is not small or like a loop's others."""
        burst = self.burst
        if burst.place:
            self._charge(burst.place, level)
            self._usual = max(burst.surge, self._usual) if self._is_in_loop else 0
            return False
        if burst.filler:
            self._charge(burst.filler, min(level, burst.full_level))
        if min(level - self.placed, burst.surge) < max(2 * self.step(level), 1.5 * self._usual):
            return False
        self.give_to_last(burst.level)
        self._charge(None, level)
        return True

    def _charge(self, place: Place | None, level: int) -> None:
        if (size := level - self.placed) <= 0:
            return
        self.placed = level
        if place and place.label:
            self.by_line[place.label] += size
        if self._stretches:
            last, earlier = self._stretches[-1]
            if (last and last.label) == (place and place.label):
                self._stretches[-1] = (place if size > earlier else last, earlier + size)
                return
        self._stretches.append((place, size))
