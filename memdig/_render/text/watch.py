"""What a block did to the process's memory, in one screen."""

from collections.abc import Sequence
from dataclasses import replace

from ..._model.process import ChildProcess, Growth, Peak, ProcessMemory
from ..._model.records import Finding, Measurement
from ..._model.units import format_size
from ..views.peak import place_line, rises_line
from ..views.process import children_lines, process_change_lines
from .table import finding_lines
from .terminal import for_terminal, printable, shorten, show_path, signed_size, with_count

# The path of a row of growth that is no holder.
COPIED_PAGES = "<pages copied from the parent>"

_GROWN_ROWS, _SHRUNK_ROWS = 6, 2
_FINDINGS = 3
_PATH_WIDTH = 160
_SIZE_WIDTH = 11
_ROUNDING = 0.0005
_NOTABLE_RISE = 0.1


def watch_text(
    before: Measurement,
    after: Measurement,
    grown: Sequence[Growth],
    findings: Sequence[Finding],
    peak: Peak,
    peak_bytes: int,
    children: tuple[ChildProcess, ...],
) -> str:
    """`children` are as they were when the family was largest."""
    assert before.process and after.process
    lines = process_change_lines(before.process, after.process, si=False)
    for row in grown:
        if row.path == COPIED_PAGES:
            size = signed_size(row.delta_bytes, si=False)
            lines.append(f"Private {size} more: pages that it shared with its parent, and copied")
    size = f"{format_size(peak_bytes)} above the start"
    heading = f"Peak {size}" if peak.exact else f"Peak at least {size} (sampled)"
    lines.append(", ".join(filter(None, [heading, peak_place(peak)])))
    lines += _family_lines(before.process, after.process, peak, children)
    held = [row for row in grown if row.path != COPIED_PAGES]
    lines += ["", *growth_lines(held, after.total_bytes - before.total_bytes)]
    if rises := other_rises(peak, peak_bytes):
        lines += ["", rises]
    if findings:
        lines += ["", *finding_lines(findings, top=_FINDINGS, si=False)]
    return for_terminal("\n".join(lines))


def peak_place(peak: Peak) -> str:
    """Its line, with the source text. Empty if that is not known."""
    return f"{place_line(peak)}:  {printable(peak.source)}" if peak.source else place_line(peak)


def other_rises(peak: Peak, peak_bytes: int) -> str:
    """The lines under which memory rose. Empty if the peak's own line has nearly all of it."""
    elsewhere = sum(size for line, size in peak.rises.items() if line != peak.line)
    return rises_line(peak, si=False) if elsewhere > _NOTABLE_RISE * peak_bytes else ""


def _family_lines(
    before: ProcessMemory, after: ProcessMemory, peak: Peak, children: tuple[ChildProcess, ...]
) -> list[str]:
    """The children at the end, or at their largest: those of a pool are gone by then."""
    largest, when = after, "at the end"
    if children and (
        not after.children or (peak.with_children_bytes or 0) > (after.with_children_bytes or 0)
    ):
        largest = replace(after, children=children, with_children_bytes=peak.with_children_bytes)
        when = "at the largest sample"
    lines = children_lines(largest, si=False)
    if lines and largest.with_children_bytes and before.with_children_bytes:
        change = signed_size(largest.with_children_bytes - before.with_children_bytes, si=False)
        lines[0] = f"{lines[0].removesuffix(':')}; {change} {when}:"
    return lines


def growth_lines(grown: Sequence[Growth], whole: int) -> list[str]:
    """The objects' `whole` change, and under it the largest holders and the rest."""
    shown = [row for row in grown if row.delta_bytes > 0][:_GROWN_ROWS]
    shown += [row for row in grown if row.delta_bytes < 0][-_SHRUNK_ROWS:]
    if not shown:
        return [f"Objects {signed_size(whole, si=False)}; no holder stands out"]
    lines = [f"Objects {signed_size(whole, si=False)}, held by:"]
    for row in shown:
        lines.append(_row(row.delta_bytes, with_count(show_path(row.path, _PATH_WIDTH), row.count)))
        if row.mostly_in:
            inside = shorten(printable(row.mostly_in), _PATH_WIDTH)
            lines.append(f"{'':{_SIZE_WIDTH}}    mostly in {inside}")
    if abs(rest := whole - sum(row.delta_bytes for row in shown)) > _ROUNDING * abs(whole):
        lines.append(_row(rest, "elsewhere"))
    return lines


def _row(delta: int, text: str) -> str:
    return f"{signed_size(delta, si=False):>{_SIZE_WIDTH}}  {text}"
