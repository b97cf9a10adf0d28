"""Reads a function's annotations in place. Asking for them would build a dict, or run code."""

from types import FunctionType
from typing import Any

import numpy as np

from ..memory import WORD, object_at, word_at, words_at
from .instances import LAYOUT_KNOWN


def _annotations_offset() -> int | None:
    def probe() -> None: ...

    probe.__annotations__ = marker = {"return": None}
    offsets = range(0, FunctionType.__basicsize__, WORD) if LAYOUT_KNOWN else ()
    return next((at for at in offsets if word_at(id(probe) + at) == id(marker)), None)


_ANNOTATIONS = _annotations_offset()


def stored_annotations(functions: list[Any]) -> list[Any]:
    """For each, a dict, a tuple of names and values, or None."""
    if _ANNOTATIONS is None:
        return [None] * len(functions)
    fields = np.fromiter(map(id, functions), np.int64, len(functions)) + _ANNOTATIONS
    pairs = zip(fields.tolist(), words_at(fields).tolist(), strict=True)
    return [object_at(field) if pointer else None for field, pointer in pairs]
