"""What can be done with reports from any source: compare and join them."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral

from .._base.errors import InputError, InputTypeError
from .._diff.changes import compare
from .._diff.combine import combined
from .._model.diff_records import Change, Comparison
from .._pickles import pickles_by_name
from .._render.text import changes
from .._render.text.terminal import PROMPT_PATH_WIDTH, PROMPT_ROWS, Text
from .._render.views.change_rows import folded_changes, single_changes
from .report import Report, _check_count, is_report


@pickles_by_name
@dataclass(frozen=True, kw_only=True, repr=False)
class Diff(Comparison):
    """What changed between two reports.

    The `changes` do not overlap, come largest first and add up to `delta_bytes`. Printed, a diff
    sums like changes, such as those of a forest's trees, into one row.

    Example:
        >>> import memdig, numpy as np
        >>> change = memdig.diff(memdig.dig([np.zeros(128)]), memdig.dig([np.zeros(256)]))
        >>> change.delta_bytes, change.changes[0].path
        (1024, '[0]')
    """

    before: Report
    after: Report

    def __repr__(self) -> str:
        rows = folded_changes(self)
        text = changes.table(self, rows, top=PROMPT_ROWS, si=False, path_width=PROMPT_PATH_WIDTH)
        return changes.with_advice(text, self, si=False)

    def table(
        self,
        *,
        top: int | None = None,
        si: bool = False,
        unchanged: bool = False,
        fold: bool = False,
    ) -> str:
        """Before and after, side by side, with whole paths.

        Args:
            top: How many rows to list, or None for all. The others are summed in one line.
            si: Write kB and MB, in powers of 1000, and not KiB and MiB.
            unchanged: List what stayed alike too.
            fold: Give like changes one row, as `repr` does.

        Example:
            >>> import memdig, numpy as np
            >>> change = memdig.diff(memdig.dig([np.zeros(128)]), memdig.dig([np.zeros(256)]))
            >>> print(change.table(top=30))
            path ...
            [0]      1.0 KiB  2.0 KiB  +1.0 KiB ...
        """
        _check_count("top", top)
        listed = self._rows(unchanged)
        rows = folded_changes(self, listed) if fold else single_changes(listed)
        text = changes.table(self, rows, top=top, si=si, path_width=None)
        return Text(changes.with_advice(text, self, si=si))

    def tree(
        self,
        *,
        top: int | None = 8,
        si: bool = False,
        unchanged: bool = False,
        depth: int | None = 4,
    ) -> str:
        """The changes summed up by the paths that they lie under, with like siblings folded.

        Args:
            top: How many children of a part to show, or None for all.
            si: Write kB and MB, and not KiB and MiB.
            unchanged: Include what stayed alike too.
            depth: How many levels to show. None shows all, and opens even the smallest parts.

        Example:
            >>> import memdig, numpy as np
            >>> change = memdig.diff(memdig.dig([np.zeros(128)]), memdig.dig([np.zeros(256)]))
            >>> print(change.tree(depth=2))
            (root)     +1.0 KiB
            ...
        """
        _check_count("top", top)
        _check_count("depth", depth)
        return Text(changes.tree(self, self._rows(unchanged), depth=depth, top=top, si=si))

    # The other formats are imported on first use, as a report's are.

    def to_markdown(
        self, *, top: int | None = 20, si: bool = False, unchanged: bool = False
    ) -> str:
        """The totals and the changes, for a pull request or a job summary.

        Args:
            top: How many rows to list, with like changes folded. None lists every single change.
            si: Write kB and MB, and not KiB and MiB.
            unchanged: List what stayed alike too.

        Example:
            >>> import memdig, numpy as np
            >>> change = memdig.diff(memdig.dig([np.zeros(128)]), memdig.dig([np.zeros(256)]))
            >>> print(change.to_markdown())
            **Total ...
        """
        from .._render.markdown import diff_markdown

        _check_count("top", top)
        return diff_markdown(self, self._rows(unchanged), top=top, si=si)

    def to_csv(self, *, unchanged: bool = False) -> str:
        """One row for each change, with exact bytes.

        Args:
            unchanged: List what stayed alike too, so that the rows cover every byte.

        Example:
            >>> import memdig, numpy as np
            >>> change = memdig.diff(memdig.dig([np.zeros(128)]), memdig.dig([np.zeros(256)]))
            >>> print(change.to_csv())
            path,before_bytes,after_bytes,delta_bytes,...
        """
        from .._render.csv import diff_csv

        return diff_csv(self, self._rows(unchanged))

    def to_html(
        self, *, title: str = "Memory diff", si: bool = False, unchanged: bool = False
    ) -> str:
        """A page that needs no network, with growth in colour and a searchable table.

        Args:
            title: The page's heading.
            si: Write kB and MB, and not KiB and MiB.
            unchanged: Show what stayed alike too.

        Example:
            >>> import memdig, numpy as np
            >>> change = memdig.diff(memdig.dig([np.zeros(128)]), memdig.dig([np.zeros(256)]))
            >>> with open("growth.html", "w") as file:
            ...     print(change.to_html(title="Since main"), file=file)
        """
        from .._render.html.document import diff_page

        return diff_page(self, self._rows(unchanged), title=str(title), si=si)

    def to_json(self, *, unchanged: bool = False) -> str:
        """The totals of both sides and the changes.

        Args:
            unchanged: List what stayed alike too.

        Example:
            >>> import json, memdig
            >>> change = memdig.diff(memdig.dig([]), memdig.dig([]))
            >>> json.loads(change.to_json())["delta_bytes"]
            0
        """
        from .._saved.writer import diff_json

        return diff_json(self, self._rows(unchanged))

    def _repr_html_(self) -> str:
        from .._render.html.notebook import diff_notebook_html

        return diff_notebook_html(self)

    def _rows(self, unchanged: bool) -> tuple[Change, ...]:
        return compare(self.before, self.after, unchanged=True) if unchanged else self.changes


def diff(before: Report, after: Report) -> Diff:
    """Compare two reports, from any sources, by path.

    Tensors also line up by name, across file formats and wrappers such as PEFT's.

    Args:
        before: The earlier report.
        after: The later one.

    Example:
        >>> import memdig, numpy as np
        >>> model = {"weights": np.zeros(128)}
        >>> before = memdig.dig(model)
        >>> model["weights"] = np.zeros(256)
        >>> memdig.diff(before, memdig.dig(model)).delta_bytes
        1024
    """
    _require_report("before", before)
    _require_report("after", after)
    return Diff(before=before, after=after, changes=compare(before, after, unchanged=False))


def combine(reports: Mapping[str, Report]) -> Report:
    """Join reports, such as one from each worker. The paths of "a" then start with `['a']`.

    The totals are sums: memory that is in two of the reports counts twice.

    Args:
        reports: The reports, by name.

    Example:
        >>> import memdig, numpy as np
        >>> both = memdig.combine({"a": memdig.dig(np.zeros(9)), "b": memdig.dig(np.zeros(3))})
        >>> [array.path for array in both.arrays]
        ["['a']", "['b']"]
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


def _require_report(name: str, value: object) -> None:
    if not is_report(value):
        raise InputTypeError(
            f"{name} must be a Report, not {type(value).__name__}; "
            "make one with memdig.dig, memdig.scan or memdig.load"
        )
