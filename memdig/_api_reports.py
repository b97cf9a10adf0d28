"""What can be done with reports from any source: compare, join and load them."""

from dataclasses import dataclass

from ._analysis.diff import compare
from ._diff_records import Change, Comparison
from ._errors import InputTypeError
from ._render import changes
from ._render.terminal import Text
from ._report import Report, _check_count

_PROMPT_ROWS = 10
_PROMPT_PATH_WIDTH = 44


@dataclass(frozen=True, kw_only=True, repr=False)
class Diff(Comparison):
    """What changed between two reports.

    The `changes` do not overlap, come largest first and add up to `delta_bytes`. Each output lists
    the `top` largest, or all for None. With `unchanged`, it lists the rows that stayed alike too.
    """

    before: Report
    after: Report

    def __repr__(self) -> str:
        return changes.table(
            self, self.changes, top=_PROMPT_ROWS, si=False, path_width=_PROMPT_PATH_WIDTH
        )

    def table(self, *, top: int | None = None, si: bool = False, unchanged: bool = False) -> str:
        """Before and after, side by side, with whole paths."""
        _check_count("top", top)
        return Text(changes.table(self, self._rows(unchanged), top=top, si=si, path_width=None))

    def tree(self, *, top: int | None = 8, si: bool = False, unchanged: bool = False) -> str:
        """The changes summed up by the paths that they lie under, `top` of them at each level."""
        _check_count("top", top)
        return Text(changes.tree(self, self._rows(unchanged), top=top, si=si))

    def _rows(self, unchanged: bool) -> tuple[Change, ...]:
        return compare(self.before, self.after, unchanged=True) if unchanged else self.changes


def diff(before: Report, after: Report) -> Diff:
    """Compare two reports, from any sources, by path."""
    _require_report("before", before)
    _require_report("after", after)
    return Diff(before=before, after=after, changes=compare(before, after, unchanged=False))


def _require_report(name: str, value: object) -> None:
    if not issubclass(type(value), Report):
        raise InputTypeError(
            f"{name} must be a Report, not {type(value).__name__}; "
            "make one with memdig.dig, memdig.scan or memdig.load"
        )
