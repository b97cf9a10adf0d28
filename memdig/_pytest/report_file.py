"""The file that `--memdig-report` names: HTML, Markdown, or GitHub's summary of a step."""

import os
from pathlib import Path

from .._api.diffs import combine, diff
from .._api.report import NOTHING
from .._base.files import file_error, make_folder_for, write_text
from .._diff.changes import compare
from .._render import markdown
from .._render.html.document import diff_page, static_table
from .results import ALIGN, NONE_CHECKED, Entry, Table

_TITLE = "Memory footprints"
_SHOWN_ROWS = 10
# GitHub drops the whole summary of a step that writes more.
_STEP_SUMMARY_BYTES = 1024 * 1024
_CUT = "\nThe rest is left out, to keep within GitHub's limit of 1 MiB.\n"


def write_report(path: Path, entries: list[Entry], tables: list[Table]) -> bool:
    """Returns whether all of it was written."""
    make_folder_for(path)
    step_summary = os.environ.get("GITHUB_STEP_SUMMARY")
    if step_summary and os.path.realpath(step_summary) == os.path.realpath(path):
        return _append(path, _markdown_pieces(entries, tables))
    is_html = path.suffix.lower() in (".html", ".htm")
    text = _html(entries, tables) if is_html else "".join(_markdown_pieces(entries, tables))
    write_text(path, text)
    return True


def _append(path: Path, pieces: list[str]) -> bool:
    """Other commands of the step write here too, so their text stays, and counts to the limit."""
    try:
        with open(path, "ab") as stream:
            room = _STEP_SUMMARY_BYTES - stream.tell() - len(_CUT) - 1
            for piece in ["\n\n" if stream.tell() else "", *pieces]:
                content = piece.encode(errors="backslashreplace")
                if len(content) > room:
                    stream.write(_CUT.encode() if room >= 0 else b"")
                    return False
                room -= stream.write(content)
    except OSError as cause:
        raise file_error("write", str(path), cause) from cause
    return True


def _markdown_pieces(entries: list[Entry], tables: list[Table]) -> list[str]:
    """The text can be cut between any two. Failures come first, so that they are the last to go."""
    pieces = [f"## {_TITLE}\n"] if tables else [f"## {_TITLE}\n\n{NONE_CHECKED}\n"]
    for table in tables:
        rows = [
            [markdown.code(row.label), *cells, status if row.passed else f"**{status}**"]
            for row in sorted(table.rows, key=lambda row: row.passed)
            for *cells, status in [row.cells]
        ]
        header, rule, *lines = markdown.pipe_table(table.headers, rows, ALIGN).split("\n")
        pieces += [f"\n{header}\n{rule}\n", *(f"{line}\n" for line in lines)]
    for entry in sorted(entries, key=lambda entry: entry.outcome.passed):
        change = None if entry.before is None else diff(entry.before, entry.after)
        if change is None or change.changes or not change.exact:
            details = (change or entry.after).to_markdown(top=_SHOWN_ROWS)
            pieces.append(f"\n### {markdown.code(entry.label)}\n\n{details}")
    return pieces


def _html(entries: list[Entry], tables: list[Table]) -> str:
    before = {entry.label: entry.before for entry in entries if entry.before is not None}
    after = {entry.label: entry.after for entry in entries}
    change = diff(*(combine(side) if side else NOTHING for side in (before, after)))
    rows = compare(change.before, change.after, unchanged=True)
    preface = "".join(
        static_table(table.headers, ([row.label, *row.cells] for row in table.rows), ALIGN)
        for table in tables
    )
    preface = preface or f"<p>{NONE_CHECKED}</p>"
    return diff_page(change, rows, title=_TITLE, si=False, preface=preface)
