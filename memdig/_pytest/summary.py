"""The footprints of a whole test run, for the terminal and as Markdown or HTML."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._api.diffs import combine, diff
from .._api.report import Report
from .._base.errors import MemdigError
from .._base.files import make_folder_for, write_text
from .._diff.changes import compare
from .._model.records import FrozenDict, Node
from .._model.units import format_size
from .._render import markdown
from .._render.changes import growth
from .._render.grid import grid
from .._render.page.document import diff_page, static_table
from .._render.terminal import printable
from .._saved.reader import parse_saved
from .outcome import Outcome

_TITLE = "Memory footprints"
_NONE_CHECKED = "No footprints were checked."
_HEADERS = ("footprint", "size", "baseline", "change", "status")
_ALIGN = "lrrrl"
_SHOWN_ROWS = 10

_NOTHING = Report(
    total_bytes=0,
    array_bytes=0,
    logical_bytes=0,
    by_kind=FrozenDict(),
    by_type=FrozenDict(),
    arrays=(),
    findings=(),
    root=Node(path="", type="", retained_bytes=0),
)


@dataclass(frozen=True)
class _Entry:
    label: str
    outcome: Outcome
    before: Report | None
    after: Report

    def cells(self) -> list[str]:
        """The cells after the label."""
        size = self.after.total_bytes
        status = self.outcome.status
        for name, side in (("size", self.after), ("baseline", self.before)):
            if side is not None and not side.exact and status != "incomplete":
                status += f", {name} {'estimated' if side.complete else 'incomplete'}"
        if self.before is None:
            return [format_size(size), "-", "-", status]
        was = self.before.total_bytes
        return [format_size(size), format_size(was), growth(was, size, si=False), status]


def finish(found: list[dict[str, Any]], report_path: Path | None) -> tuple[list[str], list[str]]:
    """Write the report, if one is wanted. Returns lines for the terminal, and errors."""
    outcomes = sorted((Outcome(**values) for values in found), key=lambda o: (o.file, o.test))
    entries = _entries(outcomes)
    rows = [[printable(entry.label), *entry.cells()] for entry in entries]
    lines = grid(_HEADERS, rows, _ALIGN).split("\n") if rows else [_NONE_CHECKED]
    errors = _name_clashes(entries)
    if report_path is not None:
        try:
            _write_report(report_path, entries)
            lines.append(f"Wrote {report_path}")
        except MemdigError as cause:
            errors.append(f"ERROR: {cause}")
    return lines, errors


def _entries(outcomes: list[Outcome]) -> list[_Entry]:
    def parsed(text: str) -> Report:
        return Report._of(parse_saved(text, "a footprint"))

    entries: dict[str, _Entry] = {}
    for outcome in outcomes:
        label = start = f"{Path(outcome.file).parent.name}::{outcome.name}"
        repeats = 1
        while label in entries:
            repeats += 1
            label = f"{start} ({repeats})"
        before = None if outcome.before is None else parsed(outcome.before)
        entries[label] = _Entry(label, outcome, before, parsed(outcome.after))
    return list(entries.values())


def _name_clashes(entries: list[_Entry]) -> list[str]:
    """Checks that spoilt each other's baselines. Some file systems ignore case."""
    first: dict[str, _Entry] = {}
    errors = []
    for entry in (entry for entry in entries if entry.outcome.written):
        other = first.setdefault(entry.outcome.file.casefold(), entry)
        if other.outcome.file != entry.outcome.file:
            fault = f"{other.outcome.file} and {entry.outcome.file}, which differ only in case"
        elif other.after.total_bytes != entry.after.total_bytes:
            fault = f"different sizes to {entry.outcome.file}"
        else:
            continue
        error = (
            f"ERROR: {other.outcome.test} and {entry.outcome.test} wrote {fault}. "
            "Give each footprint its own name, and update again."
        )
        errors.append(printable(error))
    return errors


def _write_report(path: Path, entries: list[_Entry]) -> None:
    make_folder_for(path)
    is_html = path.suffix.lower() in (".html", ".htm")
    write_text(path, _as_html(entries) if is_html else _as_markdown(entries))


def _as_markdown(entries: list[_Entry]) -> str:
    rows = [[markdown.code(entry.label), *entry.cells()] for entry in entries]
    for row, entry in zip(rows, entries, strict=True):
        row[-1] = row[-1] if entry.outcome.passed else f"**{row[-1]}**"
    table = markdown.pipe_table(_HEADERS, rows, _ALIGN) if rows else _NONE_CHECKED
    blocks = [f"## {_TITLE}\n", f"{table}\n"]
    for entry in sorted(entries, key=lambda entry: entry.outcome.passed):
        change = None if entry.before is None else diff(entry.before, entry.after)
        if change is None or change.changes or not change.exact:
            blocks.append(f"### {markdown.code(entry.label)}\n")
            blocks.append((change or entry.after).to_markdown(top=_SHOWN_ROWS))
    return "\n".join(blocks)


def _as_html(entries: list[_Entry]) -> str:
    before = {entry.label: entry.before for entry in entries if entry.before is not None}
    after = {entry.label: entry.after for entry in entries}
    change = diff(*(combine(side) if side else _NOTHING for side in (before, after)))
    rows = compare(change.before, change.after, unchanged=True)
    table = static_table(_HEADERS, ([e.label, *e.cells()] for e in entries), _ALIGN)
    preface = table if entries else f"<p>{_NONE_CHECKED}</p>"
    return diff_page(change, rows, rows, title=_TITLE, si=False, preface=preface)
