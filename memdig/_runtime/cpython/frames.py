"""A frame's variables, read without `f_locals`, which before 3.13 makes the frame keep a dict."""

import ctypes
import gc
import inspect
import sys
from itertools import accumulate, chain, repeat, takewhile
from operator import attrgetter, methodcaller
from types import CodeType, FrameType
from typing import Any

from ..memory import OBJECT_HEADER, WORD, try_words, word_at
from ..probes import attempt
from .interpreter import HAS_LOCALS_PROXY, at_once

_CALL_RECORD = OBJECT_HEADER + WORD
_MOST_HEADER_WORDS = 12
_POINTER_TAGS = 3


def callers(frame: FrameType | None) -> list[FrameType]:
    """A frame of any thread, then the one that called it, and so on."""
    chained: Any = accumulate(repeat("f_back"), getattr, initial=frame)
    return at_once(takewhile(bool, chained))


def variable_names(code: CodeType) -> list[str]:
    """In the order that a frame stores their values."""
    return [*dict.fromkeys(code.co_varnames + code.co_cellvars), *code.co_freevars]


def has_finished(frame: FrameType) -> bool:
    """Only then does the frame object own its variables, and show the collector anything."""
    return any(type(item) is CodeType for item in gc.get_referents(frame))


def variables(frame: FrameType) -> list[tuple[str, Any]]:
    """The names and values of a function's variables, even while another thread runs it.

    Before 3.13, a variable that a closure shares comes as its cell.
    """
    if not frame.f_code.co_flags & inspect.CO_OPTIMIZED:  # a module or a class body
        return []
    if HAS_LOCALS_PROXY:
        proxies = map(attrgetter("f_locals"), [frame])
        return at_once(chain.from_iterable(map(methodcaller("items"), proxies)))
    if _FIRST_VARIABLE is None:
        return []
    # The record moves when the call returns. Indexing this pointer finds it and takes the value in
    # one step, which no other thread can come between.
    record = ctypes.POINTER(ctypes.py_object).from_address(id(frame) + _CALL_RECORD)
    found = []
    for at, name in enumerate(variable_names(frame.f_code), _FIRST_VARIABLE):
        try:
            found.append((name, record[at]))
        except ValueError:  # unbound
            continue
    return found


def stored_variables(holder: object, code: CodeType) -> list[tuple[str, int]]:
    """The names and addresses of the variables in a generator or a finished frame.

    They and the stack fill the end of the object. The addresses may be stale or wrong, so use them
    only to name what the collector shows.
    """
    names = variable_names(code)
    first = holder.__sizeof__() - (len(names) + code.co_stacksize) * WORD
    places = enumerate(names if first >= OBJECT_HEADER else ())
    return [(name, word_at(id(holder) + first + at * WORD) & ~_POINTER_TAGS) for at, name in places]


def _find_first_variable(probe: str = "a value that only this variable has") -> int:
    """Which word of the interpreter's record of a call holds its first variable."""
    record = word_at(id(sys._getframe()) + _CALL_RECORD)
    return (try_words(record, _MOST_HEADER_WORDS) or []).index(id(probe))


_FIRST_VARIABLE = None if HAS_LOCALS_PROXY else attempt("frames", _find_first_variable, FrameType)
