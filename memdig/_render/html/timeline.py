"""A run's growth over time, as a chart with a line for each holder, and its table."""

from html import escape

from ..._model.timeline import Timeline
from ..text.terminal import show_path, signed_size
from ..text.timeline import HEADING, OTHERS, RESIDENT, show_seconds, timeline_cells
from .document import section, static_table

# These stay apart on a light or a dark page, and for most who are colour-blind.
_COLOURS = ("#d55e00", "#3f8fd2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_WIDTH, _HEIGHT = 1000, 200


def timeline_section(timeline: Timeline, *, si: bool) -> str:
    resident = [size - timeline.rss_bytes[0] for size in timeline.rss_bytes]
    lines = [
        *zip(map(show_path, timeline.holders), timeline.holders.values(), _COLOURS, strict=False),
        (OTHERS, timeline.others, "var(--faint)"),
        (RESIDENT, resident, "var(--ink)"),
    ]
    sizes = [size for _, series, _ in lines for size in series]
    low, high = min(sizes), max(*sizes, 1)
    start, end = timeline.seconds[0], timeline.seconds[-1]
    drawn, legend = [], []
    for name, series, colour in lines:
        points = " ".join(
            f"{_WIDTH * (time - start) / (end - start):.1f},"
            f"{_HEIGHT * (high - size) / (high - low):.1f}"
            for time, size in zip(timeline.seconds, series, strict=True)
        )
        dashes = ' stroke-dasharray="5 4"' if series is resident else ""
        drawn.append(
            f'<polyline points="{points}" style="stroke:{colour}"{dashes} '
            f'vector-effect="non-scaling-stroke"><title>{escape(name)}</title></polyline>'
        )
        legend.append(f'<span><i style="background:{colour}"></i>{escape(name)}</span>')
    # The labels are HTML, which keeps its size when the drawing is stretched to the page's width.
    chart = (
        f'<div class="legend" style="overflow-wrap:anywhere">{"".join(legend)}</div>'
        f"<p>{signed_size(high, si=si)}</p>"
        f'<svg id="timeline" role="img" aria-label="{HEADING}" viewBox="0 0 {_WIDTH} {_HEIGHT}" '
        f'preserveAspectRatio="none" width="100%" height="{_HEIGHT}" fill="none" stroke-width="2" '
        'style="display:block;overflow:visible;border-block:1px solid var(--line)">'
        f"{''.join(reversed(drawn))}</svg>"
        f'<div class="bar"><span>{signed_size(low, si=si)} · from {show_seconds(start)}</span>'
        f"<span>to {show_seconds(end)}</span></div>"
    )
    table = static_table(*timeline_cells(timeline, show_path, si=si))
    return section(HEADING, f'{chart}<div style="overflow-x:auto">{table}</div>')
