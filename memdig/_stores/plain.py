"""Stored values as plain Python ones, which pickle and survive JSON."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np


def decode(text: bytes | str) -> str:
    """Text in which bytes that are not UTF-8 show as escapes."""
    try:
        encoded = text.encode("utf-8", "surrogateescape") if isinstance(text, str) else text
    except UnicodeEncodeError as error:
        encoded = error.object.encode("utf-8", "backslashreplace")
    return encoded.decode("utf-8", "backslashreplace")


def plain(value: Any, describe: Callable[[Any], str] = str) -> Any:
    """A str, int, float, bool, None, or a tuple of those. `describe` names anything else."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return str(value)
    if isinstance(value, np.floating):
        return float(value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "mM":
        value = value.astype(str)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or isinstance(value, bool | int | float):
        return value
    if isinstance(value, bytes | str):
        return decode(value)
    if isinstance(value, Mapping):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return tuple(plain(item, describe) for item in value)
    return describe(value)
