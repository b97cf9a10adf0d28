"""The end of a test run: the summary for the terminal, the report file, and any errors."""

from pathlib import Path
from typing import Any

from .._base.errors import MemdigError
from .._render.text.terminal import for_terminal, grid, printable
from .report_file import write_report
from .results import ALIGN, NONE_CHECKED, Entry, entries_of, tables_of


def finish(
    outcomes: list[dict[str, Any]], readings: list[dict[str, Any]], report_path: Path | None
) -> tuple[list[str], list[str]]:
    """Write the report, if one is wanted. Returns lines for the terminal, and errors."""
    entries = entries_of(outcomes)
    tables = tables_of(entries, readings)
    grids = (
        grid(table.headers, [[printable(row.label), *row.cells] for row in table.rows], ALIGN)
        for table in tables
    )
    lines = ("\n\n".join(grids) or NONE_CHECKED).split("\n")
    errors = _name_clashes(entries)
    if report_path is not None:
        try:
            is_whole = write_report(report_path, entries, tables)
            lines.append(
                f"Wrote {report_path}" + ("" if is_whole else ", as much as fits in 1 MiB")
            )
        except MemdigError as cause:
            errors.append(f"ERROR: {cause}")
    return list(map(for_terminal, lines)), list(map(for_terminal, errors))


def _name_clashes(entries: list[Entry]) -> list[str]:
    """Checks that spoilt each other's baselines. Some file systems ignore case."""
    first: dict[str, Entry] = {}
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
