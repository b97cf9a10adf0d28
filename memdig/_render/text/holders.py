"""The paths that keep something alive."""

from collections.abc import Sequence

from ..._model.process import GARBAGE, HELD_FROM_C, Holder
from .terminal import counted, for_terminal, printable, show_path, with_count

_PATH_WIDTH = 160
_NOTES = {
    GARBAGE: "is unreachable cycles; gc.collect() frees them.",
    HELD_FROM_C: "is what native code, or an expression still being evaluated, refers to.",
}


def holders_text(type_name: str, count: int, rows: Sequence[Holder], more_count: int) -> str:
    name = printable(type_name)
    if type_name == "NoneType":
        return "That is None. If it came from a weak reference, the object has been freed."
    if not count:
        return for_terminal(f"No {name} is alive.")
    if not rows and not more_count:
        return for_terminal(f"Nothing but this call holds the {name}.")
    lines = [f"The {name} is held by:" if count == 1 else f"{count:,} {name} objects are held by:"]
    for row in rows:
        note = "  (over the same memory)" if row.is_view else ""
        lines.append(f"  {with_count(show_path(row.path, _PATH_WIDTH), row.count)}{note}")
    if more_count:
        lines.append(f"  … {counted(more_count, 'more path')}")
    lines += (
        f"{start} {note}"
        for start, note in _NOTES.items()
        if any(row.path.startswith(start) for row in rows)
    )
    return for_terminal("\n".join(lines))
