"""What can be done with reports from any source: compare, join and load them."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral

from .._base.errors import InputError, InputTypeError
from .._base.files import FilePath
from .._diff.changes import compare
from .._diff.combine import combined
from .._model.diff_records import Change, Comparison
from .._pickles import pickles_by_name
from .._render import changes
from .._render.terminal import PROMPT_PATH_WIDTH, PROMPT_ROWS, Text
from .report import Report, _check_count, is_report


@pickles_by_name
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
            self, self.changes, top=PROMPT_ROWS, si=False, path_width=PROMPT_PATH_WIDTH
        )

    def table(self, *, top: int | None = None, si: bool = False, unchanged: bool = False) -> str:
        """Before and after, side by side, with whole paths."""
        _check_count("top", top)
        return Text(changes.table(self, self._rows(unchanged), top=top, si=si, path_width=None))

    def tree(self, *, top: int | None = 8, si: bool = False, unchanged: bool = False) -> str:
        """The changes summed up by the paths that they lie under, `top` of them at each level."""
        _check_count("top", top)
        return Text(changes.tree(self, self._rows(unchanged), top=top, si=si))

    # The other formats are imported on first use, as a report's are.

    def to_markdown(
        self, *, top: int | None = 20, si: bool = False, unchanged: bool = False
    ) -> str:
        """The totals and the changes, for a pull request or a job summary."""
        from .._render.markdown import diff_markdown

        _check_count("top", top)
        return diff_markdown(self, self._rows(unchanged), top=top, si=si)

    def to_csv(self, *, unchanged: bool = False) -> str:
        """One row for each change, with exact bytes."""
        from .._render.as_csv import diff_csv

        return diff_csv(self, self._rows(unchanged))

    def to_html(
        self, *, title: str = "Memory diff", si: bool = False, unchanged: bool = False
    ) -> str:
        """A page that needs no network, with growth in colour and a searchable table."""
        from .._render.page.document import diff_page

        every_row = self._rows(unchanged=True)
        listed = every_row if unchanged else self.changes
        return diff_page(self, listed, every_row, title=str(title), si=si)

    def to_json(self, *, unchanged: bool = False) -> str:
        """The totals of both sides and the changes."""
        from .._saved.writer import diff_json

        return diff_json(self, self._rows(unchanged))

    def _rows(self, unchanged: bool) -> tuple[Change, ...]:
        return compare(self.before, self.after, unchanged=True) if unchanged else self.changes


def diff(before: Report, after: Report) -> Diff:
    """Compare two reports, from any sources, by path."""
    _require_report("before", before)
    _require_report("after", after)
    return Diff(before=before, after=after, changes=compare(before, after, unchanged=False))


def combine(reports: Mapping[str, Report]) -> Report:
    """Join reports, such as one from each worker. The paths of "a" then start with `['a']`.

    The totals are sums: memory that is in two of the reports counts twice.
    """
    if not isinstance(reports, Mapping):
        raise InputTypeError(
            f"combine takes a dict of reports by name, not {type(reports).__name__}"
        )
    if not reports:
        raise InputError("combine needs at least one report")
    named: dict[str, Report] = {}
    for name, report in reports.items():
        if not isinstance(name, str | Integral):
            raise InputTypeError(f"a report's name must be text, not {type(name).__name__}")
        if str(name) in named:
            raise InputError(f"two reports are named {str(name)!r}")
        _require_report(f"the value for {name!r}", report)
        named[str(name)] = report
    return Report._of(combined(named))


def load(path: FilePath) -> Report:
    """Open a report that `Report.save` wrote, or a baseline of the pytest plugin."""
    from .._saved.reader import read_saved

    return Report._of(read_saved(path))


def _require_report(name: str, value: object) -> None:
    if not is_report(value):
        raise InputTypeError(
            f"{name} must be a Report, not {type(value).__name__}; "
            "make one with memdig.dig, memdig.scan or memdig.load"
        )
