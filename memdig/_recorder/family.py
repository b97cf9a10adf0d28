"""The descendants of a recorded process: their sampled total, and a look inside Python workers."""

import signal
import time
from collections.abc import Iterator
from dataclasses import replace

from .._api import remote
from .._api.workers import copy_on_write, worker_copies
from .._live.process.family import read_family
from .._model.process import ChildProcess
from .._model.records import Finding
from .._runtime.linux import processes, threads
from .follower import Follower, Job

# Reading the family visits every page, so the pause until the next is many times as long.
_SHORTEST_PAUSE_SECONDS, _PAUSE_PER_READING = 0.05, 15
_COPYING_SECONDS = 0.25
_NOTABLE_BYTES = 4 << 20
_MOST_CHILDREN, _MOST_SNAPSHOTS = 256, 32


class Family:
    """`total_bytes` is the last sample of the whole family, or None while there are no children."""

    def __init__(self, main: Follower, origin: float) -> None:
        self._main, self._origin = main, origin
        self.workers: dict[int, Follower] = {}
        self.total_bytes: int | None = None
        self.peak_bytes: int | None = None
        self.living: tuple[ChildProcess, ...] = ()
        self.failure: str | None = None
        self._children: dict[int, ChildProcess] = {}
        self._snapshots: dict[int, remote.RemoteSnapshot] = {}
        self._copied: dict[str, Finding] = {}
        self._parent: Job | None = None
        self._resident_then = 0
        self._next_reading = self._next_copying = 0.0

    def add(self, worker: Follower) -> None:
        if earlier := self.workers.get(worker.pid):  # it has started another Python in its place
            earlier.end()
        self.workers[worker.pid] = worker

    def poll(self) -> None:
        for worker in list(self.workers.values()):
            was_alive = worker.is_alive
            worker.poll()
            if was_alive and not worker.is_alive and not worker.is_ending:
                self._update(worker.pid, was_killed=self._main.is_alive)
            if not worker.is_alive and not worker.jobs:
                self._retire(worker)
        now = time.monotonic()
        if self._main.is_alive and now >= self._next_reading:
            self.read()
        if self.workers and now >= self._next_copying:
            self.look_for_copying()

    @property
    def estimate(self) -> int:
        """The last sample, plus what the Python processes have gained since."""
        if self.total_bytes is None:
            return self._main.rises.rss_bytes
        return max(self.total_bytes + self._resident() - self._resident_then, 0)

    def _resident(self) -> int:
        """Since their starts, as a forked worker starts with its parent's pages."""
        everyone = (self._main, *self.workers.values())
        return sum(
            each.rises.rss_bytes - each.rises.start_bytes for each in everyone if each.is_alive
        )

    def read(self) -> None:
        started, copies = time.monotonic(), remote.copies()
        children: tuple[ChildProcess, ...] = ()
        total = None
        if not processes.is_listed() or processes.descendants(self._main.pid):
            children, total = read_family(self._main.pid, copies)
        if total is not None and children:
            # A copy has a share in the pages of its process, which is the family's all the same.
            usages = filter(None, map(processes.usage, copies))
            total += sum(usage.proportional - usage.private for usage in usages)
            self.total_bytes = max(total, self._main.rises.rss_bytes)
            self.peak_bytes = max(self.total_bytes, self.peak_bytes or 0)
        else:
            self.total_bytes = None
        self._resident_then = self._resident()
        self.living = children
        for child in children:
            self._note(child)
        now = time.monotonic()
        self._next_reading = now + max(
            _SHORTEST_PAUSE_SECONDS, _PAUSE_PER_READING * (now - started)
        )

    def _note(self, child: ChildProcess) -> None:
        if (worker := self.workers.get(child.pid)) and not worker.is_ending:  # noqa: SIM102
            if not threads.catches(child.pid, signal.SIGURG):  # it now runs another program
                worker.end()
                del self.workers[child.pid]
        if earlier := self._children.get(child.pid):
            child = replace(
                child,
                rss_bytes=max(child.rss_bytes or 0, earlier.rss_bytes or 0) or None,
                private_bytes=max(child.private_bytes or 0, earlier.private_bytes or 0) or None,
            )
        self._children[child.pid] = child
        if len(self._children) > 2 * _MOST_CHILDREN:  # a run of days may start millions
            self._children = {each.pid: each for each in self._largest()}

    def _largest(self) -> list[ChildProcess]:
        children = self._children.values()
        ranked = sorted(
            children, key=lambda c: (c.pid not in self.workers, -(c.private_bytes or 0))
        )
        return sorted(ranked[: max(_MOST_CHILDREN, len(self.workers))], key=lambda c: c.pid)

    def note_ending(self, worker: Follower) -> None:
        """A last look at a worker, unless there has just been one or it has taken nothing."""
        has_grown = worker.rises.peak_bytes - worker.rises.start_bytes > _NOTABLE_BYTES
        if has_grown and not (
            worker.pid in self._children and worker.schedule.gain < _NOTABLE_BYTES
        ):
            self.read()
        if time.monotonic() > self._next_copying - _COPYING_SECONDS / 2:
            self.look_for_copying()

    def look_for_copying(self) -> None:
        """Workers take their copies with them when they end, so the most that was seen is kept."""
        started, parent = time.monotonic(), self._main.best
        # A worker's own copy shares its pages, which then do not seem to be its own.
        pids = [pid for pid, each in self.workers.items() if each.is_alive and not each.jobs]
        findings = copy_on_write(parent.snapshot, pids) if parent and parent.snapshot else []
        if findings and parent is not self._parent:  # it may know the same objects by other paths
            self._parent, self._copied = parent, {}
        for finding in findings:
            known = self._copied.get(finding.path, finding)
            self._copied[finding.path] = max(finding, known, key=lambda f: f.saving_bytes or 0)
        now = time.monotonic()
        self._next_copying = now + max(_COPYING_SECONDS, _PAUSE_PER_READING * (now - started))

    def _update(self, pid: int, **fields: object) -> None:
        if pid in self._children:
            self._children[pid] = replace(self._children[pid], **fields)  # type: ignore[arg-type]

    def _retire(self, worker: Follower) -> None:
        self._keep(worker)
        del self.workers[worker.pid]

    def _keep(self, worker: Follower) -> None:
        peak = worker.peak(self._origin)
        self.failure = self.failure if worker.best else worker.failure or self.failure
        if child := self._children.get(worker.pid):
            self._update(worker.pid, peak=peak, rss_bytes=max(peak.rss_bytes, child.rss_bytes or 0))
        if (best := worker.best) and best.snapshot and len(self._snapshots) < _MOST_SNAPSHOTS:
            self._snapshots[worker.pid] = best.snapshot

    def children(self) -> tuple[ChildProcess, ...]:
        """Also those that have ended, each at its highest."""
        for worker in self.workers.values():
            self._keep(worker)
        return tuple(self._largest())

    def findings(self) -> Iterator[Finding]:
        yield from self._copied.values()
        yield from worker_copies(list(self._snapshots.values()))
