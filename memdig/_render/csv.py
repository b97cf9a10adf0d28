"""Reports and diffs as CSV, with exact bytes. An unknown value is an empty cell."""

import csv
import io
from collections.abc import Iterable, Sequence

from .._model.diff_records import Change, Comparison
from .._model.records import Measurement
from .text.terminal import CI_COMMAND, printable

_ARRAY_FIELDS = ("path", "type", "shape", "dtype", "nbytes", "held_bytes", "kind", "is_view")
_STATS_FIELDS = ("min", "max", "mean", "std", "nan_count", "inf_count")
_STORAGE_FIELDS = ("stored_bytes", "chunks")
_CHANGE_FIELDS = (
    *("path", "before_bytes", "after_bytes", "delta_bytes", "is_array"),
    *("before_dtype", "after_dtype", "before_shape", "after_shape", "before_kind", "after_kind"),
)
# Spreadsheets also take the full-width forms of these signs as the start of a formula.
_FORMULA_STARTS = (*"=+-@", *"\uff1d\uff0b\uff0d\uff20")


def report_csv(report: Measurement) -> str:
    rows = (
        [
            *(getattr(array, name) for name in _ARRAY_FIELDS),
            " ".join(array.aliases),
            *(getattr(array.stats, name, None) for name in _STATS_FIELDS),
            *(getattr(array.storage, name, None) for name in _STORAGE_FIELDS),
            " ".join(array.storage.filters if array.storage else ()),
        ]
        for array in report.arrays
    )
    return _csv([*_ARRAY_FIELDS, "aliases", *_STATS_FIELDS, *_STORAGE_FIELDS, "filters"], rows)


def diff_csv(diff: Comparison, changes: Sequence[Change]) -> str:
    trust = "exact" if diff.exact else "estimate" if diff.complete else "incomplete"
    rows = ([*(getattr(row, name) for name in _CHANGE_FIELDS), trust] for row in changes)
    return _csv([*_CHANGE_FIELDS, "accuracy"], rows)


def _csv(header: list[str], rows: Iterable[list[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows([_inert(c) if isinstance(c, str) else c for c in row] for row in rows)
    return text.getvalue()


def _inert(text: str) -> str:
    """Keep a spreadsheet from running text as a formula, and a CI service as a command."""
    text = printable(text)
    is_live = text.lstrip().startswith(_FORMULA_STARTS) or CI_COMMAND.match(text)
    return f"'{text}" if is_live else text
