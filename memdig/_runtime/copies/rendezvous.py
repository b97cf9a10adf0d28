"""The outside end of a reporting copy: it asks for one, watches over it and takes its answer.

The copy connects to a Unix socket that only the process's own user can use, and that is removed
as soon as it has. Closing the connection kills the copy, so none outlives whoever asked for it.
"""

import _socket  # gevent replaces `socket`, and would run the program's code while memdig waits
import enum
import math
import os
import struct
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from ..linux import limits, processes
from ..thread_traps import let_others_run
from . import guards, reporting

T = TypeVar("T")

# What importing numpy and memdig takes, before any walk.
_SMALLEST_COPY = 40 * 1024 * 1024
_LARGEST_ANSWER, _PIECE = 1 << 30, 1 << 16
_POLL_SECONDS, _SLEEP_SECONDS = 0.005, 0.02
_ARRIVAL_SECONDS, _QUEUE_SECONDS = 30.0, 2.0
# For the copy of a process that has ended to arrive, and for a killed copy to go.
_LAST_CALL_SECONDS = 2.0
# A copy waits for nothing, so one that sleeps this long has inherited a lock that was held.
_STUCK_SECONDS = 0.25
_MOST_TRIES = 12
_CREDENTIALS = struct.Struct("iII")


# The process ids of the copies that are being waited for.
alive: set[int] = set()


class NoAnswer(Exception):
    """Its text is a clause that says why."""


class Delivery(enum.Enum):
    # It waits for a main thread that may have gone idle, so it is worth making again.
    QUEUED = enum.auto()


class _Stuck(Exception):
    pass


@dataclass(frozen=True, kw_only=True)
class Errand:
    """`ask` has the process call `reporting.start`. Its copy may take `room` bytes at most.

    With `wake`, the copy sleeps until that is set, and the time limit counts from then.
    """

    pid: int
    ask: Callable[[str], object]
    settings: str
    time_limit: float
    room: int | None
    cancel: threading.Event | None
    wake: threading.Event | None

    def answer(self) -> bytearray:
        failure = "one of its threads held a lock, or was importing numpy, at every try"
        for _ in range(_MOST_TRIES):
            if reason := guards.refusal(_SMALLEST_COPY, pid=self.pid):
                raise NoAnswer(reason)
            if self.room is not None and self.room < _SMALLEST_COPY:
                raise NoAnswer(guards.NO_ROOM)
            with suppress(_Stuck), closing(self._connection()) as channel:
                answer = self._answer_on(channel)
                if answer.startswith(reporting.REPORT):
                    return answer[1:]
                failure = answer[1:].decode(errors="replace") or "its copy crashed"
                if not answer.startswith(reporting.TOO_EARLY):
                    break
                let_others_run(_STUCK_SECONDS)
        raise NoAnswer(failure)

    def _connection(self) -> _socket.socket:
        # For a process with this interpreter, memdig is where it is here. The first entry is the
        # current folder or the script's, which may have any names in it.
        path = [*filter(os.path.isabs, sys.path[1:]), str(Path(__file__).absolute().parents[3])]
        interpreter = f"{sys.prefix} {sys.hexversion}"
        with (
            processes.PrivateFolder(self.pid) as folder,
            closing(_socket.socket(_socket.AF_UNIX)) as listener,
        ):
            listener.bind(folder.ours("socket"))
            folder.hand_over("socket")
            listener.listen()
            listener.settimeout(_POLL_SECONDS)
            job = [folder.theirs("socket"), interpreter, self.settings, *path]
            channel = _socket.socket(
                fileno=self._deliver(os.fsencode("\0".join(job)).hex(), listener)
            )
            channel.settimeout(_POLL_SECONDS)
            return channel

    def _deliver(self, request: str, listener: _socket.socket) -> int:
        """The descriptor of the copy's connection."""
        last_alive = next_try = time.monotonic()
        deadline = last_alive + _ARRIVAL_SECONDS
        while (now := time.monotonic()) < deadline:
            if now >= next_try:
                is_queued = self.ask(request) is Delivery.QUEUED
                last_alive = time.monotonic()
                deadline += last_alive - now
                next_try = last_alive + _QUEUE_SECONDS if is_queued else math.inf
            if accepted := self._soon(listener._accept):  # type: ignore[attr-defined]
                return int(accepted[0])
            if processes.is_running(self.pid):
                last_alive = now
            elif now > last_alive + _LAST_CALL_SECONDS:
                raise NoAnswer("it has ended")
        raise NoAnswer(
            f"it ran no Python code for {_ARRIVAL_SECONDS:.0f} s, so it is stopped or in one long "
            "call; try again later"
        )

    def _soon(self, wait: Callable[[], T]) -> T | None:
        """The result of a socket's call, or None if it has none yet."""
        if self.cancel and self.cancel.is_set():
            raise NoAnswer("it was no longer needed")
        with suppress(TimeoutError):
            return wait()
        return None

    def _answer_on(self, channel: _socket.socket) -> bytearray:
        credentials = channel.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, _CREDENTIALS.size)
        copy = _CREDENTIALS.unpack(credentials)[0]
        if copy == self.pid:  # it could make no copy, and says why
            return self._receive(channel, copy)
        alive.add(copy)
        try:
            return self._receive(channel, copy)
        finally:
            channel.shutdown(_socket.SHUT_RDWR)
            # Until it has gone it shares the program's pages, which would distort their count.
            deadline = time.monotonic() + _LAST_CALL_SECONDS
            while processes.is_running(copy) and time.monotonic() < deadline:
                let_others_run(_POLL_SECONDS)
            with suppress(ChildProcessError):  # it is our child only if we adopt orphans
                sys.modules["posix"].waitpid(copy, os.WNOHANG)
            alive.discard(copy)

    def _sleep(self, groups: list[limits.Cgroup]) -> None:
        while self.wake and not self._soon(partial(self.wake.wait, _SLEEP_SECONDS)):
            if guards.is_short_of_room(groups):
                raise NoAnswer(guards.NO_ROOM)

    def _receive(self, channel: _socket.socket, copy: int) -> bytearray:
        groups, deadline = limits.cgroups(self.pid), time.monotonic() + self.time_limit
        answer, mark, marked_at, next_measure = bytearray(), None, 0.0, 0.0
        while (now := time.monotonic()) < deadline:
            if (piece := self._soon(partial(channel.recv, _PIECE))) is not None:
                if not piece:
                    return answer
                if piece == reporting.READY and not answer:
                    self._sleep(groups)
                    channel.sendall(reporting.READY, _socket.MSG_NOSIGNAL)
                    mark, deadline = None, time.monotonic() + self.time_limit
                    continue
                answer += piece
                if len(answer) > _LARGEST_ANSWER:
                    raise NoAnswer("its report is over 1 GiB")
                continue
            if guards.is_short_of_room(groups):
                raise NoAnswer(guards.NO_ROOM)
            if self.room is not None and (now := time.monotonic()) >= next_measure:
                if (usage := processes.usage(copy)) and usage.private > self.room:
                    raise NoAnswer(guards.NO_ROOM)
                next_measure = now + 4 * (time.monotonic() - now)  # that visits every page
            if (latest := processes.sleep_mark(copy)) is None or latest != mark:
                mark, marked_at = latest, now
            elif now - marked_at > _STUCK_SECONDS:
                raise _Stuck
        raise NoAnswer(f"the snapshot took more than {self.time_limit:g} s")
