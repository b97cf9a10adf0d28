"""One Python process that is being recorded: its rises, its snapshots, and the peak from both."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from .._api.remote import NoSnapshot, RemoteSnapshot, snapshot_of
from .._model.process import IMPORTED_CODE, Growth, Peak
from .._model.records import largest_first
from .._runtime.rises import Rises
from .._runtime.stacks import Started
from .schedule import (
    NEAR_THE_PEAK,
    ONCE_SETTLED,
    SETTLED_SECONDS,
    SMALLEST_GAIN,
    Mark,
    Snapshots,
    Walks,
)

_MOST_HOLDERS, _MOST_RETRIES = 20, 3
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


@dataclass(eq=False, kw_only=True)
class Job(Mark):
    """A snapshot, taken in a thread. `time` and `level` are of when the process took the job."""

    is_last: bool
    # It is called in that thread, once the process has taken the request.
    on_taken: Callable[[], object] = lambda: None
    asked_time: float = field(default_factory=time.monotonic)
    time: float | None = None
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
        self.schedule, self._walks = Snapshots(self.rises), Walks(pid)
        # Whether a copy may sleep for a while. It keeps alive what the process frees meanwhile.
        self.may_put_off = False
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
            self.schedule.poll()
        self._tend_copies()
        done = [job for job in self.jobs if job.is_done]
        for job in done:
            self.jobs.remove(job)
            self._take_in(job)
        return [job for job in done if job.snapshot]

    def _tend_copies(self) -> None:
        """Most sleep until a better one comes. A request replaces none, as it may not be taken."""
        taken = [job for job in self.jobs if job.time and not job.cancel.is_set()]
        awake = [job for job in taken if job.wake.is_set()]
        for job in awake[1:-1]:  # the oldest goes on, so that one gets done
            job.stop()
        asleep = [job for job in taken if not job.wake.is_set()]
        alike = max((job.level for job in taken), default=0) / ONCE_SETTLED
        highest = next((job for job in taken[::-1] if job.level >= alike), None)
        nearest = self._nearest(highest, taken)
        for job in asleep:
            if job not in (nearest, taken[-1]):
                job.stop()
        known = self.best.level if self.best else 0
        news = [job.time or 0 for job in asleep if job.level * NEAR_THE_PEAK > known]
        is_due = self._walks.is_due(is_under_way=bool(awake), news_since=max(news, default=None))
        may_wait = self.may_put_off and self.is_alive and (self.is_asked or not self.is_ending)
        for job in asleep if is_due or not may_wait else ():
            job.wake.set()

    def end(self) -> None:
        self.is_alive = False
        self.rises.close()
        for job in self.jobs:
            job.give_up.set()

    @property
    def is_asked(self) -> bool:
        """Whether a request is still waiting for it, or it is taking a snapshot of itself."""
        return any(job.time is None or job.is_inside for job in self.jobs)

    def wants_snapshot(self, *, is_urgent: bool = False) -> bool:
        return self.schedule.is_due(is_urgent=is_urgent, is_ending=self.is_ending)

    def start_snapshot(
        self, *, is_last: bool = False, on_taken: Callable[[], object] = lambda: None
    ) -> Job:
        job = Job(is_last=is_last, level=self.rises.rss_bytes, on_taken=on_taken)
        self.schedule.note_asked(job)
        self.jobs.append(job)
        threading.Thread(target=self._work, args=(job,), daemon=True).start()
        return job

    def _work(self, job: Job) -> None:
        def note_taken() -> None:
            job.time, job.level = time.monotonic(), self.rises.rss_bytes
            job.was_rising = job.time - self.rises.peak_time < SETTLED_SECONDS
            self.schedule.note_level(job)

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
                is_long = self.rises.peak_time - job.asked_time > SETTLED_SECONDS
                self.failure = _IN_ONE_CALL if is_long else self.failure
            return
        if job.level >= self._failed_level:
            self.failure = None
        report = job.snapshot.report
        assert report.process
        if not job.is_inside:  # or else that counts memdig's own imports
            job.level = report.process.rss_bytes
        pages = sum(each.size for each in job.snapshot.pages)
        self.schedule.object_share = min(pages / job.level, 1)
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
        if best and earlier and best.level < NEAR_THE_PEAK * self.rises.peak_bytes:
            is_later = (earlier[-1].time or 0) > (best.time or 0)
            if is_later or earlier[-1].level > NEAR_THE_PEAK * best.level:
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
    if abs(job.level - other.level) > max(SMALLEST_GAIN, (ONCE_SETTLED - 1) * other.level):
        return job.level > other.level
    held, others = (sum(row.delta_bytes for row in each.holders) for each in (job, other))
    if abs(held - others) > SMALLEST_GAIN / 3:
        return held > others
    return (job.time or 0) > (other.time or 0)
