"""Runs a function in a copy of this process that can change nothing outside itself.

`os.fork` will not do. Before it returns in the child it runs libraries' fork hooks, and the
destructors of other threads' data, which can roll back their transactions. In the parent, some
hooks wait for a busy thread pool. So the kernel is asked directly, for a child that sends no
SIGCHLD and that the program's own `os.wait` does not see.

Until the interpreter has been told about the fork, the child must run no bytecode, or it would
hand the GIL to a thread that it does not have. Its first steps are therefore a list of C
functions, called by C iterators. Each gives a false value if it succeeds.
"""

import _imp
import ctypes
import enum
import gc
import mmap
import operator
import os
import pickle
import re
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, repeat, takewhile, tee
from typing import Any

from .. import pause
from ..linux import limits, maps, processes
from ..memory import WORD
from ..ndarrays import address_of
from ..thread_traps import let_others_run
from . import guards, seal

if sys.platform != "win32":
    import posix  # gevent replaces the `waitpid` of `os`

_Step = Callable[[], object]

# Seconds of processor time for one step of the work, so that a busy machine changes no verdict.
TIME_LIMIT = 3.0

_SET_DEATH_SIGNAL, _SET_DUMPABLE, _SET_SECCOMP, _SET_NO_NEW_PRIVILEGES = 1, 4, 22, 38
_FILTER_MODE = 2
_ANY_KIND_OF_CHILD = 0x40000000  # __WALL
_UNSEALED_STATUS = 3
_PAUSE, _PAUSES_BETWEEN_CHECKS = 0.001, 5
_READ_SIZE = 64 * 1024
_MAPS, _PAGES = b"/proc/self/maps", b"/proc/self/pagemap"
_REMOVE_GUARDS = 103  # for madvise


class Ending(enum.Enum):
    FINISHED = enum.auto()
    UNSEALED = enum.auto()
    NO_ROOM = enum.auto()
    WAITED = enum.auto()
    CRASHED = enum.auto()
    TIMED_OUT = enum.auto()


class Channel:
    """The only memory that the copy shares with its parent. What it writes outlasts a crash."""

    def __init__(self, size: int) -> None:
        self.mapping = mmap.mmap(-1, 2 * WORD + size)
        self._words = memoryview(self.mapping)[: 2 * WORD].cast("q")

    @property
    def step(self) -> int:
        """The step of its work that the copy has come to."""
        return self._words[0]

    @step.setter
    def step(self, step: int) -> None:
        self._words[0] = step

    def send(self, result: object) -> None:
        data = pickle.dumps(result)
        self.mapping[2 * WORD : 2 * WORD + len(data)] = data
        self._words[1] = len(data)

    def received(self) -> Any:
        """None unless the work was done, since a destructor can also end the copy with status 0."""
        length = self._words[1]
        return pickle.loads(self.mapping[2 * WORD : 2 * WORD + length]) if length else None


def run(work: Callable[[], object], channel: Channel) -> Ending:
    """Send what `work` returns. It raises OSError if the process cannot be copied."""
    libc = ctypes.PyDLL(None, use_errno=True)  # keeps the GIL, so that Python's state is whole
    hook = sys.unraisablehook  # held, so that replacing it runs no destructor
    steps: list[Any] = [
        *_sealing(libc, channel.mapping),
        *_resuming(),
        partial(_finish, work, channel),
    ]
    life: list[_Step] = [_until_failure(steps), partial(libc._exit, _UNSEALED_STATUS)]
    clone = partial(libc.syscall, *_longs(seal.number("clone"), 0, 0, 0, 0, 0))
    # In the parent, the child's id ends this at the first step. The child never comes back.
    both: list[_Step] = [clone, partial(list, map(operator.call, life))]
    birth = filter(None, map(operator.call, both))

    signals = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    children: list[Any] = []
    try:
        _imp.acquire_lock()
        try:
            children.extend(map(next, [birth]))
        finally:
            _imp.release_lock()
            signal.pthread_sigmask(signal.SIG_SETMASK, signals)
        if children[0] < 0:
            raise OSError(code := ctypes.get_errno(), os.strerror(code))
        with pause.waiting_for_a_copy():
            return _watch(children, channel)
    finally:
        del hook
        if children and children[0] > 0:
            os.kill(children[0], signal.SIGKILL)
            posix.waitpid(children[0], _ANY_KIND_OF_CHILD)


def can_read_pages() -> bool:
    """A process that has changed its user may not."""
    return os.access(_PAGES, os.R_OK, effective_ids=True)


def own_mappings() -> bytes:
    """In the copy: the listing of its mappings."""
    text = bytearray()
    while piece := os.pread(seal.MAPS_FILE, _READ_SIZE, len(text)):
        text += piece
    return bytes(text)


def _sealing(libc: Any, shared: mmap.mmap) -> list[_Step]:
    def control(*arguments: int) -> _Step:
        return partial(libc.prctl, *_longs(*arguments, 0, 0, 0)[:5])

    def install(program: seal.Filter) -> _Step:
        return partial(libc.prctl, *_longs(_SET_SECCOMP, _FILTER_MODE), ctypes.byref(program))

    def open_as(descriptor: int, path: bytes) -> _Step:
        opened = map(libc.dup2, map(libc.open, [path], [os.O_RDONLY]), [descriptor])
        return partial(any, map(descriptor.__ne__, opened))

    score_file = map(libc.open, [guards.KILL_SCORE_FILE], [os.O_WRONLY])
    scored = map(libc.write, score_file, [guards.KILL_FIRST], _longs(len(guards.KILL_FIRST)))
    writable = mmap.PROT_READ | mmap.PROT_WRITE
    return [
        gc.disable,
        control(_SET_DEATH_SIGNAL, signal.SIGKILL),
        partial(any, map((0).__mul__, scored)),  # where it fails, the parent still watches the room
        open_as(seal.MAPS_FILE, _MAPS),
        # Since 2.42, glibc puts a thread's guard page inside a mapping that is listed as readable.
        partial(deque, _for_mappings(libc, maps.ANONYMOUS, libc.madvise, _REMOVE_GUARDS), 0),
        open_as(seal.MAPS_FILE, _MAPS),
        open_as(seal.SIZE_FILE, b"/proc/self/statm"),
        open_as(seal.PAGES_FILE, _PAGES if can_read_pages() else os.devnull.encode()),
        control(_SET_DUMPABLE, 0),
        control(_SET_NO_NEW_PRIVILEGES, 1),
        install(seal.make_filter(is_final=False)),
        partial(any, _for_mappings(libc, maps.WRITABLE_SHARED, libc.mprotect, mmap.PROT_READ)),
        partial(libc.mprotect, *_longs(address_of(shared), len(shared), writable)),
        install(seal.make_filter(is_final=True)),
    ]


def _for_mappings(libc: Any, pattern: re.Pattern[bytes], call: Any, setting: int) -> Iterator[int]:
    """The child lists them, since the parent's threads can add more."""
    buffer: Any = ctypes.create_string_buffer(_READ_SIZE)
    lengths = takewhile((0).__lt__, iter(partial(libc.read, seal.MAPS_FILE, buffer, _READ_SIZE), 0))
    listing = map(b"".join, [map(buffer.__getitem__, map(slice, lengths))])
    firsts, lasts = tee(chain.from_iterable(map(pattern.findall, listing)))
    starts, starts_again = tee(map(int, map(operator.itemgetter(0), firsts), repeat(16)))
    sizes = map(
        operator.sub, map(int, map(operator.itemgetter(1), lasts), repeat(16)), starts_again
    )
    return map(call, map(ctypes.c_long, starts), map(ctypes.c_long, sizes), repeat(setting))


def _resuming() -> list[_Step]:
    after_fork = ctypes.PYFUNCTYPE(None)(("PyOS_AfterFork_Child", ctypes.pythonapi))
    # Reporting a destructor's exception would wait for a stream that another thread had locked.
    return [partial(setattr, sys, "unraisablehook", id), after_fork]


def _finish(work: Callable[[], object], channel: Channel) -> None:
    status = 1
    try:
        writable = {int(start, 16) for start, _ in maps.WRITABLE_SHARED.findall(own_mappings())}
        if writable == {address_of(channel.mapping)}:
            channel.send(work())
            status = 0
        else:
            status = _UNSEALED_STATUS
    finally:
        os._exit(status)


def _until_failure(steps: list[_Step]) -> _Step:
    return partial(any, map(operator.call, steps))


def _longs(*numbers: int) -> list[ctypes.c_long]:
    return list(map(ctypes.c_long, numbers))


def _watch(children: list[int], channel: Channel) -> Ending:
    """Wait for the child, and take it off the list once it has gone."""
    endings = {
        0: Ending.FINISHED,
        _UNSEALED_STATUS: Ending.UNSEALED,
        -signal.SIGSYS: Ending.WAITED,
        -signal.SIGKILL: Ending.NO_ROOM,
    }
    groups, step, deadline = limits.cgroups(), 0, TIME_LIMIT
    while True:
        for _ in range(_PAUSES_BETWEEN_CHECKS):
            let_others_run(_PAUSE)
            gone, status = posix.waitpid(children[0], os.WNOHANG | _ANY_KIND_OF_CHILD)
            if gone:
                children.clear()
                return endings.get(os.waitstatus_to_exitcode(status), Ending.CRASHED)
        if guards.is_short_of_room(groups):
            return Ending.NO_ROOM
        used = processes.processor_seconds(children[0]) or 0
        if step != (step := channel.step):
            deadline = used + TIME_LIMIT
        elif used > deadline:
            return Ending.TIMED_OUT
