"""Types, shapes, dtypes and statistics as the cells of a table."""

import math
from collections.abc import Set

from ..._model.records import Stats
from ..text.terminal import printable, shorten, show_shape

STATS = ("min", "max", "mean", "std")

_LONGEST_DTYPE = 48
_USUAL_DIGITS, _MOST_DIGITS = 4, 17


def show_dtype(dtype: str | None) -> str:
    """A record's dtype can list thousands of fields."""
    return shorten(dtype or "", _LONGEST_DTYPE)


def common_shape(shapes: Set[tuple[int, ...] | None]) -> str:
    """One text for several shapes, with `*` for a length that varies."""
    if len(shapes) == 1:
        return show_shape(*shapes)
    known = [shape for shape in shapes if shape is not None]
    if len(known) < len(shapes) or len(set(map(len, known))) > 1:
        return ""
    lengths = [str(axis[0]) if len(set(axis)) == 1 else "*" for axis in zip(*known, strict=True)]
    return f"({', '.join(lengths)}{',' if len(lengths) == 1 else ''})"


def show_stats(stats: Stats | None) -> list[str]:
    """The cells under `STATS`. Values as close together as timestamps get more digits."""
    if stats is None or stats.min is None or stats.max is None:
        return [""] * len(STATS)
    digits, spread = _USUAL_DIGITS, stats.max - stats.min
    if 0 < spread < math.inf:
        closeness = math.log10(max(abs(stats.min), abs(stats.max)) / spread)
        digits = min(max(digits, math.ceil(closeness) + 2), _MOST_DIGITS)
    located = (_number(value, digits) for value in (stats.min, stats.max, stats.mean))
    return [*located, _number(stats.std, _USUAL_DIGITS)]


def _number(value: float | None, digits: int) -> str:
    if value is None or isinstance(value, int):
        return "" if value is None else str(value)
    text = f"{value:.{digits}g}"
    return f"{value:.0f}" if "e+" in text and abs(value) < 1e15 else text


def short_type(name: str) -> str:
    return printable(name.rpartition(".")[2])
