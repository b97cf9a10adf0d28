"""Putting a page together. Users' text reaches it only escaped, or as JSON that is never run."""

import base64
import hashlib
import json
from collections.abc import Sequence
from importlib import resources
from string import Template
from typing import Any

from ..._model.diff_records import Change, Comparison
from ..._model.records import Finding, Measurement
from ..views.labels import counted, show_path
from ..views.report_rows import node_annotations
from ..views.summary import (
    doubts_by_side,
    has_parts,
    has_peak,
    new_advice,
    next_step_lines,
    shown_findings,
    summary_lines,
    total_lines,
)
from ..views.trees import shown_tree
from .chart import growth_chart, retained_chart
from .elements import bullets, escaped, finding_html, section, static_table
from .peak import peak_html
from .rows import diff_table, report_table

__all__ = ["diff_page", "report_page", "static_table"]

_FIRST_FINDINGS = 3
_MOST_FINDINGS = 200
_SCRIPTS = ("basics.js", "table.js", "chart.js")


def report_page(report: Measurement, *, title: str, si: bool) -> str:
    findings = _findings(report.findings, si)
    if has_peak(report) and not has_parts(report):
        return _page(title, peak_html(report, si=si) + findings)
    totals = _totals(summary_lines(report, si=si), report.exact)
    if has_peak(report):
        start = peak_html(report, si=si) + findings + section("In the snapshot", totals)
    else:
        start = totals + findings
    start += "".join(f"<p>{escaped(line)}</p>" for line in next_step_lines(report))
    notes = [
        f"<code>{escaped(show_path(path))} {escaped(text)}</code>"
        for path, text in node_annotations(report)
    ]
    root = shown_tree(report.root)
    table, rows = report_table(report, root, si=si)
    chart = retained_chart(report, root, rows, si=si)
    parts = _parts(
        {"isDiff": False, "si": si, "chart": chart, "table": table},
        chart_heading="Which part is big",
        legend=_legend(arrays="mostly arrays", other="mostly outside arrays", shared="shared"),
        table_heading="Parts",
        notes=section("Links and group attributes", bullets(notes)) if notes else "",
    )
    return _page(title, start + parts)


def diff_page(
    diff: Comparison, changes: Sequence[Change], *, title: str, si: bool, preface: str = ""
) -> str:
    """`preface` is HTML, which goes before the totals."""
    doubts = [f"{side}: {finding_html(doubt, si)}" for side, doubt in doubts_by_side(diff)]
    items = [*doubts, *(finding_html(finding, si) for finding in new_advice(diff))]
    findings = _findings_section(bullets(items)) if items else ""
    table, rows = diff_table(diff, changes, si=si)
    chart = growth_chart(diff, changes, rows, si=si)
    parts = _parts(
        {"isDiff": True, "si": si, "chart": chart, "table": table},
        chart_heading="What changed, and by how much",
        legend=_legend(grew="grew", shrank="shrank"),
        table_heading="Changes",
        notes="",
    )
    return _page(title, preface + _totals(total_lines(diff, si=si), diff.exact) + findings + parts)


def _totals(lines: list[str], exact: bool) -> str:
    rest = "".join(f"<p>{escaped(line)}</p>" for line in lines[1:])
    style = "totals" if exact else "totals doubtful"
    return f'<section class="{style}"><p><strong>{escaped(lines[0])}</strong></p>{rest}</section>'


def _findings(findings: Sequence[Finding], si: bool) -> str:
    """The first few are open, so that the chart stays on the first screen."""
    first = shown_findings(findings, _FIRST_FINDINGS)
    html = bullets([finding_html(finding, si) for finding in first])
    if rest := [finding for finding in findings if finding not in first]:
        items = [finding_html(finding, si) for finding in rest[:_MOST_FINDINGS]]
        items += [f"… {len(rest) - len(items):,} more"] if len(rest) > len(items) else []
        html += f"<details><summary>{counted(len(rest), 'more finding')}</summary>"
        html += f"{bullets(items)}</details>"
    return _findings_section(html) if findings else ""


def _findings_section(html: str) -> str:
    return section("Findings", f'<div id="findings">{html}</div>')


def _legend(**meanings: str) -> str:
    return " ".join(f'<span><i class="{tone}"></i>{text}</span>' for tone, text in meanings.items())


def _parts(data: dict[str, Any], **html: str) -> str:
    """The chart and the table, with the script that draws them."""
    # With "<" escaped, no name can end the script element.
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return Template(_read("parts.html")).substitute(html, data=text, script=_script())


def _script() -> str:
    return "\n".join(map(_read, _SCRIPTS))


def _page(title: str, sections: str) -> str:
    page = Template(_read("page.html")).substitute(
        title=escaped(title),
        style=_read("page.css"),
        sections=sections,
        script_digest=base64.b64encode(hashlib.sha256(_script().encode()).digest()).decode(),
    )
    # ASCII survives any encoding that a shell or an editor saves it in.
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _read(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="ascii")
