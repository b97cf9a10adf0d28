"""The plain, immutable data of one object's size by several methods."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True, repr=False)
class SizesByMethod:
    """`SizeComparison` explains the fields, and adds the way to show them."""

    total_bytes: int
    array_bytes: int
    pickle_bytes: int | None
    getsizeof_bytes: int | None
    pympler_bytes: int | None
    complete: bool
    exact: bool
    reasons: Mapping[str, str]
    pickle_parts: Mapping[str, int | None]
    notes: tuple[str, ...]
