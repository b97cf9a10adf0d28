"""Putting a page together. Users' text reaches it only escaped, or as JSON that is never run."""

import base64
import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from html import escape
from importlib import resources

from ..._model.diff_records import Change, Comparison
from ..._model.records import Finding, Measurement
from ..annotations import node_annotations
from ..changes import doubts_by_side, total_lines
from ..table import saving_clause, summary_lines
from ..terminal import counted, printable, show_path
from .chart import Box, growth_chart, retained_chart
from .columns import Column, array_columns, change_columns

_SHOWN_FINDINGS = 200


def report_page(report: Measurement, *, title: str, si: bool, extra: str = "") -> str:
    """`extra` is HTML, which goes after the totals."""
    findings = [_finding(finding, "", si) for finding in report.findings[:_SHOWN_FINDINGS]]
    if hidden := len(report.findings) - len(findings):
        findings.append(f"<li>… {counted(hidden, 'more finding')}</li>")
    notes = [
        f"<li><code>{_text(show_path(path))} {_text(text)}</code></li>"
        for path, text in node_annotations(report)
    ]
    legend = {"arrays": "mostly arrays", "other": "mostly other objects", "shared": "shared"}
    sections = [
        _totals(summary_lines(report, si=si), report.exact),
        extra,
        _chart_section("Retained size", legend),
        _list_section("findings", "Findings", findings),
        _list_section("links", "Links and group attributes", notes),
        _table_section("Arrays"),
    ]
    chart = retained_chart(report.root, report.total_bytes, si=si)
    return _page(title, sections, chart, array_columns(report, si=si))


def diff_page(
    diff: Comparison,
    listed: Sequence[Change],
    every_row: Sequence[Change],
    *,
    title: str,
    si: bool,
    preface: str = "",
) -> str:
    """The table has the rows `listed`, and the chart `every_row`. `preface` is HTML."""
    doubts = [_finding(doubt, f"{side}: ", si) for side, doubt in doubts_by_side(diff)]
    sections = [
        preface,
        _totals(total_lines(diff, si=si), diff.exact),
        _chart_section("Growth", {"grew": "grew", "shrank": "shrank", "rest": "same size"}),
        _list_section("findings", "Why it is not exact", doubts),
        _table_section("Changes"),
    ]
    return _page(
        title, sections, growth_chart(diff, every_row, si=si), change_columns(listed, si=si)
    )


def section(heading: str, html: str) -> str:
    """A part of a page. The heading is text. Scripts in the HTML do not run."""
    return f"<section><h2>{_text(heading)}</h2>{html}</section>"


def static_table(headers: Sequence[str], rows: Iterable[Sequence[str]], align: str) -> str:
    """A table of plain text. `align` has an "l" or an "r" for each column."""

    def line(tag: str, cells: Sequence[str]) -> str:
        styles = ("number" if side == "r" else "text" for side in align)
        pairs = zip(styles, map(_text, cells), strict=True)
        return "<tr>" + "".join(f'<{tag} class="{s}">{c}</{tag}>' for s, c in pairs) + "</tr>"

    return f"<table>{line('th', headers)}{''.join(line('td', row) for row in rows)}</table>"


def _text(text: str) -> str:
    return escape(printable(text))


def _totals(lines: list[str], exact: bool) -> str:
    rest = "".join(f"<p>{_text(line)}</p>" for line in lines[1:])
    style = "totals" if exact else "totals doubtful"
    return f'<section class="{style}"><p><strong>{_text(lines[0])}</strong></p>{rest}</section>'


def _finding(finding: Finding, lead: str, si: bool) -> str:
    saves = saving_clause(finding, si=si)
    message = re.sub("`([^`]+)`", r"<code>\1</code>", _text(finding.message))
    return (
        f"<li>{lead}<strong>{_text(finding.code)}</strong> at "
        f"<code>{_text(show_path(finding.path))}</code>{saves}: {message}</li>"
    )


def _list_section(name: str, heading: str, items: list[str]) -> str:
    return f'<h2>{heading}</h2><ul id="{name}">{"".join(items)}</ul>' if items else ""


def _chart_section(heading: str, legend: dict[str, str]) -> str:
    keys = "".join(f'<span><i class="{tone}"></i>{text}</span>' for tone, text in legend.items())
    return (
        f'<div class="bar"><h2>{heading}</h2><div class="legend">{keys}</div></div>'
        '<nav id="trail" aria-label="Zoom"></nav><div id="chart"></div><p id="hint"></p>'
        "<noscript>The chart and the table need JavaScript.</noscript>"
    )


def _table_section(heading: str) -> str:
    return (
        f'<div class="bar"><h2>{heading}</h2><span id="count" role="status"></span>'
        '<input id="search" type="search" placeholder="Search" aria-label="Search"></div>'
        '<table id="table"><thead><tr></tr></thead><tbody></tbody></table>'
        '<button id="more" hidden>Show more</button>'
    )


def _page(title: str, sections: list[str], chart: Box, columns: list[Column]) -> str:
    style, script = (
        resources.files(__package__).joinpath(name).read_text(encoding="ascii")
        for name in ("page.css", "page.js")
    )
    data = json.dumps({"chart": chart, "columns": columns}, separators=(",", ":"))
    data = data.replace("<", "\\u003c")  # so that no name can end the script element
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    body = "\n".join(filter(None, sections))
    page = f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{_text(title)}</title>
<style>{style}</style>
</head>
<body>
<h1>{_text(title)}</h1>
{body}
<script id="data" type="application/json">{data}</script>
<script>{script}</script>
</body>
</html>
"""
    # ASCII survives any encoding that a shell or an editor saves it in.
    return page.encode("ascii", "xmlcharrefreplace").decode()
