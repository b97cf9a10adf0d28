"""The checks of a whole test run, as the rows of its summary."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._api.report import Report
from .._budgets.ledger import Reading
from .._model.units import format_size
from .._render.text.changes import growth
from .._saved.reader import parse_saved
from .outcome import Outcome

ALIGN = "lrrrl"
NONE_CHECKED = "No footprints were checked."


@dataclass(frozen=True)
class Entry:
    label: str
    outcome: Outcome
    before: Report | None
    after: Report


@dataclass(frozen=True)
class Row:
    label: str
    cells: list[str]
    passed: bool


@dataclass(frozen=True)
class Table:
    headers: tuple[str, ...]
    rows: list[Row]


def entries_of(found: list[dict[str, Any]]) -> list[Entry]:
    def parsed(text: str) -> Report:
        return Report._of(parse_saved(text, "a footprint"))

    entries: dict[str, Entry] = {}
    for outcome in sorted((Outcome(**values) for values in found), key=lambda o: (o.file, o.test)):
        label = start = f"{Path(outcome.file).parent.name}::{outcome.name}"
        repeats = 1
        while label in entries:
            repeats += 1
            label = f"{start} ({repeats})"
        before = None if outcome.before is None else parsed(outcome.before)
        entries[label] = Entry(label, outcome, before, parsed(outcome.after))
    return list(entries.values())


def tables_of(entries: list[Entry], found: list[dict[str, Any]]) -> list[Table]:
    """One for the footprints and one for the peaks and leaks, if there are any."""
    readings = sorted((Reading(**values) for values in found), key=lambda r: (r.test, r.line))
    tables = [
        Table(("footprint", "size", "baseline", "change", "status"), [*map(_footprint, entries)]),
        Table(("test", "check", "measured", "limit", "status"), [*map(_reading, readings)]),
    ]
    return [table for table in tables if table.rows]


def _footprint(entry: Entry) -> Row:
    size, status = entry.after.total_bytes, entry.outcome.status
    for name, side in (("size", entry.after), ("baseline", entry.before)):
        if side is not None and not side.exact and status != "incomplete":
            status += f", {name} {'estimated' if side.complete else 'incomplete'}"
    compared = ["-", "-"]
    if entry.before is not None:
        was = entry.before.total_bytes
        compared = [format_size(was), growth(was, size, si=False)]
    return Row(entry.label, [format_size(size), *compared, status], entry.outcome.passed)


def _reading(reading: Reading) -> Row:
    sizes = map(format_size, (reading.size, reading.limit))
    file, _, test = reading.test.partition("::")
    label = f"{Path(file).stem}::{test}, line {reading.line}"
    return Row(label, [reading.check, *sizes, reading.status], reading.passed)
