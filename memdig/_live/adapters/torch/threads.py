"""Keeps clear of a tensor that another thread is dropping.

torch frees a gradient or a saved tensor first, lets other threads run, and only then forgets it. To
ask for it meanwhile is a crash, so it is asked for only while no thread is at such a place.
"""

import dis
import sys
import threading
from collections.abc import Callable, Iterator
from functools import partial
from itertools import compress
from operator import attrgetter, call, eq
from types import CodeType, FrameType
from typing import Any

from ...._runtime.thread_traps import let_others_run

_ASSIGNMENTS = (dis.opmap["STORE_ATTR"], dis.opmap["DELETE_ATTR"])
_MOST_WAITS, _WAIT_SECONDS = 2000, 0.001


def read_gradients(reads: Iterator[Any]) -> list[Any]:
    """Run an iterator written in C, once no thread is assigning to a `.grad`."""
    for _ in range(_MOST_WAITS):
        if (found := _unless(_assigns_a_gradient, reads)) is not None:
            return found
        let_others_run(_WAIT_SECONDS)
    return list(reads)


def read_saved(reads: Iterator[Any]) -> list[Any]:
    """The same, but a backward pass takes too long to wait for."""
    if (found := _unless(_runs_backward, reads)) is None:
        raise RuntimeError("another thread is in backward(), which frees it")
    return found


def _assigns_a_gradient(code: CodeType, place: int) -> bool:
    return code.co_code[place] in _ASSIGNMENTS and bool({"grad", "_grad"} & set(code.co_names))


def _runs_backward(code: CodeType, place: int) -> bool:
    return "run_backward" in code.co_names


def _unless(is_unsafe: Callable[[CodeType, int], bool], reads: Iterator[Any]) -> list[Any] | None:
    frames: dict[int, FrameType] = {}
    try:
        while len(frames := sys._current_frames()) > 1:
            others = [frame for thread, frame in frames.items() if thread != threading.get_ident()]
            places = [frame.f_lasti for frame in others]
            if any(map(is_unsafe, map(attrgetter("f_code"), others), places)):
                return None
            # No bytecode runs between seeing that none has moved and reading, so none can move.
            looks: Any = sys._current_frames, partial(list, map(attrgetter("f_lasti"), others))
            is_still = map(eq, map(list, [map(call, looks)]), [[frames, places]])
            for found in map(list, compress([reads], is_still)):
                return found
        return list(reads)
    finally:
        frames.clear()  # it has this very frame, and the cycle would keep every caller's variables
