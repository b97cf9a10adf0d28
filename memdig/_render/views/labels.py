"""Paths, sizes, shapes and statistics as short text that is safe to show."""

import math
from collections.abc import Set

from ..._model.autograd_paths import abridged
from ..._model.process import IMPORTED_CODE
from ..._model.records import Node, Stats
from ..._model.units import format_size

ROOT_LABEL = "(root)"
PROMPT_ROWS = 10
STATS = ("min", "max", "mean", "std")

_LONGEST_DTYPE = 48
_USUAL_DIGITS, _MOST_DIGITS = 4, 17


def printable(text: str) -> str:
    """Escape control and invisible characters, so that text cannot move the cursor or hide."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shorten(text: str, width: int) -> str:
    """Cut the middle out of text that is wider than `width`."""
    if len(text) <= width:
        return text
    head = (width - 1) // 2
    return f"{text[:head]}…{text[len(text) - (width - 1 - head) :]}"


def show_path(path: str, width: int | None = None) -> str:
    """A path as a table shows it."""
    shown = printable(abridged(path)) or ROOT_LABEL
    return shown if width is None else shorten(shown, width)


def with_count(label: str, count: int) -> str:
    """ ".layers[*] ×12"."""
    return f"{label} ×{count:,}" if count > 1 else label


def signed_size(delta: int, *, si: bool) -> str:
    return ("+" if delta > 0 else "") + format_size(delta, si=si)


def counted(count: int, noun: str) -> str:
    """ "1 array", "1,200 arrays"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def short_type(name: str) -> str:
    return printable(name.rpartition(".")[2])


def node_type(node: Node) -> str:
    """Empty for a snapshot's root and its imported code.

    Their types, "process" and "code", are words that the totals use for other figures.
    """
    is_made_up = node.type == "process" or node.path.endswith(IMPORTED_CODE)
    return "" if is_made_up else short_type(node.type)


def show_dtype(dtype: str | None) -> str:
    """A record's dtype can list thousands of fields."""
    return shorten(dtype or "", _LONGEST_DTYPE)


def show_shape(shape: tuple[int, ...] | None) -> str:
    return "" if shape is None else str(shape)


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
