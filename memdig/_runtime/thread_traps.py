"""Makes the other threads call a function before their next bytecode, as a debugger's pause does.

A thread that is inside a C call finishes that call first. Tracers and profilers see no difference.
"""

import ctypes
import gc
import sys
from collections import deque
from collections.abc import Callable, Iterator
from ctypes import PYFUNCTYPE, c_int, c_void_p
from itertools import accumulate, chain, compress, repeat, takewhile
from operator import attrgetter, call, ne
from types import CodeType, FrameType
from typing import Any

from .cpython.frames import callers
from .cpython.interpreter import at_once
from .own_code import PACKAGE_FOLDER


def _api(name: str, result: Any, *arguments: Any) -> Any:
    return PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


# gevent makes threading.get_ident() tell greenlets apart.
thread_ident: Callable[[], int] = _api("PyThread_get_thread_ident", ctypes.c_ulong)
_own_state = _api("PyThreadState_Get", c_void_p)
_interpreter = _api("PyInterpreterState_Get", c_void_p)
_first_state = _api("PyInterpreterState_ThreadHead", c_void_p, c_void_p)
# It ignores the second argument, which `accumulate` passes.
_next_state = _api("PyThreadState_Next", c_void_p, c_void_p, c_void_p)
_new_lock = _api("PyThread_allocate_lock", c_void_p)
_free_lock = _api("PyThread_free_lock", None, c_void_p)
_release = _api("PyThread_release_lock", None, c_void_p)
_acquire = ctypes.CFUNCTYPE(c_int, c_void_p, ctypes.c_longlong, c_int)(
    ("PyThread_acquire_lock_timed", ctypes.pythonapi)
)


def let_others_run(seconds: float) -> None:
    """time.sleep, but gevent cannot turn this one into a switch of greenlets."""
    lock = _new_lock()
    for microseconds in 0, round(seconds * 1e6):
        _acquire(lock, microseconds, 0)
    _release(lock)
    _free_lock(lock)


def are_there_other_threads() -> bool:
    """Also counts one that has been started and has not run yet."""
    return len(at_once(_thread_states())) > 1


def _thread_states() -> Iterator[int]:
    """Lazy and all in C, so that no thread can end between two of its steps."""
    first = map(_first_state, [_interpreter()])
    return takewhile(bool, accumulate(chain(first, repeat(None)), _next_state))


def other_stacks() -> list[list[FrameType]]:
    """Each other thread's frames, the innermost first."""
    tops = sys._current_frames()
    del tops[thread_ident()]
    return [callers(top) for top in tops.values()]


if sys.version_info >= (3, 12):
    _monitoring, _events = sys.monitoring, sys.monitoring.events
    _ENTRIES = _events.PY_START, _events.PY_RESUME, _events.PY_THROW
    _TOOL_IDS = 4, 3, 2, 1, 0, 5  # first those that Python sets aside for no kind of tool

    class Traps:
        """`on_hit` is called in every thread, also in the one that set them, until `clear`."""

        def __init__(self, on_hit: Callable[[], None], is_setter: Callable[[], bool]) -> None:
            self._on_hit, self._is_setter = on_hit, is_setter
            self._tool: int | None = None
            self._running: list[CodeType] = []

        def set(self) -> None:
            free = [tool for tool in _TOOL_IDS if _monitoring.get_tool(tool) is None]
            if not free:
                raise RuntimeError("other tools have taken all of sys.monitoring's places")
            _monitoring.use_tool_id(tool := free[0], "memdig")
            self._tool = tool
            for event in *_ENTRIES, _events.INSTRUCTION:
                is_entry = event in (_events.PY_START, _events.PY_RESUME)
                _monitoring.register_callback(tool, event, self._enter if is_entry else self._hit)
            _monitoring.set_events(tool, sum(_ENTRIES))
            self._running = [frame.f_code for stack in other_stacks() for frame in stack]
            for code in self._running:
                _monitoring.set_local_events(tool, code, _events.INSTRUCTION)

        def clear(self) -> None:
            if (tool := self._tool) is None:
                return
            for code in self._running:
                _monitoring.set_local_events(tool, code, 0)
            _monitoring.set_events(tool, 0)
            for event in *_ENTRIES, _events.INSTRUCTION:
                _monitoring.register_callback(tool, event, None)
            _monitoring.free_tool_id(tool)
            self._tool, self._running = None, []

        def _enter(self, code: CodeType, offset: int) -> object:
            if self._is_setter() and code.co_filename.startswith(PACKAGE_FOLDER):
                return _monitoring.DISABLE  # or each of memdig's own calls would pay for this one
            return self._on_hit()

        def _hit(self, *_: object) -> None:
            self._on_hit()

else:

    class _ThreadState(ctypes.Structure):
        """The start of 3.11's PyThreadState, which is in its public headers."""

        _fields_ = [
            ("links", c_void_p * 3),
            ("counters", c_int * 7),
            ("cframe", c_void_p),
            ("c_profilefunc", c_void_p),
            ("c_tracefunc", c_void_p),
            ("c_profileobj", c_void_p),
            ("c_traceobj", c_void_p),
        ]

    _set_trace = _api("_PyEval_SetTrace", c_int, c_void_p, c_void_p, c_void_p)
    _incref, _decref = _api("Py_IncRef", None, c_void_p), _api("Py_DecRef", None, c_void_p)
    _TraceFunction = PYFUNCTYPE(c_int, c_void_p, c_void_p, c_int, c_void_p)
    _OPCODE_EVENT = 7
    # A C trace function is `int f(object, frame, event, argument)`. This one has that signature,
    # and runs `object[frame:event] = argument`. A ctypes callback would swallow a Ctrl-C, and the
    # function behind sys.settrace writes stale values back to a frame's variables.
    _TRAP_FUNCTION = ctypes.cast(ctypes.pythonapi.PySequence_SetSlice, c_void_p).value

    class _Tracer:
        """Takes the place of a thread's own tracer until the thread's next event.

        Each thread puts its own back, since another could not know that it still exists.
        """

        def __init__(self) -> None:
            self.replaced: dict[int, tuple[int | None, int | None]] = {}
            self.on_hit: Callable[[], None] = lambda: None

        def __setitem__(self, at: slice, argument: object) -> None:
            self._trace(at.start, c_int(at.stop).value, id(argument))

        def __delitem__(self, at: slice) -> None:
            self._trace(at.start, c_int(at.stop).value, None)

        def _trace(self, frame: int, event: int, argument: int | None) -> None:
            state = _own_state()
            function, owner = self.replaced[state]
            # A line's event and its first opcode's go to the same function.
            if _ThreadState.from_address(state).c_tracefunc == _TRAP_FUNCTION:
                _set_trace(state, function, owner)
                _decref(owner)
            if function and event != _OPCODE_EVENT:
                _TraceFunction(function)(owner, frame, event, argument)
            self.on_hit()

    _tracer = _Tracer()

    class Traps:
        """`on_hit` is called once in each other thread, which can be after `clear`."""

        def __init__(self, on_hit: Callable[[], None], is_setter: Callable[[], bool]) -> None:
            _tracer.on_hit = on_hit
            self._stepped: list[FrameType] = []

        def set(self) -> None:
            _replace_tracers()
            for stack in other_stacks():
                for frame in stack:
                    if not frame.f_trace_opcodes:
                        self._stepped.append(frame)
                        frame.f_trace_opcodes = True

        def clear(self) -> None:
            while self._stepped:
                self._stepped.pop().f_trace_opcodes = False

    def _replace_tracers() -> None:
        """In one call into C with the collector off, so that no thread runs, or ends, meanwhile."""
        was_collecting: list[bool] = []
        others: list[int] = []
        untrapped: list[int] = []

        def read(states: list[int], *fields: str) -> Iterator[Any]:
            return map(attrgetter(*fields), map(_ThreadState.from_address, states))

        is_untrapped = map(ne, read(others, "c_tracefunc"), repeat(_TRAP_FUNCTION))
        tracers = read(untrapped, "c_tracefunc", "c_traceobj")
        steps = chain(
            map(was_collecting.append, map(call, [gc.isenabled])),
            map(call, [gc.disable]),
            map(others.append, filter(_own_state().__ne__, _thread_states())),
            map(untrapped.append, compress(others, is_untrapped)),
            map(_tracer.replaced.__setitem__, untrapped, tracers),
            map(_incref, read(untrapped, "c_traceobj")),
            map(_set_trace, untrapped, repeat(_TRAP_FUNCTION), repeat(id(_tracer))),
        )
        restore = map(call, compress([gc.enable], was_collecting))
        try:
            deque(chain(steps, restore), 0)
        finally:
            deque(restore, 0)
