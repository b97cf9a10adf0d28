"""A report as a table of arrays, with its totals and findings."""

import textwrap
from collections.abc import Callable, Sequence

from .._model.records import ArrayInfo, Finding, Measurement, doubts
from .._model.units import format_size
from .annotations import array_annotations, node_annotations
from .grid import grid
from .terminal import counted, printable, shorten, show_path, show_shape

_SHOWN_TYPES = 6
_SHOWN_FINDINGS = 5
_LINE_WIDTH = 100
_FEW_BYTES = 16 * 1024


def table(report: Measurement, *, top: int | None, si: bool, path_width: int | None) -> str:
    """The `top` largest arrays, then the totals, then the findings."""
    parts = []
    if report.arrays:
        parts.append(_array_rows(report, top, si, path_width))
    if annotations := _annotation_lines(report, top):
        parts.append("\n".join(annotations))
    other = report.total_bytes - report.array_bytes - report.by_kind.get("disk", 0)
    if other > (max(report.array_bytes, _FEW_BYTES) if report.arrays else 0) and report.by_type:
        parts.append(_type_rows(report, si))
    parts.append("\n".join(summary_lines(report, si=si)))
    if report.findings:
        shown = None if top is None else _SHOWN_FINDINGS
        parts.append("\n".join(finding_lines(report.findings, top=shown, si=si)))
    return "\n\n".join(parts)


def summary_lines(report: Measurement, *, si: bool) -> list[str]:
    """The totals, where they live, and whether they can be trusted."""
    total = format_size(report.total_bytes, si=si)
    if not report.complete:
        total = f"at least {total} (incomplete)"
    elif not report.exact:
        total = f"about {total}"
    if report.arrays:
        held = format_size(report.array_bytes, si=si)
        arrays = f"{held} in {counted(len(report.arrays), 'array')}"
        logical = format_size(report.logical_bytes, si=si)
        if logical != held:
            arrays += f" ({logical} of elements)"
        other = format_size(report.total_bytes - report.array_bytes, si=si)
        lines = [f"Total {total}: {arrays}, {other} other"]
    else:
        lines = [f"Total {total}, no arrays"]
    if set(report.by_kind) - {"heap"}:
        kinds = (f"{kind} {format_size(size, si=si)}" for kind, size in report.by_kind.items())
        lines.append(printable(f"Where: {', '.join(kinds)}"))
    return lines


def shown_findings(findings: Sequence[Finding], top: int | None) -> list[Finding]:
    """The `top` first findings. A doubt about the total is never crowded out by advice."""
    shown = list(findings[:top])
    return shown if doubts(shown) else shown + doubts(findings)[:1]


def saving_clause(finding: Finding, *, si: bool) -> str:
    return f", saves {format_size(finding.saving_bytes, si=si)}" if finding.saving_bytes else ""


def finding_lines(findings: Sequence[Finding], *, top: int | None, si: bool) -> list[str]:
    shown, lines = shown_findings(findings, top), []
    for finding in shown:
        saves = saving_clause(finding, si=si)
        lines.append(f"{printable(finding.code)} at {show_path(finding.path, 60)}{saves}:")
        lines += textwrap.wrap(
            printable(finding.message),
            _LINE_WIDTH,
            initial_indent="  ",
            subsequent_indent="  ",
            break_on_hyphens=False,
        )
    if len(findings) > len(shown):
        lines.append(f"… {counted(len(findings) - len(shown), 'more finding')}")
    return lines


def _array_rows(report: Measurement, top: int | None, si: bool, path_width: int | None) -> str:
    arrays = report.arrays[:top]
    columns = _columns(report, arrays, si, path_width)
    cells = [[cell(array) for _, _, cell in columns] for array in arrays]
    # An optional column that is empty in every row is left out.
    used = [at for at in range(len(columns)) if at < 4 or any(row[at] for row in cells)]
    lines = grid(
        [columns[at][0] for at in used],
        [[row[at] for at in used] for row in cells],
        "".join(columns[at][1] for at in used),
    ).split("\n")
    header, rows = lines[:2], lines[2:]
    lines = header
    for array, row in zip(arrays, rows, strict=True):
        lines += [row, *_detail_lines(array)]
    if hidden := len(report.arrays) - len(arrays):
        rest = report.array_bytes - sum(array.held_bytes for array in arrays)
        lines.append(f"… {hidden:,} more, {format_size(rest, si=si)}")
    return "\n".join(lines)


def _columns(
    report: Measurement, arrays: Sequence[ArrayInfo], si: bool, path_width: int | None
) -> list[tuple[str, str, Callable[[ArrayInfo], str]]]:
    def size(count: int | None) -> str:
        return "unknown" if count is None else format_size(count, si=si)

    def stat(name: str) -> Callable[[ArrayInfo], str]:
        return lambda array: show_number(getattr(array.stats, name, None))

    def fit(text: str) -> str:
        return printable(text) if path_width is None else shorten(printable(text), 24)

    on_disk = set(report.by_kind) == {"disk"}
    differs = any(array.nbytes != array.held_bytes for array in arrays)
    mixed = len(report.by_kind) > 1
    return [
        ("path", "l", lambda array: show_path(array.path, path_width)),
        ("shape", "l", lambda array: fit(show_shape(array.shape))),
        ("dtype", "l", lambda array: fit(array.dtype or "")),
        ("stored" if on_disk else "held", "r", lambda array: size(array.held_bytes)),
        ("elements", "r", lambda array: size(array.nbytes) if differs else ""),
        *((name, "r", stat(name)) for name in ("min", "max", "mean", "std")),
        ("note", "l", lambda array: printable(array_note(array, show_kind=mixed))),
    ]


def show_number(value: float | None) -> str:
    if value is None:
        return ""
    return str(value) if isinstance(value, int) else f"{value:.4g}"


def array_note(array: ArrayInfo, *, show_kind: bool) -> str:
    """What is unusual about an array, in a few words."""
    notes = []
    if array.is_view:
        notes.append("view")
    if show_kind and array.kind != "heap":
        notes.append(array.kind)
    if array.aliases:
        more = f" +{len(array.aliases) - 1}" if len(array.aliases) > 1 else ""
        notes.append(f"also {show_path(array.aliases[0], 28)}{more}")
    if array.storage and array.storage.chunks:
        notes.append(f"chunks {array.storage.chunks}")
    if array.storage and array.storage.filters:
        notes.append("+".join(array.storage.filters))
    if array.stats and array.stats.nan_count:
        notes.append(f"{array.stats.nan_count:,} NaN")
    if array.stats and array.stats.inf_count:
        notes.append(f"{array.stats.inf_count:,} inf")
    return ", ".join(notes)


def _detail_lines(array: ArrayInfo) -> list[str]:
    return [shorten(printable(f"  {text}"), 2 * _LINE_WIDTH) for text in array_annotations(array)]


def _annotation_lines(report: Measurement, top: int | None) -> list[str]:
    """A store's links, and the attributes of its groups."""
    found = node_annotations(report)
    lines = [f"{show_path(path)} {printable(text)}" for path, text in found[:top]]
    if len(found) > len(lines):
        lines.append(f"… {len(found) - len(lines):,} more links and attributes")
    return lines


def _type_rows(report: Measurement, si: bool) -> str:
    types = list(report.by_type.items())
    rows = [
        [show_path(name, 60), format_size(size, si=si), f"{size / report.total_bytes:.0%}"]
        for name, size in types[:_SHOWN_TYPES]
    ]
    text = grid(["type", "size", "share"], rows, "lrr")
    if rest := types[_SHOWN_TYPES:]:
        text += f"\n… {len(rest):,} more, {format_size(sum(size for _, size in rest), si=si)}"
    return text
