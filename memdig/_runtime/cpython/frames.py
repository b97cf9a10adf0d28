"""A frame's variables, read without `f_locals`, which before 3.13 makes the frame keep a dict."""

import ctypes
import gc
import inspect
import sys
from types import CodeType, FrameType
from typing import Any

from ..memory import OBJECT_HEADER, WORD, word_at
from .instances import LAYOUT_KNOWN

_CALL_RECORD = OBJECT_HEADER + WORD
_MOST_HEADER_WORDS = 12
_HAS_PROXY = sys.version_info >= (3, 13)


def _find_first_variable(probe: object) -> int | None:
    """Which word of the interpreter's record of a call holds its first variable."""
    record = word_at(id(sys._getframe()) + _CALL_RECORD)
    for at in range(_MOST_HEADER_WORDS):
        if word_at(record + at * WORD) == id(probe):
            return at
    return None


_FIRST_VARIABLE = _find_first_variable(object()) if LAYOUT_KNOWN and not _HAS_PROXY else None
CAN_READ_VARIABLES = _HAS_PROXY or _FIRST_VARIABLE is not None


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
    if _HAS_PROXY:
        return list(frame.f_locals.items())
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
