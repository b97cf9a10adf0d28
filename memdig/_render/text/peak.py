"""The start of a run's report, as text and as Markdown."""

from ..._model.records import Measurement
from .. import markdown
from ..views.peak import GROWTH_HEADING, Line, growth_cells, holder_name, peak_lines
from .terminal import for_terminal, grid

_PATH_WIDTH = 60
_SIZE_WIDTH = 10
_LINE_WIDTH = 120


def peak_text(report: Measurement, *, si: bool) -> str:
    assert report.process
    blocks = ["\n".join(map(_text, peak_lines(report.process, si=si)))]
    if (run := report.process.run) and run.growth:
        blocks.append(grid(*growth_cells(run.growth, lambda p: holder_name(p, _PATH_WIDTH), si=si)))
    return for_terminal("\n\n".join(blocks))


def _text(line: Line) -> str:
    indent = "  " * line.depth
    is_in_column = line.size or line.text.startswith("(")
    parts = [f"{line.size:>{_SIZE_WIDTH}}"] if is_in_column else []
    text = indent + "  ".join([*parts, *filter(None, (line.text, line.code))])
    if line.text and line.code and len(text) > _LINE_WIDTH:
        return f"{indent}{line.text}\n{indent}    {line.code}"
    return text


def peak_markdown(report: Measurement, *, si: bool) -> str:
    assert report.process
    first, *rest = peak_lines(report.process, si=si)
    text = f"**{_markdown(first)}**"
    for before, line in zip([first, *rest], rest, strict=False):
        text += "\n" if line.depth and before.depth else "\n\n"
        text += ("  " * (line.depth - 1) + "- " if line.depth else "") + _markdown(line)
    if (run := report.process.run) and run.growth:
        cells = growth_cells(run.growth, lambda path: markdown.code(holder_name(path)), si=si)
        text += f"\n\n**{GROWTH_HEADING}**\n\n{markdown.pipe_table(*cells)}"
    return text


def _markdown(line: Line) -> str:
    return " ".join(filter(None, [line.size, markdown.prose(line.text), markdown.code(line.code)]))
