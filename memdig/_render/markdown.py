"""Reports and diffs as GitHub-flavoured Markdown, short enough for a pull request."""

import re
from collections.abc import Iterable, Sequence

from .._model.diff_records import Change, Comparison
from .._model.records import ArrayInfo, Finding, Measurement
from .._model.units import format_size
from . import changes
from .annotations import array_annotations, node_annotations
from .table import array_note, saving_clause, show_number, shown_findings, summary_lines
from .terminal import ROOT_LABEL, counted, printable, shorten, show_shape
from .tree import outline, short_type

_SHOWN_FINDINGS = 10
_SHOWN_NOTES = 50
_SHOWN_PARTS = 6
_LONGEST_CODE = 200
_STATS = ("min", "max", "mean", "std")
_WORD = re.compile(r"`(?P<code>[^`]+)`(?P<end>[,.;:]?)(?!\S)|\S+")
_PLAIN_WORD = re.compile(r"""[("'+-]*(?:[^\W_]+(?:['-][^\W_]+|[.,][0-9]+)*%?|[→…×])?[)"',.;:]*""")


def code(text: str) -> str:
    """Text as a code span, in which nothing is markup, a link or a mention."""
    text = shorten(printable(text), _LONGEST_CODE)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    needs_room = text.strip() and (text[0] in "` " or text[-1] in "` ")
    return text and (f"{fence} {text} {fence}" if needs_room else f"{fence}{text}{fence}")


def prose(text: str) -> str:
    """A sentence that may quote users' text. A backslash would not stop a link or a mention."""
    return " ".join(map(_word, _WORD.finditer(printable(text))))


def _word(found: re.Match[str]) -> str:
    if found["code"]:
        return code(found["code"]) + found["end"]
    return found[0] if _PLAIN_WORD.fullmatch(found[0]) else code(found[0])


def pipe_table(headers: Sequence[str], rows: Iterable[Sequence[str]], align: str) -> str:
    """A table of cells that are already Markdown. `align` has an "l" or an "r" for each column."""
    rule = ["---:" if side == "r" else ":---" for side in align]
    lines = ([cell.replace("|", r"\|") for cell in row] for row in (headers, rule, *rows))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def report_markdown(report: Measurement, *, top: int | None, si: bool) -> str:
    blocks = _headline(summary_lines(report, si=si))
    if report.array_bytes * 2 < report.total_bytes and report.root.children:
        blocks.append(_parts_table(report, si))
    arrays = report.arrays[:top]
    if arrays:
        blocks.append(_array_table(arrays, si, show_kind=len(report.by_kind) > 1))
    if hidden := len(report.arrays) - len(arrays):
        rest = report.array_bytes - sum(array.held_bytes for array in arrays)
        blocks.append(f"… {hidden:,} more, {format_size(rest, si=si)}")
    notes = node_annotations(report)
    notes += [(array.path, text) for array in arrays for text in array_annotations(array)]
    if notes:
        shown = notes[: None if top is None else _SHOWN_NOTES]
        rows = [[_path(path), code(text)] for path, text in shown]
        rows += [[f"… {len(notes) - len(shown):,} more", ""]] if len(shown) < len(notes) else []
        blocks.append(pipe_table(["path", "link, attribute or values"], rows, "ll"))
    if report.findings:
        blocks.append(_finding_list(report.findings, None if top is None else _SHOWN_FINDINGS, si))
    return "\n\n".join(blocks) + "\n"


def diff_markdown(diff: Comparison, rows: Sequence[Change], *, top: int | None, si: bool) -> str:
    blocks = _headline(changes.total_lines(diff, si=si))
    if not diff.exact:
        reasons = changes.doubts_by_side(diff)
        blocks.append("\n".join(f"- {side}: {_finding(doubt, si)}" for side, doubt in reasons))
    shown = rows[:top]
    if shown:
        cells = (
            [_path(row.path), *changes.size_cells(row, si=si), prose(changes.change_note(row))]
            for row in shown
        )
        blocks.append(pipe_table(changes.HEADERS, cells, changes.ALIGN))
    if len(rows) > len(shown):
        blocks.append(changes.rest_line(rows[len(shown) :], si=si))
    return "\n\n".join(blocks) + "\n"


def _headline(lines: list[str]) -> list[str]:
    return [f"**{prose(lines[0])}**", *map(prose, lines[1:])]


def _path(path: str) -> str:
    return code(path) or ROOT_LABEL


def _parts_table(report: Measurement, si: bool) -> str:
    """Where the bytes are, for a report whose arrays do not say."""
    branch = outline(report.root, depth=1, cutoff=0.01, top=_SHOWN_PARTS)
    nodes = [child.node for child in branch.children]
    parts = [(_path(n.path), prose(short_type(n.type)), n.retained_bytes) for n in nodes]
    parts.append(("the rest", "", report.total_bytes - sum(n.retained_bytes for n in nodes)))
    rows = (
        [path, kind, format_size(size, si=si), f"{size / report.total_bytes:.0%}"]
        for path, kind, size in parts
    )
    return pipe_table(["part", "type", "retained", "share"], rows, "llrr")


def _array_table(arrays: Sequence[ArrayInfo], si: bool, *, show_kind: bool) -> str:
    def size(count: int | None) -> str:
        return "unknown" if count is None else format_size(count, si=si)

    differs = any(array.nbytes != array.held_bytes for array in arrays)
    headers = ["path", "shape", "dtype", "held", "elements", *_STATS, "note"]
    rows = [
        [
            _path(array.path),
            show_shape(array.shape),
            prose(array.dtype or ""),
            size(array.held_bytes),
            size(array.nbytes) if differs else "",
            *(show_number(getattr(array.stats, name, None)) for name in _STATS),
            prose(array_note(array, show_kind=show_kind)),
        ]
        for array in arrays
    ]
    used = [at for at in range(len(headers)) if any(row[at] for row in rows)]
    return pipe_table(
        [headers[at] for at in used],
        ([row[at] for at in used] for row in rows),
        "".join("lllrrrrrrl"[at] for at in used),
    )


def _finding_list(findings: Sequence[Finding], top: int | None, si: bool) -> str:
    shown = shown_findings(findings, top)
    lines = [f"- {_finding(finding, si)}" for finding in shown]
    if len(findings) > len(shown):
        lines.append(f"- … {counted(len(findings) - len(shown), 'more finding')}")
    return "\n".join(lines)


def _finding(finding: Finding, si: bool) -> str:
    saves = saving_clause(finding, si=si)
    return f"{code(finding.code)} at {_path(finding.path)}{saves}: {prose(finding.message)}"
