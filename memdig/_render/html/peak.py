"""The start of a run's page: the peak, and a chart of resident memory and its holders over time."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from ..._model.process import Peak, Run, Timeline
from ..._model.records import Measurement
from ..._model.units import format_size
from ..views.peak import (
    GROWTH_HEADING,
    OTHERS,
    Line,
    growth_cells,
    holder_name,
    limit_name,
    peak_lines,
)
from .elements import escaped, section, static_table

_HEADING = "Resident memory over time"
# These stay apart on a light or a dark page, and for most who are colour-blind.
_COLOURS = ("#3f8fd2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
_SIDE = 1000
_TICKS = 5
_HEADROOM = 1.14
# A limit further off than this would flatten the chart, and is only named.
_FARTHEST_LIMIT = 4
# The labels are HTML, which keeps its size when the drawing is stretched to the page's width.
_STYLE = """<style>
#peak p { padding-left: calc(var(--depth) * 14px); }
#peak .size { display: inline-block; min-width: 10ch; margin-right: 1ch; text-align: right; }
#plot { position: relative; height: 240px; margin: 10px 14px 30px 70px; font-size: 12px; }
#plot svg { display: block; width: 100%; height: 100%; overflow: visible; }
#plot svg * { vector-effect: non-scaling-stroke; }
#plot span { position: absolute; color: var(--faint); white-space: nowrap; }
#plot .size { right: calc(100% + 6px); transform: translateY(-50%); }
#plot .time { top: calc(100% + 4px); transform: translateX(-50%); }
#plot .mark { color: var(--ink); font-weight: 600; }
#plot .dot {
  width: 9px; height: 9px; border-radius: 50%; background: var(--grew-ink); margin: -4.5px;
}
#series span { display: inline-block; white-space: normal; overflow-wrap: anywhere; }
</style>"""

_Points = Iterable[tuple[float, float]]


def peak_html(report: Measurement, *, si: bool) -> str:
    assert report.process and report.process.peak
    first, *rest = peak_lines(report.process, si=si)
    lines = f"<p><strong>{_html(first)}</strong></p>" + "".join(
        f'<p style="--depth:{line.depth}">{_html(line)}</p>' for line in rest
    )
    html = f'{_STYLE}<section id="peak" class="totals">{lines}</section>'
    if (run := report.process.run) and run.highs and run.seconds:
        html += section(_HEADING, _Chart(run, report.process.peak, si).html())
    if run and run.growth:
        html += section(GROWTH_HEADING, static_table(*growth_cells(run.growth, holder_name, si=si)))
    return html


def _html(line: Line) -> str:
    size = f'<span class="size">{line.size}</span>' if line.size or line.text[:1] == "(" else ""
    return size + " ".join(
        [escaped(line.text), f"<code>{escaped(line.code)}</code>" * bool(line.code)]
    )


class _Chart:
    def __init__(self, run: Run, peak: Peak, si: bool) -> None:
        self._run, self._peak, self._si = run, peak, si
        highest = max(peak.rss_bytes, *run.highs, *run.highs_with_children, 1)
        is_near = run.limit_bytes is not None and run.limit_bytes <= _FARTHEST_LIMIT * highest
        self._limit = run.limit_bytes if is_near else None
        self._top = _HEADROOM * max(highest, self._limit or 0)

    def html(self) -> str:
        run, peak = self._run, self._peak
        unit = (base := 1000 if self._si else 1024) ** int(math.log(self._top / _TICKS + 1, base))
        sizes = [round(tick * unit) for tick in _ticks(self._top / unit)]
        drawn = [self._level(size, "stroke:var(--line)") for size in sizes]
        labels = [
            self._label("size", f"top:{self._y(size):.1%}", self._size(size)) for size in sizes
        ]
        labels += (
            self._label("time", f"left:{self._x(time):.1%}", f"{time:,g} s")
            for time in _ticks(run.seconds)
        )
        legend = [("resident, the highest of each interval", "var(--ink)")]
        outline = list(self._steps(run.highs))
        area = self._points([(0, 0), *outline, (run.seconds, 0)])
        drawn.append(f'<clipPath id="resident"><polygon points="{area}"/></clipPath>')
        drawn.append(f'<polygon points="{area}" style="fill:var(--rest)"/>')
        for name, colour, band in self._bands(run.held) if run.held else ():
            legend.append((name, colour))
            drawn.append(
                f'<polygon points="{self._points(band)}" style="fill:{colour}" '
                f'clip-path="url(#resident)"><title>{escaped(name)}</title></polygon>'
            )
        drawn.append(self._line(outline, "stroke:var(--ink);stroke-width:1.5"))
        if run.highs_with_children:
            legend.append(("with child processes, sampled", "#8e6bd0"))
            family = self._steps(run.highs_with_children)
            drawn.append(self._line(family, "stroke:#8e6bd0;stroke-width:2"))
        if self._limit:
            drawn.append(self._level(self._limit, "stroke:var(--grew-ink);stroke-dasharray:6 4"))
            side = "left" if self._x(peak.seconds) > 0.5 else "right"
            where = f"{side}:4px;bottom:{1 - self._y(self._limit):.1%};color:var(--grew-ink)"
            labels.append(self._label("mark", where, limit_name(run, si=self._si)))
        keys = "".join(
            f'<span><i style="background:{colour}"></i>{escaped(name)}</span>'
            for name, colour in legend
        )
        return (
            f'<div id="plot"><svg id="timeline" role="img" aria-label="{_HEADING}" fill="none" '
            f'viewBox="0 0 {_SIDE} {_SIDE}" preserveAspectRatio="none">{"".join(drawn)}</svg>'
            f"{''.join([*labels, *self._peak_mark()])}</div>"
            f'<div class="legend" id="series">{keys}</div>'
        )

    def _peak_mark(self) -> list[str]:
        x, y = self._x(self._peak.seconds), self._y(self._peak.rss_bytes)
        # It slides along its dot, and so stays inside the chart.
        where = f"left:{x:.1%};top:{y:.1%};transform:translate({-x:.0%},-130%)"
        return [
            self._label("dot", f"left:{x:.1%};top:{y:.1%}", ""),
            self._label("mark", where, f"peak {self._size(self._peak.rss_bytes)}"),
        ]

    def _bands(self, held: Timeline) -> Iterator[tuple[str, str, _Points]]:
        """Each snapshot's sizes last until the next, and the drawing cuts them off at the line."""
        names = [*map(holder_name, held.holders), OTHERS]
        colours = [*_COLOURS[: len(held.holders)], "#9aa4af"]
        rows = [[max(size, 0) for size in row] for row in (*held.holders.values(), held.others)]
        tops = list(accumulate(rows, lambda low, row: list(map(int.__add__, low, row))))
        ends = [*held.seconds[1:], self._run.seconds]

        def edge(sizes: Sequence[int]) -> list[tuple[float, float]]:
            spans = zip(held.seconds, ends, sizes, strict=True)
            return [(time, size) for start, end, size in spans for time in (start, end)]

        floors = [[0] * len(ends), *tops]
        for name, colour, low, high in zip(names, colours, floors, tops, strict=False):
            yield name, colour, [*edge(high), *reversed(edge(low))]

    def _steps(self, highs: Sequence[int]) -> Iterator[tuple[float, float]]:
        width = self._run.seconds / len(highs)
        return ((width * (at + end), high) for at, high in enumerate(highs) for end in (0, 1))

    def _x(self, seconds: float) -> float:
        return min(seconds / self._run.seconds, 1)

    def _y(self, size: float) -> float:
        return 1 - size / self._top

    def _size(self, size: int) -> str:
        return format_size(size, si=self._si)

    def _points(self, points: _Points) -> str:
        return " ".join(f"{_SIDE * self._x(x):.1f},{_SIDE * self._y(y):.1f}" for x, y in points)

    def _line(self, points: _Points, style: str) -> str:
        return f'<polyline points="{self._points(points)}" style="{style}"/>'

    def _level(self, size: int, style: str) -> str:
        return self._line([(0, size), (self._run.seconds, size)], style)

    @staticmethod
    def _label(kind: str, style: str, text: str) -> str:
        return f'<span class="{kind}" style="{style}">{escaped(text)}</span>'


def _ticks(end: float) -> list[float]:
    """Round numbers from 0 to no further than `end`."""
    power = 10.0 ** math.floor(math.log10(end / _TICKS))
    step = next(power * each for each in (1, 2, 5, 10) if end / (power * each) <= _TICKS + 1)
    return [round(at * step, 9) for at in range(int(end / step) + 1)]
