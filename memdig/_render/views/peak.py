"""How a program ended, where it peaked and who held the memory, as lines for every format."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..._model.process import IMPORTS, Peak, ProcessMemory, Run, Timeline
from ..._model.units import format_size
from .labels import printable, show_path, signed_size, with_count
from .process import family_heading, like_children

GROWTH_HEADING, OTHERS, RESIDENT = "Growth over time", "other objects", "process, resident"

_HOLDERS, _WORKER_HOLDERS, _RISES = 5, 3, 4
_NOTABLE_SHARE, _SMALLEST_HOLDER = 0.005, 1 << 20
_AT_THE_PEAK = 0.99
# A forked worker gains about this much by touching its libraries again.
_WORKER_RISE_BYTES = 16 << 20
_PATH_WIDTH = 110
_COLUMNS = 4


class Line(NamedTuple):
    """`code` is a path or source text, and follows `text`. All of it is printable."""

    depth: int
    text: str = ""
    size: str = ""
    code: str = ""


def peak_lines(process: ProcessMemory, *, si: bool) -> list[Line]:
    assert process.peak
    peak, run = process.peak, process.run
    lines = [Line(0, ending_line(run, si=si))] if run else []
    lines += _about(peak, 0, _HOLDERS, si)
    if process.children:
        lines += _about_children(process, si)
    return lines + [Line(0, printable(note)) for note in (run.notes if run else ())]


def ending_line(run: Run, *, si: bool) -> str:
    seconds, status = show_seconds(run.seconds), run.status
    deed = {
        "running": f"was still running after {seconds}",
        "exited": f"ended with status {status} after {seconds}" if status else f"ran for {seconds}",
        "killed": f"was killed ({run.signal}) after {seconds}",
        "stopped": f"was stopped after {seconds}",
        "watched": f"was watched for {seconds}",
    }.get(run.ending, f"ended after {seconds}")
    if run.exception and run.ending != "stopped":
        deed = f"ended with {run.exception} after {seconds}"
    line = f"{run.program} {deed}"
    if run.ending in ("running", "killed", "stopped") or run.exception == "MemoryError":
        line += f", at {format_size(run.last_bytes, si=si)}"
        line += f" of {limit_name(run, si=si)}" if run.limit_bytes else ""
    elif run.limit_bytes:
        line += f", within {limit_name(run, si=si)}"
    return printable(line)


def last_snapshot_heading(process: ProcessMemory) -> str:
    """For the parts that follow a run's peak, which are not those at the peak."""
    held = process.run and process.run.held
    return f"Its last snapshot{f', after {show_seconds(held.seconds[-1])}' if held else ''}:"


def limit_name(run: Run, *, si: bool) -> str:
    size = format_size(run.limit_bytes or 0, si=si)
    return f"the container's {size}" if run.limit_kind == "container" else f"the --limit of {size}"


def place_line(peak: Peak) -> str:
    """ "at job.py:31 in enrich, inside DataFrame.merge", or as much of that as is known."""
    words = [f"at {peak.line}"] if peak.line else []
    if peak.function and peak.function != "<module>":
        words[-1:] = [" ".join([*words[-1:], "in", peak.function.replace(".<locals>", "")])]
    return printable(", ".join([*words, f"inside {peak.inside}"] if peak.inside else words))


def rises_line(peak: Peak, *, si: bool) -> str:
    """Empty if no line is known."""
    least = _NOTABLE_SHARE * sum(peak.rises.values())
    shown = [(line, size) for line, size in peak.rises.items() if size >= least][:_RISES]
    parts = [f"{line} {signed_size(size, si=si)}" for line, size in shown]
    if (rest := sum(peak.rises.values()) - sum(size for _, size in shown)) >= least > 0:
        parts.append(f"{len(peak.rises) - len(shown):,} more {signed_size(rest, si=si)}")
    return printable(f"Memory rose at:  {',  '.join(parts)}") if parts else ""


def _about(peak: Peak, depth: int, most_holders: int, si: bool) -> Iterator[Line]:
    size = f"{'' if peak.exact else 'at least '}{format_size(peak.rss_bytes, si=si)}"
    heading = ", ".join(
        filter(None, [f"Peak {size} after {show_seconds(peak.seconds)}", place_line(peak)])
    )
    yield Line(depth, f"{heading}:" if peak.source else heading, code=printable(peak.source or ""))
    if rise := peak.rises.get(peak.line or ""):
        yield Line(depth + 1, "during that line", signed_size(rise, si=si))
    least = max(_SMALLEST_HOLDER, _NOTABLE_SHARE * peak.rss_bytes)
    holders = [row for row in peak.holders if row.delta_bytes >= least]
    for row in holders[:most_holders]:
        path = with_count(holder_name(row.path, _PATH_WIDTH), row.count)
        yield Line(depth + 1, size=format_size(row.delta_bytes, si=si), code=path)
    if rest := holders[most_holders:]:
        total = sum(row.delta_bytes for row in rest)
        yield Line(depth + 1, f"{len(rest):,} more", format_size(total, si=si))
    if nearness := _nearness(peak, si):
        yield Line(depth + 1, f"({'held' if holders else 'no large holder'} {nearness})")
    if (rises := rises_line(peak, si=si)) and (not depth or set(peak.rises) - {peak.line, IMPORTS}):
        yield Line(depth, rises)


def holder_name(path: str, width: int | None = None) -> str:
    path = path.replace("<thread MainThread><frame", "<frame", 1)
    return show_path(path.replace(">.cell_contents", ">"), width)  # a closure's is a variable too


def _nearness(peak: Peak, si: bool) -> str:
    if peak.holders_rss_bytes is None or peak.holders_seconds is None:
        return ""
    share = peak.holders_rss_bytes / (peak.rss_bytes or 1)
    if share >= _AT_THE_PEAK:
        return "at the peak's height"
    lead = peak.seconds - peak.holders_seconds
    when = f"{show_seconds(abs(lead))} {'before' if lead >= 0 else 'after'} the peak"
    return f"{when}, at {format_size(peak.holders_rss_bytes, si=si)}: {share:.0%} of its height"


def _about_children(process: ProcessMemory, si: bool) -> Iterator[Line]:
    assert process.peak
    total = process.peak.with_children_bytes
    yield Line(0, family_heading(process.children, total, "it peaked at about ", si=si))
    shown, rest = like_children(process.children, si=si)
    for label, child in shown:
        yield Line(1, printable(label))
        if (peak := child.peak) and _is_notable(peak):
            yield from _about(peak, 2, _WORKER_HOLDERS, si)
    yield from (Line(1, text) for text in rest)


def _is_notable(worker: Peak) -> bool:
    own = sum(size for line, size in worker.rises.items() if line != IMPORTS)
    has_holder = any(row.delta_bytes >= _SMALLEST_HOLDER for row in worker.holders)
    return has_holder or own > _WORKER_RISE_BYTES


def growth_cells(
    timeline: Timeline, label: Callable[[str], str], *, si: bool
) -> tuple[list[str], list[list[str]], str]:
    """The headers, the rows and the alignment of a table with a column for each of a few times."""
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
    return f"{seconds:,.{2 if seconds < 0.1 else 1 if seconds < 100 else 0}f} s"
