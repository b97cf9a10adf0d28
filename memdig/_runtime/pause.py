"""Makes the program's other threads wait while memdig holds their objects.

Keeping the GIL would not do, since numpy and the libraries that adapters call let go of it. So each
thread is stopped before its next bytecode. It may then hold a lock, and the code in a pause must
not need one. If it does all the same, as a user's adapter may, the threads are let go.
"""

import _imp
import _thread
import gc
import math
import os
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from .own_code import PACKAGE_FOLDER, caller_outside
from .thread_traps import (
    Traps,
    are_there_other_threads,
    let_others_run,
    other_stacks,
    thread_ident,
)

_POLL_SECONDS = 0.1
# A thread is taken to be stuck if it got less than this share of a CPU for so many polls.
_IDLE_SHARE, _PATIENT_POLLS, _IMPATIENT_POLLS = 0.01, 20, 2
# A function under a leak check may spin until another thread has taken its snapshot.
_LONGEST_TURN_SECONDS = 30
_RETRY_SECONDS, _MOST_RETRIES = 0.001, 1000
# Snapshots in a tight loop would otherwise never let the waiting threads have the GIL.
_LEAST_GAP_SECONDS = 0.02

_MAY_SEE = "They may see that memdig holds their objects: a file closes late, or a resize fails."
_FREE_THREADED = (
    "Without the GIL, memdig cannot promise that other threads wait: one that is inside a C call "
    f"runs on beside the walk. {_MAY_SEE}"
)
_LET_GO = (
    "memdig let the other threads go on, because its walk seemed to wait for one of them, as when "
    f"an adapter takes a lock. {_MAY_SEE}"
)


class _Hold:
    """A lock that its maker holds, and that others wait for only while that thread is at work."""

    def __init__(self, polls: int, most_seconds: float = math.inf) -> None:
        # gevent replaces the other kinds of lock with ones that switch greenlets.
        self._lock, self._queue = _thread.RLock(), _thread.RLock()
        self._lock.acquire()
        self.is_mine = self._lock._is_owned  # type: ignore[attr-defined]
        self._has_waiters = False
        self.awaits_a_copy = False
        self._polls, self._pid, self._is_stuck = polls, os.getpid(), False
        self._most_seconds, self._clock = most_seconds, None
        if sys.platform == "linux":
            self._clock = time.pthread_getcpuclockid(thread_ident())

    def release(self) -> None:
        global _next_start
        if self._has_waiters:
            _next_start = time.monotonic() + _LEAST_GAP_SECONDS
        self._lock.release()

    def wait(self) -> bool:
        """Whether it was released: not if its maker is stuck, or was left behind by a fork."""
        self._has_waiters = True
        if os.getpid() != self._pid:
            return False
        with self._queue:  # one thread polls for all
            deadline = time.monotonic() + self._most_seconds
            while not self._is_stuck:
                used = self._cpu_seconds()
                for _ in range(self._polls):
                    if self._lock.acquire(timeout=_POLL_SECONDS):
                        self._lock.release()
                        return True
                is_idle = self._cpu_seconds() - used < _IDLE_SHARE * self._polls * _POLL_SECONDS
                self._is_stuck = (is_idle and not self.awaits_a_copy) or time.monotonic() > deadline
        return False

    def _cpu_seconds(self) -> float:
        if sys.platform == "linux" and self._clock is not None:
            try:
                return time.clock_gettime(self._clock)
            except OSError:  # the thread has ended
                return 0
        return time.process_time() - time.thread_time()


class _Pause(_Hold):
    def __init__(self, polls: int) -> None:
        super().__init__(polls)
        self.has_others = self.was_collecting = False
        self.traps = Traps(_wait_while_paused, self.is_mine)
        self._ending = [True]

    def end(self) -> bool:
        """True for the one caller that ends it."""
        try:
            self._ending.pop()
        except IndexError:
            return False
        try:
            self.traps.clear()
        finally:
            if self.was_collecting:
                gc.enable()
            if _current.get(0) is self:
                del _current[0]
        return True


# At most one entry each: `setdefault` takes the place in one step, and no lock can be left held.
_current: dict[int, _Pause] = {}
_turn: dict[int, _Hold] = {}
_next_start = 0.0


@contextmanager
def paused() -> Iterator[None]:
    """No other thread runs Python code in the block, and the collector is off. It can be nested."""
    with own_turn(), _pausing(_PATIENT_POLLS) as doubts:
        yield
    for doubt in doubts:
        _, level = caller_outside(3)  # past contextlib
        warnings.warn(doubt, RuntimeWarning, stacklevel=level)


@contextmanager
def importing() -> Iterator[None]:
    """For memdig's late imports: a child forked during one would wait for it for ever."""
    with own_turn(), _pausing(_IMPATIENT_POLLS):
        yield


@contextmanager
def own_turn() -> Iterator[None]:
    """Other threads' measurements wait for the block, so that it does not measure their work."""
    if not any(hold.is_mine() for hold in list(_current.values())):
        let_others_run(max(_next_start - time.monotonic(), 0))
    mine = _Hold(_PATIENT_POLLS, _LONGEST_TURN_SECONDS)
    try:
        while not (holder := _turn.setdefault(0, mine)).is_mine() and holder.wait():
            pass
        yield
    finally:
        if _turn.get(0) is mine:
            del _turn[0]
        mine.release()


@contextmanager
def waiting_for_a_copy() -> Iterator[None]:
    """To wait for another process is not to be stuck."""
    holds = [hold for hold in (*_current.values(), *_turn.values()) if hold.is_mine()]
    for hold in holds:
        hold.awaits_a_copy = True
    try:
        yield
    finally:
        for hold in holds:
            hold.awaits_a_copy = False


@contextmanager
def _pausing(polls: int) -> Iterator[list[str]]:
    """Gives a list that, after the block, has what could not be promised."""
    doubts: list[str] = []
    if (outer := _current.get(0)) is not None and outer.is_mine():
        yield doubts
        return
    for retries_left in reversed(range(_MOST_RETRIES)):
        pause = _Pause(polls)
        try:
            while _current.setdefault(0, pause) is not pause:
                _wait_while_paused()
            doubts[:] = _stop_others(pause)
            if not (retries_left and pause.has_others and _is_an_import_in_the_way()):
                pause.was_collecting = gc.isenabled()
                gc.disable()  # the walk's own allocations would set it off, and change the answer
                yield doubts
                return
        finally:
            try:
                if not pause.end():
                    doubts.append(_LET_GO)
            finally:
                pause.release()
        let_others_run(_RETRY_SECONDS)


def _stop_others(pause: _Pause) -> list[str]:
    if not are_there_other_threads():
        return []
    pause.has_others = True
    try:
        pause.traps.set()
    except RuntimeError as error:  # also what an audit hook raises to forbid tracing
        return [f"memdig cannot make the other threads wait: {error}. {_MAY_SEE}"]
    return [] if getattr(sys, "_is_gil_enabled", lambda: True)() else [_FREE_THREADED]


def _is_an_import_in_the_way() -> bool:
    """Whether a stopped thread has, or is about to get, a lock that memdig's own imports need."""
    return _imp.lock_held() or any(
        "acquire_lock" in stack[0].f_code.co_names or any(map(_imports_memdig, stack))
        for stack in other_stacks()
    )


def _imports_memdig(frame: FrameType) -> bool:
    code = frame.f_code
    is_own_body = code.co_name == "<module>" and code.co_filename.startswith(PACKAGE_FOLDER)
    return is_own_body and dict.get(frame.f_globals, "__name__") != "__main__"


def _wait_while_paused() -> None:
    """Nothing is called after the last look at `_current`, so no pause can begin in between."""
    interrupt = None
    while _current:
        try:
            if (pause := _current.get(0)) is None:
                continue
            if pause.is_mine():
                break
            if not pause.wait():
                pause.end()
        except BaseException as error:  # from a signal's handler; the thread gets it afterwards
            interrupt = error
    if interrupt is not None:
        try:
            raise interrupt
        finally:
            del interrupt


def _forget_other_threads() -> None:
    """In a forked child. The fork may have been under way before its thread could be stopped."""
    if (pause := _current.get(0)) is not None and not pause.is_mine():
        if not pause.end() and pause.was_collecting:  # its maker was in the midst of ending it
            gc.enable()
        _current.clear()
    if (holder := _turn.get(0)) is not None and not holder.is_mine():
        _turn.clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_other_threads)
