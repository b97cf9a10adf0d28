"""What a library's file says about handles whose size the library does not tell outright."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

UNKNOWN = -1

Sizer = Callable[[list[Any], set[Any]], Sequence[int] | Any]


@dataclass(frozen=True)
class Formula:
    """An entry of `FORMULAS`. It copies nothing large, and changes nothing.

    `sizes(objects, counted)` gives the native bytes of each object of one class, or UNKNOWN.
    `counted` lasts for one walk, and is for noting what several handles can share. `holds` names
    the attributes in which a wrapper class keeps its pointer. One that `is_rough` can be far off,
    so it is used only where the handle cannot be measured.
    """

    sizes: Sizer
    holds: tuple[str, ...] = ()
    is_rough: bool = False

    def __call__(self, objects: list[Any], counted: set[Any]) -> Any:
        return self.sizes(objects, counted)


def each(size: Callable[[Any], int]) -> Sizer:
    """For handles that share nothing."""
    return lambda objects, _: list(map(size, objects))


class Measurable(str):
    """The reason for an `estimate` that native=True can replace with a measurement."""
