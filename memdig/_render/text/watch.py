"""What a block did to the process's memory, in one screen."""

from collections.abc import Sequence

from ..._model.process import Growth
from ..._model.records import Finding, Measurement
from ..._model.units import format_size
from ..views.process import process_change_lines
from .table import finding_lines
from .terminal import for_terminal, printable, shorten, show_path, signed_size, with_count

_GROWN_ROWS, _SHRUNK_ROWS = 6, 2
_FINDINGS = 3
_PATH_WIDTH = 160
_SIZE_WIDTH = 11
_ROUNDING = 0.0005


def watch_text(
    before: Measurement,
    after: Measurement,
    grown: Sequence[Growth],
    findings: Sequence[Finding],
    peak: int,
    is_peak_exact: bool,
) -> str:
    assert before.process and after.process
    lines = process_change_lines(before.process, after.process, si=False)
    lines += [f"Peak {'' if is_peak_exact else 'at least '}{format_size(peak)} above the start", ""]
    lines += growth_lines(grown, after.total_bytes - before.total_bytes)
    if findings:
        lines += ["", *finding_lines(findings, top=_FINDINGS, si=False)]
    return for_terminal("\n".join(lines))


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
