"""The data of a page's table.

A column lists its distinct values once, in sorted order, and each row holds a position in that
list. The page stays small, and the browser sorts by position, exactly even past 2**53 bytes.
"""

from collections.abc import Callable
from typing import Any

from ..._model.units import format_size

Column = dict[str, Any]


def column(
    name: str,
    values: list[Any],
    show: Callable[[Any], str],
    style: str,
    key: Callable[[Any], Any] | None = None,
) -> Column:
    """A value that is None makes an empty cell, and sorts first."""
    distinct = _distinct(values, key)
    position = {value: at for at, value in enumerate([None, *distinct])}
    return {
        "name": name,
        "style": style,
        "labels": ["", *map(show, distinct)],
        "rows": [position[value] for value in values],
    }


def size_column(
    name: str,
    sizes: list[int | None],
    si: bool,
    *,
    show: Callable[..., str] = format_size,
    style: str = "number",
) -> Column:
    sized = column(name, sizes, lambda size: show(size, si=si), style)
    sized["labels"][0] = "-"
    return sized | {"hints": ["", *(f"{size:,} bytes" for size in _distinct(sizes, None))]}


def _distinct(values: list[Any], key: Callable[[Any], Any] | None) -> list[Any]:
    return sorted(set(values) - {None}, key=key)
