"""A process's memory over time, followed from outside, and the report that can be made of it.

A report can be made at any moment, since the process may be killed at any, and its recorder too.
"""

import os
import sys
import time
from collections.abc import Callable
from dataclasses import replace

from .._api.remote import empty_report
from .._api.report import Report
from .._model.process import Growth, Run, Timeline
from .._model.records import Finding, ranked_findings
from .._model.timeline import Sample, timeline_of
from .._render.views.peak import show_seconds
from .._runtime.copies import guards
from .._runtime.linux import limits
from .._runtime.stacks import Started
from .family import Family
from .follower import Access, Follower, Job

_BUSY_SECONDS, _IDLE_SECONDS, _PAUSE_PER_POLL = 0.001, 0.004, 10
_FIRST_INTERVAL_SECONDS, _MOST_INTERVALS = 0.005, 500
_MOST_SAMPLES, _MOST_ROWS = 200, 20
# Copies at work at once: for `every`, and of all workers.
_MOST_JOBS, _MOST_WORKER_JOBS = 2, 6
# Workers may come and go by the thousand, and each copy keeps a core busy for a second.
_FIRST_WORKER_JOBS, _SECONDS_A_WORKER_JOB = 24, 2
_ROOM_SECONDS = 0.02
# A program that goes on growing must not meet its limit before a copy can be killed.
_SPARE_BYTES, _SPARE_SHARE = 96 << 20, 0.1
_NEAR_THE_LIMIT = 0.75
# A sleeping copy is killed when room runs short, so it needs this many peaks to spare.
_AMPLE_ROOM = 3
_NOTABLE_SAVING = 0.05
_UNNAMED = "Or it is the result of a call, which the program had yet to give a name."


class _Highs:
    """The highest value in each of equal intervals, which double when there are too many."""

    def __init__(self) -> None:
        self.values: list[int] = []
        self._width = _FIRST_INTERVAL_SECONDS

    def add(self, seconds: float, value: int) -> None:
        while seconds >= self._width * _MOST_INTERVALS:
            self.values = [max(self.values[at : at + 2]) for at in range(0, len(self.values), 2)]
            self._width *= 2
        if missing := max(int(seconds / self._width) + 1 - len(self.values), 0):
            self.values += [*[min(self.values[-1:] or [0])] * (missing - 1), value]
        self.values[-1] = max(self.values[-1], value)


class Recording:
    """Call `step` while `main.is_alive`, or until you have seen enough, and then `finish`.

    With `every`, snapshots are that many seconds apart. Others are taken near each new peak.
    `limit` is a size that the process will be stopped at.
    """

    def __init__(
        self,
        pid: int,
        name: str,
        access: Access,
        *,
        every: float | None = None,
        analyze: bool = False,
        limit: int | None = None,
        started: Started | None = None,
    ) -> None:
        self._access, self._every, self._program = access, every, started
        self._origin = time.monotonic()
        self.main = Follower(pid, access, analyze=analyze, started=started)
        self.family = Family(self.main, self._origin)
        self.groups = limits.cgroups(pid)
        bounds = [(group.limit_bytes, "container") for group in self.groups]
        size, kind = min([*bounds, (limit, "--limit")] if limit else bounds, default=(None, None))
        self.run = Run(program=name, seconds=0, ending="running", limit_bytes=size, limit_kind=kind)
        # Whether the process can be asked for snapshots yet.
        self.is_open = True
        self.snapshot_count = 0
        self._highs, self._family_highs = _Highs(), _Highs()
        self._first: Job | None = None
        self._latest: Job | None = None
        self._held: list[Sample] = []
        self._grown: list[Sample] = []
        self._seconds, self._last_bytes, self._worker_jobs = 0.0, 0, 0
        self._highest_worker = 0
        self._spare_cores = 1 if (os.cpu_count() or 1) <= _MOST_JOBS else _MOST_JOBS
        self._next_periodic = self._origin + (every or 0)
        self._room: int | None = None
        self._room_time, self._lacked_room = 0.0, False

    def add_worker(self, pid: int) -> None:
        self.family.add(Follower(pid, self._access, started=self._program))

    def step(self) -> None:
        """Poll once, and sleep until it is time for the next."""
        started = time.thread_time()
        self.poll()
        everyone = (self.main, *self.family.workers.values())
        if any(each.rises.is_busy for each in everyone):
            time.sleep(_BUSY_SECONDS)
        else:
            work = min(time.thread_time() - started, _IDLE_SECONDS)
            time.sleep(max(_IDLE_SECONDS, _PAUSE_PER_POLL * work))

    def poll(self) -> None:
        main, family = self.main, self.family
        for job in main.poll():
            self._take_in(job)
        family.poll()
        if main.is_alive and not main.is_ending:
            self._note_sizes()
            main.may_put_off = not (self._every or family.workers) and self._has_ample_room()
            if self.is_open and not main.is_asked:
                self._consider_snapshot()
        for worker in family.workers.values():
            if worker.is_alive and not worker.is_ending and not worker.is_asked:
                self.consider_worker(worker)
        if any(each.jobs for each in (main, *family.workers.values())) and not self._has_room(0):
            self._stop_copies()

    def _note_sizes(self) -> None:
        self._seconds, self._last_bytes = time.monotonic() - self._origin, self.family.estimate
        self._highs.add(self._seconds, self.main.rises.high_bytes)
        self._family_highs.add(self._seconds, self.family.total_bytes or self.main.rises.rss_bytes)

    def note_end(self, peak_bytes: int = 0) -> None:
        """The process has ended, or is about to. `peak_bytes` is its peak, if that is known."""
        main = self.main
        if main.is_alive and not main.is_ending:
            self.poll()
        main.is_ending = True
        if peak_bytes > main.rises.peak_bytes:
            self._last_bytes += peak_bytes - main.rises.rss_bytes
            self._highs.add(self._seconds, peak_bytes)
        main.rises.end_at(peak_bytes)
        main.rises.close()

    def _consider_snapshot(self) -> None:
        main, now = self.main, time.monotonic()
        is_urgent = self._last_bytes > _NEAR_THE_LIMIT * (self.run.limit_bytes or float("inf"))
        # Only a snapshot of their parent tells what workers have copied.
        is_urgent |= bool(self.family.workers) and main.best is None
        if self._every and now >= self._next_periodic and len(main.jobs) < self._spare_cores:
            self._next_periodic = now + self._every
        elif not main.wants_snapshot(is_urgent=is_urgent):
            return
        if self._has_room(main.rises.rss_bytes):
            main.start_snapshot()

    def consider_worker(
        self, worker: Follower, on_taken: Callable[[], object] = lambda: None
    ) -> Job | None:
        if not worker.wants_snapshot():
            return None
        busy = sum(len(each.jobs) for each in self.family.workers.values() if each is not worker)
        allowed = _FIRST_WORKER_JOBS + self._seconds / _SECONDS_A_WORKER_JOB
        is_highest = worker.rises.rss_bytes > 1.5 * self._highest_worker
        if not is_highest and (busy >= _MOST_WORKER_JOBS or self._worker_jobs >= allowed):
            return None
        if not self._has_room(worker.rises.rss_bytes):
            return None
        self._worker_jobs += 1
        self._highest_worker = max(self._highest_worker, worker.rises.rss_bytes)
        return worker.start_snapshot(on_taken=on_taken)

    def end_worker(self, worker: Follower, on_taken: Callable[[], object]) -> Job | None:
        """A worker is about to end. Any job that is returned still needs it."""
        worker.poll()
        worker.is_ending = True
        worker.rises.close()
        self.family.note_ending(worker)
        asked = [job for job in worker.jobs if job.time is None]
        if not asked:
            return self.consider_worker(worker, on_taken)
        asked[0].on_taken = on_taken
        if asked[0].time:  # it has been taken meanwhile
            on_taken()
        return asked[0]

    def _room_bytes(self) -> int | None:
        if (now := time.monotonic()) > self._room_time + _ROOM_SECONDS / (4 if self.groups else 1):
            self._room, self._room_time = limits.room_bytes(self.groups), now
        return self._room

    def _has_ample_room(self) -> bool:
        needed = _AMPLE_ROOM * self.main.rises.peak_bytes + _SPARE_BYTES
        return (room := self._room_bytes()) is not None and room > needed

    def _has_room(self, for_bytes: int) -> bool:
        """For a copy of so many resident bytes. With 0, for the copies that are at work."""
        needed = _SPARE_BYTES + _SPARE_SHARE * for_bytes if for_bytes else _SPARE_BYTES / 2
        has_room = (room := self._room_bytes()) is None or room > needed
        self._lacked_room |= not has_room
        return has_room or not self.main.is_alive or self.main.is_ending

    def _stop_copies(self) -> None:
        for each in (self.main, *self.family.workers.values()):
            for job in each.jobs:
                job.stop()

    def _take_in(self, job: Job) -> None:
        assert job.snapshot and job.time
        self.snapshot_count += 1
        if not self._latest or job.time > (self._latest.time or 0):
            self._latest = job
        total = job.snapshot.report.total_bytes
        self._add_sample(self._held, job, total, job.holders)
        first = self._first = self._first or job
        if self._every and job.time >= (first.time or 0):
            assert first.snapshot
            rows = sorted(
                job.snapshot.growth_since(first.snapshot), key=lambda r: -abs(r.delta_bytes)
            )
            growth = total - first.snapshot.report.total_bytes
            self._add_sample(self._grown, job, growth, tuple(rows[:_MOST_ROWS]))

    def _add_sample(
        self, samples: list[Sample], job: Job, total: int, rows: tuple[Growth, ...]
    ) -> None:
        seconds = min((job.time or 0) - self._origin, self._seconds)
        samples.append(Sample(seconds=seconds, rss_bytes=job.level, total_bytes=total, grown=rows))
        samples.sort(key=lambda sample: sample.seconds)
        if len(samples) > _MOST_SAMPLES:  # a run of days must not grow by its own record
            gaps = range(1, len(samples) - 1)
            del samples[min(gaps, key=lambda at: samples[at + 1].seconds - samples[at - 1].seconds)]

    @property
    def is_working(self) -> bool:
        """Whether a snapshot is still to come, which `step` will take in."""
        return any(each.jobs for each in (self.main, *self.family.workers.values()))

    def take_last(self, on_taken: Callable[[], object] = lambda: None) -> Job:
        """Start the last snapshot."""
        for job in self.main.jobs:
            if job.time is None:
                job.give_up.set()  # if it has been taken meanwhile, its copy goes on
        while self.main.is_asked:  # two requests must not wait at once
            self.step()
        self.family.look_for_copying()
        return self.main.start_snapshot(is_last=True, on_taken=on_taken)

    def finish(self) -> None:
        """End the recording of a process that we did not start, with a last snapshot."""
        self.note_end()
        self.run = replace(self.run, ending="watched" if self.main.is_alive else "ended")
        if self.main.is_alive and self.is_open:
            self.take_last()
        while self.is_working:
            self.step()

    def close(self) -> None:
        """Leave nothing running. What is known by now stays."""
        self._stop_copies()
        for each in (self.main, *self.family.workers.values()):
            each.rises.close()

    def report(self) -> Report:
        """Its tree is the latest snapshot's."""
        peak, children = self.main.peak(self._origin), self.family.children()
        together = self.family.peak_bytes
        if together is not None or (sys.platform == "linux" and not children):
            peak = replace(peak, with_children_bytes=max(together or 0, peak.rss_bytes))
        run = replace(
            self.run,
            seconds=self._seconds,
            last_bytes=self._last_bytes,
            notes=(*self.run.notes, *self._notes()),
            highs=tuple(self._highs.values),
            highs_with_children=tuple(self._family_highs.values) if together else (),
            held=_timeline(self._held, 1),
            growth=_timeline(self._grown, 2),
        )
        snapshot = self._latest and self._latest.snapshot
        report = snapshot.report if snapshot else empty_report(self.main.rises.rss_bytes)
        assert report.process
        findings = [*_advice(self._latest), *self.family.findings(), *self._doubts()]
        findings += self._earlier_advice(findings, peak.rss_bytes)
        process = replace(report.process, children=children, peak=peak, run=run)
        return replace(report, process=process, findings=ranked_findings(findings))

    def _earlier_advice(self, known: list[Finding], peak_bytes: int) -> list[Finding]:
        """What the snapshot near the peak advised, about memory that has gone since."""
        best, said = self.main.best, {(finding.code, finding.path) for finding in known}
        return [
            replace(finding, message=f"Near the peak: {finding.message}")
            for finding in _findings(best)
            if (finding.code, finding.path) not in said
            and finding.code not in ("unmeasured", "estimate")
            and not _may_be_unnamed(finding, best)
            and (not finding.path or (finding.saving_bytes or 0) > _NOTABLE_SAVING * peak_bytes)
        ]

    def _doubts(self) -> list[Finding]:
        if (latest := self._latest) and latest.is_last:
            return []
        if latest and latest.time:
            seconds = show_seconds(latest.time - self._origin)
            message = (
                f"There is no snapshot of its end. The parts listed are those after {seconds}."
            )
        else:
            message = "There is no snapshot of it, so no parts are listed."
        return [Finding(code="unmeasured", path="", message=message)]

    def _notes(self) -> list[str]:
        main, notes = self.main, []
        if failure := main.failure or (guards.NO_ROOM if self._lacked_room else None):
            which = "Some snapshots were" if self.snapshot_count else "Snapshots were"
            notes.append(f"{which} not taken: {failure}.")
        if self.family.failure not in (None, failure):
            notes.append(f"A worker's snapshot was not taken: {self.family.failure}.")
        if main.rises.failure and not main.rises.by_line and main.rises.failures > 2:
            notes.append(f"Its lines cannot be read: {main.rises.failure.rstrip('.')}.")
        if self._every and self.run.ending != "running" and len(self._grown) < 2:
            notes.append("It had fewer than two snapshots, so there is no growth over time.")
        if sys.platform != "linux":
            notes.append(
                "Only on Linux does memdig take snapshots near the peak, look inside workers, and "
                "know a container's limit."
            )
        return notes


def _findings(job: Job | None) -> tuple[Finding, ...]:
    return job.snapshot.report.findings if job and job.snapshot else ()


def _may_be_unnamed(finding: Finding, job: Job | None) -> bool:
    """A snapshot that is asked for during a call comes just as that returns."""
    return finding.code == "unexplained" and job is not None and job.was_rising and not job.is_last


def _advice(job: Job | None) -> list[Finding]:
    return [
        replace(each, message=f"{each.message} {_UNNAMED}") if _may_be_unnamed(each, job) else each
        for each in _findings(job)
    ]


def _timeline(samples: list[Sample], fewest: int) -> Timeline | None:
    return timeline_of(samples) if len(samples) >= fewest else None
