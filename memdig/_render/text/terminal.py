"""Text for a terminal: suited to its encoding and to CI logs, and aligned in columns."""

import re
import sys
from collections.abc import Sequence
from typing import Self

from ..._pickles import pickles_by_name
from ..views.labels import (
    PROMPT_ROWS,
    counted,
    printable,
    shorten,
    show_path,
    signed_size,
    with_count,
)

# Code that prints its own text takes the labels from here too.
__all__ = [
    "CI_COMMAND",
    "LINE_WIDTH",
    "PROMPT_PATH_WIDTH",
    "PROMPT_ROWS",
    "Text",
    "counted",
    "for_terminal",
    "grid",
    "printable",
    "shorten",
    "show_path",
    "signed_size",
    "with_count",
    "with_plain_symbols",
]

LINE_WIDTH = 100
PROMPT_PATH_WIDTH = 52

_ASCII_FORMS = {"├": "|", "└": "`", "│": "|", "─": "-", "…": "...", "→": "->", "×": "x"}
_TO_ASCII = str.maketrans(_ASCII_FORMS)
# GitHub Actions and Azure Pipelines obey a line of a job's log that starts like this.
CI_COMMAND = re.compile(r"^([^\S\n]*)(::|##(?:vso)?\[)", re.MULTILINE)


@pickles_by_name
class Text(str):
    """Text that is safe to print, and shows itself without quotes when typed bare at a prompt."""

    __slots__ = ()

    def __new__(cls, text: str) -> Self:
        return super().__new__(cls, for_terminal(text))

    def __repr__(self) -> str:
        return str(self)


def for_terminal(text: str) -> str:
    """Text that stdout can encode, and in which no line is a command to a CI service."""
    text = CI_COMMAND.sub(r"\1\\\2", with_plain_symbols(text))
    if text.isascii():
        return text
    encoding = _stdout_encoding()
    return text.encode(encoding, "backslashreplace").decode(encoding)


def with_plain_symbols(text: str) -> str:
    """Draw in ASCII, unless stdout can encode all of memdig's own symbols."""
    try:
        "".join(_ASCII_FORMS).encode(_stdout_encoding())
    except UnicodeEncodeError:
        return text.translate(_TO_ASCII)
    return text


def _stdout_encoding() -> str:
    encoding = getattr(sys.stdout, "encoding", None)
    return encoding if isinstance(encoding, str) else "utf-8"


def grid(headers: Sequence[str], rows: Sequence[Sequence[str]], align: str) -> str:
    """Lay out cells that are already printable. `align` has an "l" or an "r" for each column."""
    from tabulate import tabulate  # slow to import, so only on first use

    return tabulate(
        [list(map(for_terminal, row)) for row in rows],  # first, as it may change their widths
        headers,
        tablefmt="simple" if headers else "plain",
        colalign=["right" if side == "r" else "left" for side in align] if rows else None,
        disable_numparse=True,
    )
