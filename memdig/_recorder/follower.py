"""One Python process that is being recorded: its rises, and when it is worth a snapshot."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from .._api.remote import NoSnapshot, RemoteSnapshot, snapshot_of
from .._model.process import IMPORTED_CODE, IMPORTS, Growth, Peak
from .._model.records import largest_first
from .._runtime.linux import processes
from .._runtime.rises import Rises
from .._runtime.stacks import Started

_MIB = 1 << 20
_MOST_HOLDERS, _MOST_RETRIES = 20, 3
# A snapshot near the peak is due once memory is this much above the last: in a rise, or after it.
_WHILE_RISING, _ONCE_SETTLED, _SMALLEST_GAIN = 1.5, 1.08, 3 * _MIB
_SETTLED_SECONDS, _LONG_SETTLED_SECONDS = 0.02, 0.1
_LARGEST_IMPORT_STEP, _LONGEST_IMPORT_PAUSE_SECONDS = 16 * _MIB, 0.4
_NEAR_THE_PEAK, _OTHER_TROUGH = 0.8, 0.2
# A copy costs the program a pause, and then a fault for each page that it writes. It writes most
# pages of small objects, since it counts references in them, and few of arrays.
_PAUSE_SECONDS, _SECONDS_A_BYTE, _SECONDS_AN_OBJECT_BYTE = 0.012, 0.05 / 2**30, 1 / 2**30
_FREE_SECONDS, _SHARE_OF_THE_TIME = 0.1, 0.02
# With this much more than the last snapshot had, one is taken whatever it costs.
_OVERDUE, _OVERDUE_FOR_ARRAYS, _FEW_OBJECTS = 2.5, 1.5, 0.2
_FIRST_WALK_SECONDS, _PAUSE_PER_WALK = 2.0, 10
_IDLE_SECONDS, _IDLE_SHARE = 0.1, 0.2
_IN_ONE_CALL = "it was inside one long call until its end"


class Access:
    """A way to have a process take a snapshot. It is used in threads, and raises NoSnapshot."""

    def __init__(self, ask: Callable[[str], object]) -> None:
        self._ask = ask

    def ask(self, pid: int, request: str, give_up: threading.Event) -> object:
        """Have it start a reporting copy, as for `snapshot_of`."""
        return self._ask(request)

    def can_go_inside(self, pid: int) -> bool:
        """Whether it may take a snapshot of itself, now that no copy could."""
        return False

    def take_inside(self, pid: int, give_up: threading.Event) -> bytes:
        raise NotImplementedError


@dataclass(eq=False)
class Job:
    """A snapshot, taken in a thread. `time` and `level` are of when the process took the job."""

    is_last: bool
    level: int
    # It is called in that thread, once the process has taken the request.
    on_taken: Callable[[], object] = lambda: None
    asked_time: float = field(default_factory=time.monotonic)
    time: float | None = None
    was_rising: bool = False
    is_inside: bool = False
    is_done: bool = False
    snapshot: RemoteSnapshot | None = None
    holders: tuple[Growth, ...] = ()
    failure: str | None = None
    # Until it is set, the copy sleeps.
    wake: threading.Event = field(default_factory=threading.Event)
    cancel: threading.Event = field(default_factory=threading.Event)
    # Set when the process has ended too, which its copy outlives.
    give_up: threading.Event = field(default_factory=threading.Event)

    def stop(self) -> None:
        self.cancel.set()
        self.give_up.set()


class Follower:
    """`best` is the finished job at the highest level, and `jobs` are those still under way."""

    def __init__(
        self, pid: int, access: Access, *, analyze: bool = False, started: Started | None = None
    ) -> None:
        self.pid, self._access, self._analyze = pid, access, analyze
        self.rises = Rises(pid, started=started)
        self.is_alive, self.is_ending = True, False
        self.jobs: list[Job] = []
        self.best: Job | None = None
        self.failure: str | None = None
        self._started, self._spent = time.monotonic(), 0.0
        self._highest = Job(is_last=False, level=self.rises.start_bytes)
        self._imports, self._object_share = 0, 0.1
        # Whether a copy may sleep for a while. It keeps alive what the process frees meanwhile.
        self.may_put_off = False
        self._next_walk, self._woken_at = self._started + _FIRST_WALK_SECONDS, 0.0
        self._processor_time = self._started, 0.0
        self._crest = self._trough = self.rises.start_bytes
        self._troughs_seen: list[int] = []
        # The latest job that was taken before the peak, and those that a later peak may follow.
        self._recent: list[Job] = []
        self._was_inside, self._failed_level, self._retries = False, 0, 0

    def poll(self) -> list[Job]:
        """The jobs that have brought a snapshot since the last call."""
        is_inside = any(job.is_inside and not job.is_done for job in self.jobs)
        if self._was_inside and not is_inside:
            self.rises.skip()
        self._was_inside = is_inside
        if self.is_alive and not is_inside:
            # What an interpreter touches as it shuts down is no peak of the program's.
            is_there = self.rises.is_running() if self.is_ending else self.rises.poll()
            if not is_there:
                self.end()
            if (level := self.rises.rss_bytes) > self._crest:
                self._crest = self._trough = level
            self._trough = min(self._trough, level)
        self._tend_copies()
        done = [job for job in self.jobs if job.is_done]
        for job in done:
            self.jobs.remove(job)
            self._take_in(job)
        return [job for job in done if job.snapshot]

    def _tend_copies(self) -> None:
        """A walk takes a core from the program, so most copies only sleep until a better one comes.

        A request replaces none, since it may never be taken.
        """
        taken = [job for job in self.jobs if job.time and not job.cancel.is_set()]
        awake = [job for job in taken if job.wake.is_set()]
        for job in awake[1:-1]:  # the oldest goes on, so that one gets done
            job.stop()
        asleep = [job for job in taken if not job.wake.is_set()]
        alike = max((job.level for job in taken), default=0) / _ONCE_SETTLED
        highest = next((job for job in taken[::-1] if job.level >= alike), None)
        nearest = self._nearest(highest, taken)
        for job in asleep:
            if job not in (nearest, taken[-1]):
                job.stop()
        now = time.monotonic()
        if awake:
            self._woken_at = self._woken_at or now
        elif self._woken_at:
            self._next_walk, self._woken_at = now + _PAUSE_PER_WALK * (now - self._woken_at), 0.0
        may_wait = self.may_put_off and self.is_alive and (self.is_asked or not self.is_ending)
        for job in asleep:
            if not may_wait or (not awake and (now > self._next_walk or self._is_idle(now))):
                job.wake.set()

    def _is_idle(self, now: float) -> bool:
        then, used = self._processor_time
        if now < then + _IDLE_SECONDS:
            return False
        self._processor_time = now, processes.processor_seconds(self.pid) or 0
        return self._processor_time[1] - used < _IDLE_SHARE * (now - then) < _IDLE_SECONDS

    def end(self) -> None:
        self.is_alive = False
        self.rises.close()
        for job in self.jobs:
            job.give_up.set()

    @property
    def is_asked(self) -> bool:
        """Whether a request is still waiting for it, or it is taking a snapshot of itself."""
        return any(job.time is None or job.is_inside for job in self.jobs)

    @property
    def gain(self) -> int:
        """How far it is above its highest snapshot, apart from imports."""
        imports = self.rises.by_line[IMPORTS] - self._imports
        return self.rises.rss_bytes - self._highest.level - imports

    def wants_snapshot(self, *, is_urgent: bool = False) -> bool:
        """Whether one now would tell more about the peak, and the program can afford it."""
        rises, now, last = self.rises, time.monotonic(), self._highest
        allowance = _FREE_SECONDS + _SHARE_OF_THE_TIME * (now - self._started)
        # A rise has many short pauses, and they must not use up what its end will need.
        pause = _SETTLED_SECONDS if self._spent < allowance / 4 else _LONG_SETTLED_SECONDS
        is_settled = self.is_ending or now - rises.peak_time > pause
        # Imports are dull, and a copy that is made in the midst of one may fail.
        may_be_importing = rises.is_importing or (not rises.by_line and not rises.failures)
        is_unread = rises.rss_bytes - rises.read_bytes > _LARGEST_IMPORT_STEP
        may_be_importing &= now - rises.peak_time < _LONGEST_IMPORT_PAUSE_SECONDS
        if may_be_importing and not (is_settled and is_unread):
            return False
        is_cheap = self._spent + self._cost() < allowance
        if self._is_in_new_stage() and self._spent < 2 * allowance:
            return True
        if rises.rss_bytes < _NEAR_THE_PEAK * rises.peak_bytes:
            return False
        # One from the midst of a rise may lack the name that the new object was about to get.
        is_retake = is_settled and last.was_rising and rises.rss_bytes > last.level - _SMALLEST_GAIN
        ratio = _ONCE_SETTLED if is_settled or is_urgent else _WHILE_RISING
        least = max(_SMALLEST_GAIN, min((ratio - 1) * last.level, last.level - self._imports))
        if not is_retake and self.gain < least:
            return False
        overdue = _OVERDUE if self._object_share > _FEW_OBJECTS else _OVERDUE_FOR_ARRAYS
        return is_urgent or self.is_ending or is_cheap or rises.rss_bytes > overdue * last.level

    def _is_in_new_stage(self) -> bool:
        """Whether it rises again after a fall, from a level that no snapshot has seen.

        What it held before may be gone, and this rise may end in one long call that is killed.
        """
        trough = self._trough
        return (
            trough < _NEAR_THE_PEAK * self._crest
            and self.rises.rss_bytes > trough + _SMALLEST_GAIN
            and all(abs(trough - seen) > _OTHER_TROUGH * seen for seen in self._troughs_seen)
        )

    def _cost(self) -> float:
        each = _SECONDS_A_BYTE + self._object_share * _SECONDS_AN_OBJECT_BYTE
        return _PAUSE_SECONDS + each * self.rises.rss_bytes

    def start_snapshot(
        self, *, is_last: bool = False, on_taken: Callable[[], object] = lambda: None
    ) -> Job:
        job = Job(is_last=is_last, level=self.rises.rss_bytes, on_taken=on_taken)
        self._spent += self._cost()
        if self._is_in_new_stage():
            self._troughs_seen.append(self._trough)
        self._crest = self._trough = job.level
        self._note_level(job)
        self.jobs.append(job)
        threading.Thread(target=self._work, args=(job,), daemon=True).start()
        return job

    def _note_level(self, job: Job) -> None:
        if job.level > self._highest.level - _SMALLEST_GAIN:
            self._highest, self._imports = job, self.rises.by_line[IMPORTS]

    def _work(self, job: Job) -> None:
        def note_taken() -> None:
            job.time, job.level = time.monotonic(), self.rises.rss_bytes
            job.was_rising = job.time - self.rises.peak_time < _SETTLED_SECONDS
            self._note_level(job)

        def ask(request: str) -> object:
            delivery = self._access.ask(self.pid, request, job.give_up)
            note_taken()
            job.on_taken()
            return delivery

        try:
            try:
                job.snapshot = snapshot_of(
                    self.pid, ask, analyze=self._analyze, cancel=job.cancel, wake=job.wake
                )
            except NoSnapshot:
                if not self._access.can_go_inside(self.pid):
                    raise
                job.is_inside = True
                note_taken()
                job.snapshot = RemoteSnapshot.loads(
                    self._access.take_inside(self.pid, job.give_up), self.pid
                )
            rows = (row for row in job.snapshot.holders() if not row.path.startswith(IMPORTED_CODE))
            job.holders = tuple(rows)[:_MOST_HOLDERS]
        except Exception as error:
            is_foreseen = isinstance(error, NoSnapshot)
            job.snapshot, job.failure = None, str(error) if is_foreseen else repr(error)
        finally:
            job.is_done = True

    def _take_in(self, job: Job) -> None:
        if job.snapshot is None:
            was_needed = job.is_last or not self.best
            if not job.give_up.is_set() or (was_needed and job.time and not job.cancel.is_set()):
                self.failure, self._failed_level = job.failure, job.level
                if job.time and self._retries < _MOST_RETRIES:  # as in the midst of an import
                    self._retries += 1
                    job.was_rising = True
            elif not (self.is_alive or job.time or job.cancel.is_set()):
                is_long = self.rises.peak_time - job.asked_time > _SETTLED_SECONDS
                self.failure = _IN_ONE_CALL if is_long else self.failure
            return
        if job.level >= self._failed_level:
            self.failure = None
        report = job.snapshot.report
        assert report.process
        if not job.is_inside:  # or else that counts memdig's own imports
            job.level = report.process.rss_bytes
        self._object_share = min(sum(each.size for each in job.snapshot.pages) / job.level, 1)
        if self.best is None or _is_better(job, self.best):
            self.best = job
        recent = sorted(
            [*self._recent, replace(job, snapshot=None)], key=lambda each: each.time or 0
        )
        self._recent = [*self._before_the_peak(recent)[-1:], *recent[-1:]]

    def _before_the_peak(self, jobs: list[Job]) -> list[Job]:
        return [job for job in jobs if (job.time or 0) <= self.rises.reached_time]

    def _nearest(self, best: Job | None, jobs: list[Job]) -> Job | None:
        """The highest, if that is near the peak. Otherwise what the rise to it started from."""
        earlier = self._before_the_peak(jobs)
        if best and earlier and best.level < _NEAR_THE_PEAK * self.rises.peak_bytes:
            is_later = (earlier[-1].time or 0) > (best.time or 0)
            if is_later or earlier[-1].level > _NEAR_THE_PEAK * best.level:
                return earlier[-1]
        return best

    def peak(self, origin: float) -> Peak:
        """`origin` is the time that seconds count from."""
        rises, best = self.rises, self._nearest(self.best, self._recent)
        place = rises.peak_place
        # A snapshot reads the size more finely than the mark does.
        size = max(rises.peak_bytes, best.level if best else 0)
        return Peak(
            rss_bytes=size,
            seconds=max(rises.reached_time - origin, 0),
            exact=rises.exact,
            line=place and place.line,
            function=place.frame.function if place and place.frame else None,
            source=place and place.source,
            inside="an import" if place and place.is_import else place and place.inside,
            rises=largest_first(rises.by_line),
            holders=best.holders if best else (),
            holders_rss_bytes=best.level if best else None,
            holders_seconds=max((best.time or origin) - origin, 0) if best else None,
        )


def _is_better(job: Job, other: Job) -> bool:
    """The higher one. An allocator may keep what was freed, so of like ones the fuller."""
    if abs(job.level - other.level) > max(_SMALLEST_GAIN, (_ONCE_SETTLED - 1) * other.level):
        return job.level > other.level
    held, others = (sum(row.delta_bytes for row in each.holders) for each in (job, other))
    if abs(held - others) > _SMALLEST_GAIN / 3:
        return held > others
    return (job.time or 0) > (other.time or 0)
