"""The pieces of a page that need no script. Users' text reaches them only escaped."""

import re
from collections.abc import Iterable, Sequence
from html import escape

from ..._model.records import Finding
from ..views.labels import printable, show_path
from ..views.summary import saving_clause


def section(heading: str, html: str) -> str:
    """A part of a page. The heading is text. Scripts in the HTML do not run."""
    return f"<section><h2>{escaped(heading)}</h2>{html}</section>"


def static_table(headers: Sequence[str], rows: Iterable[Sequence[str]], align: str) -> str:
    """A table of plain text. `align` has an "l" or an "r" for each column."""

    def line(tag: str, cells: Sequence[str]) -> str:
        styles = ("number" if side == "r" else "text" for side in align)
        pairs = zip(styles, map(escaped, cells), strict=True)
        return "<tr>" + "".join(f'<{tag} class="{s}">{c}</{tag}>' for s, c in pairs) + "</tr>"

    lines = line("th", headers) + "".join(line("td", row) for row in rows)
    return f'<div class="wide"><table>{lines}</table></div>'


def escaped(text: str) -> str:
    return escape(printable(text))


def finding_html(finding: Finding, si: bool) -> str:
    message = re.sub("`([^`]+)`", r"<code>\1</code>", escaped(finding.message))
    place = f" at <code>{escaped(show_path(finding.path))}</code>" if finding.path else ""
    saves = saving_clause(finding, si=si)
    return f"<strong>{escaped(finding.code)}</strong>{place}{saves}: {message}"


def bullets(items: list[str]) -> str:
    return f"<ul>{''.join(f'<li>{item}</li>' for item in items)}</ul>"
