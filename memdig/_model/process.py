"""The plain, immutable data about a whole process."""

from collections.abc import Mapping
from dataclasses import dataclass

from .._pickles import pickles_by_name


@pickles_by_name
@dataclass(frozen=True, kw_only=True)
class ProcessMemory:
    """A process's resident memory, and the `parts` that add up to it."""

    rss_bytes: int
    parts: Mapping[str, int]
