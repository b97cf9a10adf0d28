"""A report as a table, with its totals and findings."""

import textwrap
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

from ..._model.records import Finding, Measurement, doubts
from ..._model.units import format_size
from ..views.annotations import array_annotations, node_annotations
from ..views.cells import short_type
from ..views.next_step import next_step_lines
from ..views.process import process_lines
from ..views.report_rows import Row, Rows, folded_rows, other_bytes_matter, single_rows
from ..views.roles import role_lines
from ..views.row_columns import columns, rest_line
from .terminal import (
    PROMPT_PATH_WIDTH,
    PROMPT_ROWS,
    counted,
    for_terminal,
    grid,
    printable,
    shorten,
    show_path,
)

_SHOWN_TYPES = 4
_SHOWN_FINDINGS = 5
_LINE_WIDTH = 100
_CELL_WIDTHS = {"shape": 24, "dtype": 24, "type": 24, "note": 60}


def first_screen(report: Measurement) -> str:
    """What a report shows at a prompt."""
    text = table(report, top=PROMPT_ROWS, si=False, path_width=PROMPT_PATH_WIDTH, fold=True)
    return "\n\n".join([text, *next_step_lines(report)])


def table(
    report: Measurement, *, top: int | None, si: bool, path_width: int | None, fold: bool = False
) -> str:
    """The `top` largest arrays, or with `fold` parts; then the totals; then the findings."""
    rows = folded_rows(report, top) if fold else single_rows(report, top)
    totals = summary_lines(report, si=si)
    if other_bytes_matter(report) and report.by_type and "disk" not in report.by_kind:
        totals.append(_type_line(report, si))
    most_findings = None if top is None else _SHOWN_FINDINGS
    blocks = [
        _row_lines(report, rows, si, path_width),
        _annotation_lines(report, top),
        totals,
        finding_lines(report.findings, top=most_findings, si=si),
    ]
    return for_terminal("\n\n".join("\n".join(lines) for lines in blocks if lines))


def summary_lines(report: Measurement, *, si: bool) -> list[str]:
    """The totals, what they are for, where they live, and whether they can be trusted."""
    total = format_size(report.total_bytes, si=si)
    if not report.complete:
        total = f"at least {total} (incomplete)"
    elif total_is_estimate(report):
        total = f"about {total}"
    if report.arrays:
        held = format_size(report.array_bytes, si=si)
        arrays = f"{held} in {counted(len(report.arrays), 'array')}"
        logical = format_size(report.logical_bytes, si=si)
        if logical != held:
            arrays += f" ({logical} {'loaded' if _is_on_disk(report) else 'as copies'})"
        other = format_size(report.total_bytes - report.array_bytes, si=si)
        lines = [f"Total {total}: {arrays}, {other} other"]
    else:
        lines = [f"Total {total}, no arrays"]
    if report.process:
        lines += map(printable, process_lines(report.process, si=si))
    lines += role_lines(report, si=si)
    if set(report.by_kind) - {"heap"}:
        kinds = (f"{kind} {format_size(size, si=si)}" for kind, size in report.by_kind.items())
        lines.append(printable(f"Where: {', '.join(kinds)}"))
    return lines


def total_is_estimate(report: Measurement) -> bool:
    """A file's size is known, even where that of a part of it is not."""
    return any(not (_is_on_disk(report) and doubt.path) for doubt in doubts(report.findings))


def shown_findings(findings: Sequence[Finding], top: int | None) -> list[Finding]:
    """The `top` first findings. A doubt about the total is never crowded out by advice."""
    shown = list(findings[:top])
    return shown if doubts(shown) else shown + doubts(findings)[:1]


def saving_clause(finding: Finding, *, si: bool) -> str:
    return f", saves {format_size(finding.saving_bytes, si=si)}" if finding.saving_bytes else ""


def finding_lines(findings: Sequence[Finding], *, top: int | None, si: bool) -> list[str]:
    shown, lines = shown_findings(findings, top), []
    for message, alike in groupby(shown, attrgetter("message")):
        for finding in alike:
            place = f" at {show_path(finding.path, 60)}" if finding.path else ""
            lines.append(f"{printable(finding.code)}{place}{saving_clause(finding, si=si)}:")
        lines += textwrap.wrap(
            printable(message),
            _LINE_WIDTH,
            initial_indent="  ",
            subsequent_indent="  ",
            break_on_hyphens=False,
        )
    if len(findings) > len(shown):
        lines.append(f"… {counted(len(findings) - len(shown), 'more finding')}")
    return list(map(for_terminal, lines))


def _is_on_disk(report: Measurement) -> bool:
    return set(report.by_kind) == {"disk"}


def _row_lines(report: Measurement, rows: Rows, si: bool, path_width: int | None) -> list[str]:
    def fit(text: str, header: str) -> str:
        text = printable(text)
        return shorten(text, _CELL_WIDTHS.get(header, len(text))) if path_width else text

    lines = []
    if rows.shown:
        used = columns(report, rows.shown, si=si)
        cells = [
            [row.label(path_width), *(fit(column.cells[at], column.header) for column in used)]
            for at, row in enumerate(rows.shown)
        ]
        headers = ["path", *(column.header for column in used)]
        drawn = grid(headers, cells, "l" + "".join(column.align for column in used)).split("\n")
        lines = drawn[:2]
        for row, line in zip(rows.shown, drawn[2:], strict=True):
            lines += [line, *_detail_lines(row)]
    return [*lines, rest] if (rest := rest_line(rows, si=si)) else lines


def _detail_lines(row: Row) -> list[str]:
    texts = array_annotations(row.arrays[0]) if len(row.arrays) == 1 else []
    return [shorten(printable(f"  {text}"), 2 * _LINE_WIDTH) for text in texts]


def _annotation_lines(report: Measurement, top: int | None) -> list[str]:
    """A store's links, and the attributes of its groups."""
    found = node_annotations(report)
    lines = [f"{show_path(path)} {printable(text)}" for path, text in found[:top]]
    if len(found) > len(lines):
        lines.append(f"… {len(found) - len(lines):,} more links and attributes")
    return lines


def _type_line(report: Measurement, si: bool) -> str:
    types = [(shorten(short_type(name), 24), size) for name, size in report.by_type.items()]
    if len(rest := types[_SHOWN_TYPES:]) > 1:
        types[_SHOWN_TYPES:] = [(f"{len(rest):,} more", sum(size for _, size in rest))]
    return f"By type: {', '.join(f'{name} {format_size(size, si=si)}' for name, size in types)}"
