"""A report as a collapsible tree for notebooks. It has no scripts, which viewers strip.

Text takes its colour from the page and bars are translucent, so it suits light and dark themes.
"""

from html import escape

from .._model.records import Measurement
from .._model.units import format_size
from .table import finding_lines, summary_lines
from .terminal import show_path
from .tree import Branch, node_note, outline, short_type

_OPEN_SHARE = 0.2
_OPEN_LEVELS = 3

_STYLE = """<style>
.memdig{font:13px/1.6 ui-monospace,Menlo,Consolas,monospace;color:inherit;max-width:62em;\
text-align:left}
.memdig details>:not(summary){margin-left:1.2em}
.memdig .memdig-row{display:flex;gap:.8em;align-items:center;list-style:none;white-space:nowrap}
.memdig summary{cursor:pointer}
.memdig summary::-webkit-details-marker{display:none}
.memdig .memdig-row::before{content:"";flex:0 0 .5em}
.memdig summary.memdig-row::before{content:"\\25B8"}
.memdig details[open]>summary.memdig-row::before{content:"\\25BE"}
.memdig .memdig-row:hover{background:rgba(128,128,128,.15)}
.memdig .memdig-name{flex:1;min-width:0;overflow:hidden;text-overflow:ellipsis}
.memdig .memdig-name span{opacity:.75}
.memdig .memdig-size{flex:0 0 10ch;text-align:right}
.memdig .memdig-share{flex:0 0 4ch;text-align:right}
.memdig .memdig-bar{flex:0 0 9em;height:.8em;background:rgba(128,128,128,.2)}
.memdig .memdig-bar span{display:block;height:100%;background:#3d8fe0}
.memdig .memdig-text{white-space:pre-wrap;margin:.4em 0}
</style>"""


def notebook_html(report: Measurement) -> str:
    tree = _branch(outline(report.root, depth=8, cutoff=0.002, top=12), report.total_bytes, 0)
    totals = _text(summary_lines(report, si=False))
    findings = _text(finding_lines(report.findings, top=5, si=False)) if report.findings else ""
    # These classes keep MathJax from reading "$...$" in a key as a formula.
    classes = "memdig tex2jax_ignore mathjax_ignore"
    return f'{_STYLE}<div class="{classes}"><b>{totals}</b>{tree}{findings}</div>'


def _text(lines: list[str]) -> str:
    text = escape("\n".join(lines))
    return f'<div class="memdig-text">{text}</div>'


def _branch(branch: Branch, total: int, level: int) -> str:
    node = branch.node
    name = show_path(node.path, 90) + (f" ×{node.count:,}" if node.count > 1 else "")
    note = f"{short_type(node.type)} {node_note(node)}".strip()
    if not branch.children:
        return _row("div", name, note, node.retained_bytes, total)
    inside = [_branch(child, total, level + 1) for child in branch.children]
    if branch.more_count:
        inside.append(_row("div", f"{branch.more_count:,} more", "", branch.more_bytes, total))
    is_open = level < _OPEN_LEVELS and node.retained_bytes >= _OPEN_SHARE * total
    summary = _row("summary", name, note, node.retained_bytes, total)
    return f"<details{' open' if is_open else ''}>{summary}{''.join(inside)}</details>"


def _row(tag: str, name: str, note: str, size: int, total: int) -> str:
    share = size / (total or 1)
    return (
        f'<{tag} class="memdig-row" title="{escape(f"{name} {note}")}: {size:,} bytes">'
        f'<span class="memdig-name">{escape(name)} <span>{escape(note)}</span></span> '
        f'<span class="memdig-size">{format_size(size)}</span> '
        f'<span class="memdig-share">{share:.0%}</span>'
        f'<span class="memdig-bar"><span style="width:{min(share, 1):.1%}"></span></span></{tag}>'
    )
