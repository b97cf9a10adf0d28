"""`memdig run` from start to end: it starts a program, records it, and stops it at a limit."""

import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from .._runtime.cpython.interpreter import FREE_THREADED
from .._runtime.linux import processes
from .._runtime.stacks import Started
from . import agent
from .channel import Channel, Event
from .follower import Follower, Job
from .program import Program, python_command
from .recording import Recording

STOPPED_STATUS = 137

_NEAR_THE_LIMIT, _LIMIT_SECONDS = 0.9, 0.01
# How long a SIGTERM is kept back, so that the program can start a last snapshot.
_LAST_CHANCE_SECONDS = 0.5
# This thread must poll on time while others read snapshots and write reports.
_SWITCH_SECONDS = 0.0002


class Supervisor:
    """The program starts at once. `words` are what would follow `python`."""

    def __init__(
        self,
        words: Sequence[str],
        name: str,
        *,
        every: float | None,
        analyze: bool,
        limit: int | None,
    ) -> None:
        self._channel = Channel(analyze=analyze, is_periodic=every is not None)
        try:
            command = python_command(words)
            self.program = Program(command, self._channel.environment(), self._channel.folder)
        except BaseException:
            self._channel.close()
            raise
        is_module = words[0] == "-m"
        started = (
            Started(name.partition(".")[0]) if is_module else Started(None, os.path.abspath(name))
        )
        self._record = partial(
            Recording, every=every, analyze=analyze, limit=limit, started=started
        )
        self._name, self._limit = name, limit
        self.recording = self._recording_of(self.program.pid)
        self._waiting: list[tuple[Follower, Job]] = []
        self._exception: str | None = None
        self._was_stopped, self._next_limit_check = False, 0.0

    def _recording_of(self, pid: int) -> Recording:
        recording = self._record(pid, self._name, self._channel)
        recording.is_open = False
        return recording

    @property
    def status(self) -> int:
        """The one for memdig to end with, or minus the signal to die by."""
        assert self.program.status is not None
        return STOPPED_STATUS if self._was_stopped else self.program.status

    def follow(self, on_step: Callable[[], object], on_nearing: Callable[[], object]) -> None:
        """Until the program has ended and its snapshots are in. `on_nearing` is called once."""
        interval, has_neared = sys.getswitchinterval(), False
        sys.setswitchinterval(_SWITCH_SECONDS)
        try:
            while not self.program.has_ended():
                self._step()
                self._pass_signals_on()
                if not has_neared and (has_neared := self._is_near_the_container_limit()):
                    on_nearing()
                on_step()
            self._note_ending()
            # A signal now is for us: the user has waited long enough.
            while self.recording.is_working and not self.program.was_signalled():
                self._step()
                on_step()
        finally:
            sys.setswitchinterval(interval)
            self.recording.close()

    def wait(self) -> None:
        """Let the program go its way unrecorded, and see it to its end."""
        self._channel.close()
        while not self.program.has_ended():
            time.sleep(0.01)
            for number in self.program.signals_to_pass_on():
                self.program.send(number)

    def _step(self) -> None:
        self.recording.step()
        for event in self._channel.events():
            if event.kind == agent.STARTED:
                self._on_start(event.pid)
            else:
                self._on_ending(event)
        for follower, job in [each for each in self._waiting if each[1].is_done]:
            self._waiting.remove((follower, job))
            self._channel.release(follower.pid)
        if self._limit and self.program.status is None and self._is_over(self._limit):
            self._stop()

    def _on_start(self, pid: int) -> None:
        if self._channel.main_pid is None:
            self._channel.main_pid = pid
            if pid != self.program.pid:  # on Windows, a virtual environment has only a launcher
                self.recording.close()
                self.recording = self._recording_of(pid)
            self.recording.is_open = True
        elif pid != self._channel.main_pid:
            self.recording.add_worker(pid)

    def _on_ending(self, event: Event) -> None:
        recording, release = self.recording, partial(self._channel.release, event.pid)
        job = None
        if event.pid == recording.main.pid:
            follower, self._exception = recording.main, event.exception
            recording.note_end()
            # Its last lines of output, and its files, wait until it goes.
            must_wait = event.must_wait or FREE_THREADED
            job = recording.take_last((lambda: None) if must_wait else release)
        elif event.pid in recording.family.workers:
            follower = recording.family.workers[event.pid]
            job = recording.end_worker(follower, release)
        if job:
            self._waiting.append((follower, job))
        else:
            release()

    def _pass_signals_on(self) -> None:
        for number in self.program.signals_to_pass_on():
            main = self.recording.main
            if number == signal.SIGTERM and self.recording.is_open and not main.is_ending:
                job, deadline = self.recording.take_last(), time.monotonic() + _LAST_CHANCE_SECONDS
                job.is_last = False  # unless the signal ends it
                while job.time is None and not job.is_done and time.monotonic() < deadline:
                    self._step()
            elif main.is_ending:
                self._channel.release(main.pid)
            self.program.send(number)

    def _is_near_the_container_limit(self) -> bool:
        if (now := time.monotonic()) < self._next_limit_check:
            return False
        self._next_limit_check = now + _LIMIT_SECONDS
        with suppress(OSError, ValueError):
            groups = self.recording.groups
            return any(each.used_bytes() > _NEAR_THE_LIMIT * each.limit_bytes for each in groups)
        return False

    def _is_over(self, limit: int) -> bool:
        main, family = self.recording.main, self.recording.family
        if self._was_stopped or not main.is_alive:
            return False
        if main.rises.peak_bytes > limit:
            return True
        if family.estimate <= limit or main.is_ending:
            return False
        family.read()
        return family.estimate > limit

    def _stop(self) -> None:
        """Kill the whole family, as a container's limit does, once its lines have been read."""
        recording, self._was_stopped = self.recording, True
        if processes.is_listed():
            for pid in (pids := [self.program.pid, *processes.descendants(self.program.pid)]):
                with suppress(OSError):
                    os.kill(pid, signal.SIGSTOP)
            for each in (recording.main, *recording.family.workers.values()):
                each.rises.read_now()
        else:
            pids = [recording.main.pid, *(child.pid for child in recording.family.living)]
        recording.note_end()
        for pid in pids:
            with suppress(OSError):
                os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))

    def _note_ending(self) -> None:
        recording, status = self.recording, self.status
        highest = self.program.highest_bytes or 0
        # The system's figure is the highest of the program and of the children that it waited for.
        theirs = max((child.rss_bytes or 0 for child in recording.family.children()), default=0)
        is_own = not recording.main.is_ending and highest > 2 * theirs
        recording.note_end(highest if is_own else 0)
        recording.main.end()
        self._channel.close()  # workers that outlive it go on alone
        for worker in recording.family.workers.values():
            worker.end()
        name = None
        if status < 0:
            name = f"signal {-status}"
            with suppress(ValueError):
                name = signal.Signals(-status).name
        notes = ["memdig's agent did not start in it, as under python -I, -E or -S."]
        recording.run = replace(
            recording.run,
            ending="stopped" if self._was_stopped else "killed" if name else "exited",
            status=None if name else status,
            signal=name,
            exception=self._exception if status else None,
            notes=() if recording.is_open or name or self._was_stopped else tuple(notes),
        )
