"""A report or a diff as a collapsible tree for notebooks. It has no scripts, which viewers strip.

Text takes its colour from the page and bars are translucent, so it suits light and dark themes.
In a narrow pane, a name loses the start that its parent's line has, and then wraps.
"""

from collections.abc import Callable
from html import escape

from ..._model.diff_records import Comparison
from ..._model.records import Measurement
from ..._model.units import format_size
from ..text.findings import finding_lines
from ..text.peak import peak_text
from ..views.labels import shorten, signed_size, with_count
from ..views.summary import (
    change_summary,
    has_parts,
    has_peak,
    new_advice,
    next_step_lines,
    summary_lines,
)
from ..views.trees import Branch, change_outline, outline

_OPEN_SHARE = 0.2
_OPEN_LEVELS = 3
_LONGEST_WHOLE_PATH = 56

_STYLE = """<style>
.memdig{font:13px/1.6 ui-monospace,Menlo,Consolas,monospace;color:inherit;max-width:72em;\
text-align:left;container-type:inline-size}
.memdig details>:not(summary){margin-left:1.2em}
.memdig .memdig-row{display:flex;gap:.8em;align-items:center;list-style:none}
.memdig summary{cursor:pointer}
.memdig summary::-webkit-details-marker{display:none}
.memdig .memdig-row::before{content:"";flex:0 0 .5em}
.memdig summary.memdig-row::before{content:"\\25B8"}
.memdig details[open]>summary.memdig-row::before{content:"\\25BE"}
.memdig .memdig-row:hover{background:rgba(128,128,128,.15)}
.memdig .memdig-name{flex:1;min-width:0;overflow-wrap:anywhere}
.memdig .memdig-name span{opacity:.75}
.memdig .memdig-size{flex:0 0 11ch;text-align:right;white-space:nowrap}
.memdig .memdig-share{flex:0 0 4ch;text-align:right}
.memdig .memdig-bar{flex:0 0 9em;height:.8em;background:rgba(128,128,128,.2)}
.memdig .memdig-bar span{display:block;height:100%;background:#3d8fe0}
.memdig .memdig-bar .memdig-grew{background:#e0594d}
.memdig .memdig-bar .memdig-shrank{background:#2a9d8a}
.memdig .memdig-text{white-space:pre-wrap;margin:.4em 0;overflow-wrap:anywhere}
@container (max-width:56em){.memdig .memdig-parent{display:none}}
@container (max-width:40em){.memdig .memdig-bar,.memdig .memdig-note{display:none}
.memdig details>:not(summary){margin-left:.6em}.memdig .memdig-row{gap:.4em}}
@container (max-width:26em){.memdig .memdig-share{display:none}}
</style>"""


def notebook_html(report: Measurement) -> str:
    total = report.total_bytes or 1

    def figures(size: int) -> str:
        share = f'<span class="memdig-share">{size / total:.0%}</span>'
        return _size(format_size(size)) + share + _bar(size / total, "")

    totals = summary_lines(report, si=False)
    tree = _branch(outline(report, depth=8, cutoff=0.002, top=12), figures, total, 0)
    findings = finding_lines(report.findings, top=5, si=False)
    if not has_peak(report):
        return _display(totals, tree, findings + next_step_lines(report))
    start = [*peak_text(report, si=False).split("\n"), "", *findings]
    return _display(start, _text(totals) + tree if has_parts(report) else "", [])


def diff_notebook_html(diff: Comparison) -> str:
    root = change_outline(diff, diff.changes, depth=8, top=12)
    widest = max(1, abs(root.size), *(abs(child.size) for child in root.children))

    def figures(size: int) -> str:
        tone = "memdig-grew" if size > 0 else "memdig-shrank"
        return _size(signed_size(size, si=False)) + _bar(abs(size) / widest, tone)

    totals = change_summary(diff, si=False).split("\n")
    advice = finding_lines(new_advice(diff), top=None, si=False)
    return _display(totals, _branch(root, figures, widest, 0), advice)


def _display(totals: list[str], tree: str, findings: list[str]) -> str:
    # These classes keep MathJax from reading "$...$" in a key as a formula.
    classes = "memdig tex2jax_ignore mathjax_ignore"
    head = f"<b>{_text(totals[:1])}</b>{_text(totals[1:])}"
    return f'{_STYLE}<div class="{classes}">{head}{tree}{_text(findings)}</div>'


def _text(lines: list[str]) -> str:
    text = escape("\n".join(lines))
    return text and f'<div class="memdig-text">{text}</div>'


def _branch(
    branch: Branch, figures: Callable[[int], str], whole: int, level: int, parent: str = ""
) -> str:
    label, note = escape(with_count(branch.label, branch.count)), escape(branch.note)
    end = branch.label.removeprefix(parent) or branch.label
    start = escape(branch.label.removesuffix(end))
    if start and len(branch.label) > _LONGEST_WHOLE_PATH:
        start = "…"
    end = escape(with_count(shorten(end, 90), branch.count))
    tag = "summary" if branch.children else "div"
    row = (
        f'<{tag} class="memdig-row" title="{label} {note}: {branch.size:,} bytes">'
        f'<span class="memdig-name"><span class="memdig-parent">{start}</span>{end} '
        f'<span class="memdig-note">{note}</span></span> '
        f"{figures(branch.size)}</{tag}>"
    )
    if not branch.children:
        return row
    inside = "".join(
        _branch(child, figures, whole, level + 1, branch.label) for child in branch.children
    )
    is_open = not level or (level < _OPEN_LEVELS and abs(branch.size) >= _OPEN_SHARE * whole)
    return f"<details{' open' if is_open else ''}>{row}{inside}</details>"


def _size(text: str) -> str:
    return f'<span class="memdig-size">{text}</span> '


def _bar(share: float, tone: str) -> str:
    filled = f'<span class="{tone}" style="width:{min(share, 1):.1%}"></span>'
    return f'<span class="memdig-bar">{filled}</span>'
