"""The plain, immutable data of a comparison between two reports."""

from dataclasses import dataclass

from .._pickles import pickles_by_name
from .records import Measurement


@pickles_by_name
@dataclass(frozen=True, kw_only=True)
class Change:
    """One row of a diff. The fields of a side that lacks the path are None.

    For an array, the bytes are its `held_bytes`. For any other part, they are the bytes under
    `path` that are neither array buffers nor in another row; such a part is also None on a side
    whose report left it out for being small.
    """

    path: str
    before_bytes: int | None
    after_bytes: int | None
    is_array: bool = False
    before_dtype: str | None = None
    after_dtype: str | None = None
    before_shape: tuple[int, ...] | None = None
    after_shape: tuple[int, ...] | None = None
    before_kind: str | None = None
    after_kind: str | None = None

    @property
    def delta_bytes(self) -> int:
        """By how much this part grew. It is negative if the part shrank."""
        return (self.after_bytes or 0) - (self.before_bytes or 0)


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison:
    """Two reports and their differences. `Diff` adds the ways to show it."""

    before: Measurement
    after: Measurement
    changes: tuple[Change, ...]

    @property
    def delta_bytes(self) -> int:
        """By how much the total grew. The `changes` add up to it."""
        return self.after.total_bytes - self.before.total_bytes

    @property
    def complete(self) -> bool:
        """False if either report leaves out memory that could not be measured."""
        return self.before.complete and self.after.complete

    @property
    def exact(self) -> bool:
        """False if either report is incomplete or has an estimate in it."""
        return self.before.exact and self.after.exact
