"""A report as a table, with its totals and findings."""

from ..._model.process import IMPORTED_CODE
from ..._model.records import Measurement
from ..._model.units import format_size
from ..views.labels import PROMPT_ROWS, printable, short_type, shorten, show_path
from ..views.report_rows import (
    Row,
    Rows,
    array_annotations,
    columns,
    folded_rows,
    node_annotations,
    other_bytes_matter,
    rest_line,
    single_rows,
)
from ..views.summary import has_parts, has_peak, next_step_lines, summary_lines
from .findings import finding_lines
from .terminal import LINE_WIDTH, PROMPT_PATH_WIDTH, for_terminal, grid

__all__ = ["finding_lines", "first_screen", "table", "with_findings"]

_SHOWN_TYPES = 4
_SHOWN_FINDINGS = 5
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
    blocks = [_row_lines(report, rows, si, path_width), _annotation_lines(report, top), totals]
    return with_findings(report, blocks, top=None if top is None else _SHOWN_FINDINGS, si=si)


def with_findings(
    report: Measurement, blocks: list[list[str]], *, top: int | None = _SHOWN_FINDINGS, si: bool
) -> str:
    """The whole text of a report, given the blocks of lines about its parts."""
    findings = finding_lines(report.findings, top=top, si=si)
    if has_peak(report):
        from ..views.peak import last_snapshot_heading
        from .peak import peak_text

        assert report.process
        parts = [[last_snapshot_heading(report.process)], *blocks] if has_parts(report) else []
        blocks = [[peak_text(report, si=si)], findings, *parts]
    else:
        blocks = [*blocks, findings]
    return for_terminal("\n\n".join("\n".join(lines) for lines in blocks if lines))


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
    return [shorten(printable(f"  {text}"), 2 * LINE_WIDTH) for text in texts]


def _annotation_lines(report: Measurement, top: int | None) -> list[str]:
    """A store's links, and the attributes of its groups."""
    found = node_annotations(report)
    lines = [f"{show_path(path)} {printable(text)}" for path, text in found[:top]]
    if len(found) > len(lines):
        lines.append(f"… {len(found) - len(lines):,} more links and attributes")
    return lines


def _type_line(report: Measurement, si: bool) -> str:
    types = [(shorten(short_type(name), 24), size) for name, size in report.by_type.items()]
    if report.process:  # the process's line has "code" too, for another figure
        types = [(IMPORTED_CODE if name == "code" else name, size) for name, size in types]
    if len(rest := types[_SHOWN_TYPES:]) > 1:
        types[_SHOWN_TYPES:] = [(f"{len(rest):,} more", sum(size for _, size in rest))]
    return f"By type: {', '.join(f'{name} {format_size(size, si=si)}' for name, size in types)}"
