"""Reports and diffs as GitHub-flavoured Markdown, short enough for a pull request."""

import re
from collections.abc import Iterable, Sequence

from .._model.diff_records import Change, Comparison
from .._model.records import Finding, Measurement
from .text.terminal import with_plain_symbols
from .views.change_rows import (
    ALIGN,
    HEADERS,
    folded_changes,
    more_changes_line,
    single_changes,
    size_cells,
)
from .views.labels import ROOT_LABEL, counted, printable, shorten, show_path, with_count
from .views.report_rows import (
    Column,
    Row,
    array_annotations,
    columns,
    folded_rows,
    node_annotations,
    rest_line,
    single_rows,
)
from .views.summary import (
    doubts_by_side,
    has_parts,
    has_peak,
    new_advice,
    saving_clause,
    shown_findings,
    summary_lines,
    total_lines,
)

_SHOWN_FINDINGS = 10
_SHOWN_NOTES = 50
_LONGEST_CODE = 200
_WORD = re.compile(r"`(?P<code>[^`]+)`(?P<end>[,.;:]?)(?!\S)|\S+")
_PLAIN_WORD = re.compile(r"""[("'+-]*(?:[^\W_]+(?:['-][^\W_]+|[.,][0-9]+)*%?|[→…×])?[)"',.;:]*""")


def code(text: str) -> str:
    """Text as a code span, in which nothing is markup, a link or a mention."""
    text = shorten(printable(text), _LONGEST_CODE)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    needs_room = text.strip() and (text[0] in "` " or text[-1] in "` ")
    return text and (f"{fence} {text} {fence}" if needs_room else f"{fence}{text}{fence}")


def prose(text: str) -> str:
    """Words that may be markup become code spans; a backslash would not stop links or mentions."""
    return " ".join(map(_word, _WORD.finditer(printable(text))))


def _word(found: re.Match[str]) -> str:
    if found["code"]:
        return code(found["code"]) + found["end"]
    if _PLAIN_WORD.fullmatch(found[0]):
        return found[0]
    return code(found[0].removesuffix(",")) + ("," if found[0].endswith(",") else "")


def pipe_table(headers: Sequence[str], rows: Iterable[Sequence[str]], align: str) -> str:
    """A table of cells that are already Markdown. `align` has an "l" or an "r" for each column."""
    rule = ["---:" if side == "r" else ":---" for side in align]
    lines = ([cell.replace("|", r"\|") for cell in row] for row in (headers, rule, *rows))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def report_markdown(report: Measurement, *, top: int | None, si: bool) -> str:
    """The `top` largest parts, or for None every array."""
    rows = single_rows(report, top) if top is None else folded_rows(report, top)
    blocks = _headline(summary_lines(report, si=si))
    blocks += [_row_table(report, rows.shown, si), rest_line(rows, si=si)]
    arrays = [row.arrays[0] for row in rows.shown if len(row.arrays) == 1]
    notes = node_annotations(report)
    notes += [(array.path, text) for array in arrays for text in array_annotations(array)]
    if notes:
        blocks.append(_note_table(notes, None if top is None else _SHOWN_NOTES))
    findings = _finding_list(report.findings, None if top is None else _SHOWN_FINDINGS, si)
    if not has_peak(report):
        return _document([*blocks, findings])
    from .text.peak import peak_markdown
    from .views.peak import last_snapshot_heading

    assert report.process
    parts = [last_snapshot_heading(report.process), *blocks] if has_parts(report) else []
    return _document([peak_markdown(report, si=si), findings, *parts])


def diff_markdown(diff: Comparison, listed: Sequence[Change], *, top: int | None, si: bool) -> str:
    """The `top` largest changes, folded, or for None every single one."""
    blocks = _headline(total_lines(diff, si=si))
    if not diff.exact:
        reasons = doubts_by_side(diff)
        blocks.append("\n".join(f"- {side}: {_finding(doubt, si)}" for side, doubt in reasons))
    rows = single_changes(listed) if top is None else folded_changes(diff, listed)
    shown = rows[:top]
    if shown:
        cells = (
            [_path(row.path, row.count), *size_cells(row, si=si), prose(row.note)] for row in shown
        )
        blocks.append(pipe_table(HEADERS, cells, ALIGN))
    if len(rows) > len(shown):
        blocks.append(more_changes_line(rows[len(shown) :], si=si))
    blocks.append(_finding_list(new_advice(diff), None, si))
    return _document(blocks)


def _document(blocks: list[str]) -> str:
    return with_plain_symbols("\n\n".join(filter(None, blocks)) + "\n")


def _headline(lines: list[str]) -> list[str]:
    return [f"**{prose(lines[0])}**", *map(prose, lines[1:])]


def _path(path: str, count: int = 1) -> str:
    return with_count(code(show_path(path)) if path else ROOT_LABEL, count)


def _row_table(report: Measurement, rows: Sequence[Row], si: bool) -> str:
    if not rows:
        return ""
    used = columns(report, rows, si=si)
    cells = (
        [_path(row.path, row.count), *(_cell(column, at) for column in used)]
        for at, row in enumerate(rows)
    )
    headers = ["path", *(column.header for column in used)]
    return pipe_table(headers, cells, "l" + "".join(column.align for column in used))


def _cell(column: Column, at: int) -> str:
    text = column.cells[at]
    if column.header == "shape":
        return text.replace("*", r"\*")
    return prose(text) if column.align == "l" else text


def _note_table(notes: list[tuple[str, str]], top: int | None) -> str:
    rows = [[_path(path), code(text)] for path, text in notes[:top]]
    rows += [[f"… {len(notes) - len(rows):,} more", ""]] if len(rows) < len(notes) else []
    return pipe_table(["path", "link, attribute or values"], rows, "ll")


def _finding_list(findings: Sequence[Finding], top: int | None, si: bool) -> str:
    shown = shown_findings(findings, top)
    lines = [f"- {_finding(finding, si)}" for finding in shown]
    if len(findings) > len(shown):
        lines.append(f"- … {counted(len(findings) - len(shown), 'more finding')}")
    return "\n".join(lines)


def _finding(finding: Finding, si: bool) -> str:
    place = f" at {_path(finding.path)}" if finding.path else ""
    return f"{code(finding.code)}{place}{saving_clause(finding, si=si)}: {prose(finding.message)}"
