"""The report that users hold: a measurement, and the ways to show and save it."""

from dataclasses import dataclass, fields
from typing import Self, TypeGuard

from .._base.errors import InputError
from .._base.files import FilePath, write_text
from .._model.records import Measurement
from .._pickles import pickles_by_name
from .._render import table, tree
from .._render.terminal import PROMPT_PATH_WIDTH, PROMPT_ROWS, Text


@pickles_by_name
@dataclass(frozen=True, kw_only=True, repr=False)
class Report(Measurement):
    """How big something is, which part is big, and what to do about it.

    It is immutable plain data, and holds no reference to what was inspected.
    """

    @classmethod
    def _of(cls, measurement: Measurement) -> Self:
        return cls(**{field.name: getattr(measurement, field.name) for field in fields(cls)})

    def __repr__(self) -> str:
        return table.table(self, top=PROMPT_ROWS, si=False, path_width=PROMPT_PATH_WIDTH)

    def table(self, *, top: int | None = None, si: bool = False) -> str:
        """The arrays with their whole paths, largest first: all of them, or the `top` largest."""
        _check_count("top", top)
        return Text(table.table(self, top=top, si=si, path_width=None))

    def tree(
        self,
        *,
        depth: int | None = 6,
        cutoff: float = 0.01,
        top: int | None = 8,
        si: bool = False,
    ) -> str:
        """The retained-size tree, `depth` levels deep.

        A node shows its `top` largest children among those that retain at least the fraction
        `cutoff` of the total.
        """
        _check_count("depth", depth)
        _check_count("top", top)
        if not isinstance(cutoff, int | float) or not 0 <= cutoff <= 1:
            raise InputError(f"cutoff must be a fraction from 0 to 1, such as 0.01, not {cutoff!r}")
        return Text(tree.tree(self, depth=depth, cutoff=cutoff, top=top, si=si))

    # The other formats are imported on first use, to keep the first `dig` quick.

    def to_markdown(self, *, top: int | None = 20, si: bool = False) -> str:
        """The totals, the `top` largest arrays (None for all) and the findings, as Markdown."""
        from .._render.markdown import report_markdown

        _check_count("top", top)
        return report_markdown(self, top=top, si=si)

    def to_csv(self) -> str:
        """One row for each array, with exact bytes."""
        from .._render.as_csv import report_csv

        return report_csv(self)

    def to_html(self, *, title: str = "Memory report", si: bool = False) -> str:
        """A page that needs no network, with a zoomable chart and a searchable table."""
        from .._render.page.document import report_page

        return report_page(self, title=str(title), si=si)

    def to_json(self) -> str:
        """The whole report, as `save` writes it."""
        from .._saved.writer import report_json

        return report_json(self)

    def save(self, path: FilePath) -> None:
        """Write the report as JSON, for `memdig.load`. If that fails, an old file stays whole."""
        write_text(path, self.to_json())

    def _repr_html_(self) -> str:
        from .._render.notebook import notebook_html

        return notebook_html(self)


def is_report(value: object) -> TypeGuard[Report]:
    """Unlike isinstance, this does not wake a lazy proxy."""
    return issubclass(type(value), Report)


def _check_count(name: str, value: int | None) -> None:
    if value is not None and (not isinstance(value, int) or value < 0):
        raise InputError(f"{name} must be a whole number from 0 up, or None, not {value!r}")
