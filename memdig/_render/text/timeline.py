"""A run's growth over time, as a table with a column for each of a few times."""

from collections.abc import Callable

from ..._model.timeline import Timeline
from ..._model.units import format_size
from .. import markdown
from .terminal import grid, show_path, signed_size

HEADING = "Growth over time"
OTHERS, RESIDENT = "other objects", "process, resident"

_COLUMNS = 4
_PATH_WIDTH = 60


def timeline_text(timeline: Timeline, *, si: bool) -> str:
    return grid(*timeline_cells(timeline, lambda path: show_path(path, _PATH_WIDTH), si=si))


def timeline_markdown(timeline: Timeline, *, si: bool) -> str:
    cells = timeline_cells(timeline, lambda path: markdown.code(show_path(path)), si=si)
    return f"**{HEADING}**\n\n{markdown.pipe_table(*cells)}"


def timeline_cells(
    timeline: Timeline, label: Callable[[str], str], *, si: bool
) -> tuple[list[str], list[list[str]], str]:
    """The headers, the rows and the alignment."""
    last = len(timeline.seconds) - 1
    highest = timeline.rss_bytes.index(max(timeline.rss_bytes))
    shown = sorted({highest, *(round(last * (at + 1) / _COLUMNS) for at in range(_COLUMNS))} - {0})
    growths = [(label(path), sizes) for path, sizes in timeline.holders.items()]
    rows = [
        [name, *(signed_size(sizes[at], si=si) for at in shown)]
        for name, sizes in [*growths, (OTHERS, timeline.others)]
    ]
    rows.append([RESIDENT, *(format_size(timeline.rss_bytes[at], si=si) for at in shown)])
    headers = [f"growth since {show_seconds(timeline.seconds[0])}"]
    headers += (show_seconds(timeline.seconds[at]) for at in shown)
    return headers, rows, "l" + "r" * len(shown)


def show_seconds(seconds: float) -> str:
    return f"{seconds:,.{1 if seconds < 100 else 0}f} s"
