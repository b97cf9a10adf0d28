"""Attribute values and statistics as strict JSON, and back.

What JSON cannot spell is an object whose one key names its type, such as `{"float": "nan"}`.
"""

import datetime
import math
import sys
from collections.abc import Callable, Mapping
from typing import Any

from .._model.records import FrozenDict

REPORT_FORMAT = "memdig-report"
REPORT_VERSION = 1

_DEEPEST = 40


def to_json_value(value: Any, depth: int = 0) -> Any:
    def each(items: Any) -> list[Any]:
        return [to_json_value(item, depth + 1) for item in items]

    np = sys.modules.get("numpy")  # not imported for this, since `memdig run` does without
    if np and isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": repr(value)}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, complex):
        return {"complex": each((value.real, value.imag))}
    for kind in (datetime.datetime, datetime.date, datetime.time):
        if isinstance(value, kind):
            return {kind.__name__: value.isoformat()}
    if depth < _DEEPEST:
        if isinstance(value, tuple):
            return each(value)
        if isinstance(value, list):
            return {"list": each(value)}
        if isinstance(value, Mapping):
            return {"map": [each(pair) for pair in value.items()]}
    return float(value) if np and isinstance(value, np.floating) else repr(value)


def from_json_value(value: Any, depth: int = 0) -> Any:
    """Raises ValueError or TypeError for what `to_json_value` cannot have written."""

    def each(items: Any) -> tuple[Any, ...]:
        return tuple(from_json_value(item, depth + 1) for item in items)

    if depth > 2 * _DEEPEST:
        raise ValueError("it is nested too deeply")
    if isinstance(value, list):
        return each(value)
    if not isinstance(value, dict):
        return value
    readers: dict[str, Callable[[Any], Any]] = {
        "float": float,
        "bytes": bytes.fromhex,
        "complex": lambda parts: complex(*each(parts)),
        "datetime": datetime.datetime.fromisoformat,
        "date": datetime.date.fromisoformat,
        "time": datetime.time.fromisoformat,
        "list": lambda items: list(each(items)),
        "map": lambda pairs: FrozenDict(each(pairs)),
    }
    ((tag, content),) = value.items()
    # A later release may add types. Their text is better than refusing the whole report.
    return readers[tag](content) if tag in readers else str(content)
