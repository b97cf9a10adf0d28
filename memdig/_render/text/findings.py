"""Findings as wrapped paragraphs."""

import textwrap
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

from ..._model.records import Finding
from ..views.labels import counted, printable, show_path
from ..views.summary import saving_clause, shown_findings
from .terminal import LINE_WIDTH, for_terminal


def finding_lines(findings: Sequence[Finding], *, top: int | None, si: bool) -> list[str]:
    shown, lines = shown_findings(findings, top), []
    for message, alike in groupby(shown, attrgetter("message")):
        for finding in alike:
            place = f" at {show_path(finding.path, 60)}" if finding.path else ""
            lines.append(f"{printable(finding.code)}{place}{saving_clause(finding, si=si)}:")
        lines += textwrap.wrap(
            printable(message),
            LINE_WIDTH,
            initial_indent="  ",
            subsequent_indent="  ",
            break_on_hyphens=False,
        )
    if len(findings) > len(shown):
        lines.append(f"… {counted(len(findings) - len(shown), 'more finding')}")
    return list(map(for_terminal, lines))
