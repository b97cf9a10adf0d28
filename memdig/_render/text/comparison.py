"""A size comparison as a table."""

import textwrap

from ..._model.sizes_by_method import SizesByMethod
from ..._model.units import format_size
from .terminal import grid, printable, show_path

_SHOWN_PARTS = 5
_CAUTION = "memdig measured first: the other methods run the object's code and can make it grow."


def comparison_table(sizes: SizesByMethod, *, si: bool) -> str:
    def row(method: str, size: int | None) -> list[str]:
        if size is None:
            return [method, "failed", ""]
        ratio = size / (sizes.total_bytes or 1)
        return [method, format_size(size, si=si), f"{ratio:,.2f}" if ratio >= 0.005 else "<0.01"]

    doubt = "" if sizes.exact else " (estimate)" if sizes.complete else " (incomplete)"
    rows = [
        row(f"memdig total{doubt}", sizes.total_bytes),
        row("memdig arrays", sizes.array_bytes),
        row("pickle", sizes.pickle_bytes),
        row("sys.getsizeof", sizes.getsizeof_bytes),
        row("pympler", sizes.pympler_bytes),
    ]
    sections = [grid(["method", "size", "ratio"], rows, "lrr")]
    if len(sizes.pickle_parts) > 1:
        sections.append(_parts(sizes, si))
    failures = [f"{method} gave no size: {reason}" for method, reason in sizes.reasons.items()]
    notes = (printable(note) for note in [*failures, *sizes.notes, _CAUTION])
    sections.append("\n".join(textwrap.fill(note, 100, subsequent_indent="  ") for note in notes))
    return "\n\n".join(sections)


def _parts(sizes: SizesByMethod, si: bool) -> str:
    # What fails to pickle is what the reader is looking for.
    parts = sorted(sizes.pickle_parts.items(), key=lambda part: part[1] is not None)
    rows = [
        [
            show_path(path, 44),
            "failed" if size is None else format_size(size, si=si) if size else "dropped",
        ]
        for path, size in parts[:_SHOWN_PARTS]
    ]
    text = grid(["part", "pickled alone"], rows, "lr")
    return text + (f"\n… {len(parts) - len(rows):,} more" if len(parts) > len(rows) else "")
