"""What `shrink` did."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from .._api.diffs import Diff
from .._api.report import _check_count
from .._model.units import format_size
from .._pickles import pickles_by_name
from .._render.text.terminal import PROMPT_ROWS, Text, counted, grid, printable, shorten, show_path

Action = Literal["compressed", "converted", "copied"]


@pickles_by_name
@dataclass(frozen=True, kw_only=True)
class DatasetResult:
    """What was done to one dataset, and why.

    The bytes are those stored. `max_error` is the largest absolute change to a value.
    """

    path: str
    action: Action
    reason: str
    before_bytes: int
    after_bytes: int
    before_dtype: str | None
    after_dtype: str | None
    max_error: float = 0.0


@pickles_by_name
@dataclass(frozen=True, kw_only=True, repr=False)
class ShrinkResult:
    """The `diff` from the source to the new file, each dataset's fate, and `notes` on the file."""

    diff: Diff
    datasets: tuple[DatasetResult, ...]
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return str(self.table(top=PROMPT_ROWS))

    def table(self, *, top: int | None = None, si: bool = False) -> str:
        """The datasets before and after, largest first: all of them, or the `top` largest."""
        _check_count("top", top)
        shown = self.datasets[:top]
        parts = [_rows(shown, si)] if shown else []
        if hidden := len(self.datasets) - len(shown):
            parts = ["\n".join([*parts, f"… {counted(hidden, 'more dataset')}"])]
        parts.append("\n".join(self._summary(si)))
        return Text("\n\n".join(parts))

    def _summary(self, si: bool) -> list[str]:
        before, after = self.diff.before.total_bytes, self.diff.after.total_bytes
        total = f"Total {format_size(before, si=si)} -> {format_size(after, si=si)}"
        actions = Counter(dataset.action for dataset in self.datasets)
        done = ", ".join(f"{count:,} {action}" for action, count in sorted(actions.items()))
        lines = [f"{total} ({after / before - 1:+.1%}): {done or 'no datasets'}"]
        worst = max(self.datasets, key=lambda dataset: dataset.max_error, default=None)
        if worst and worst.max_error:
            lines.append(f"Largest error {worst.max_error:.3g}, in {show_path(worst.path)}")
        else:
            lines.append("No value changed")
        return [*lines, *map(printable, self.notes)]


def _rows(datasets: tuple[DatasetResult, ...], si: bool) -> str:
    lossy = any(dataset.action == "converted" for dataset in datasets)
    rows = []
    for dataset in datasets:
        dtype, error = dataset.before_dtype or "", ""
        if dataset.action == "converted":
            dtype, error = f"{dtype} -> {dataset.after_dtype}", f"{dataset.max_error:.3g}"
        rows.append(
            [
                show_path(dataset.path),
                shorten(printable(dtype), 24),
                format_size(dataset.before_bytes, si=si),
                format_size(dataset.after_bytes, si=si),
                *([error] if lossy else []),
                printable(f"{dataset.action}: {dataset.reason}"),
            ]
        )
    headers = ["path", "dtype", "before", "after", *(["max error"] if lossy else []), "done"]
    return grid(headers, rows, "llrrrl" if lossy else "llrrl")
