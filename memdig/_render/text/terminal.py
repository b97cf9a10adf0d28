"""Making users' text safe and short enough for a terminal, and aligning it in columns."""

import re
import sys
from collections.abc import Sequence
from typing import Self

from ..._model.units import format_size
from ..._pickles import pickles_by_name
from ..views.autograd import abridged

ROOT_LABEL = "(root)"
PROMPT_ROWS = 10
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


def printable(text: str) -> str:
    """Escape control and invisible characters, so that text cannot move the cursor or hide."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shorten(text: str, width: int) -> str:
    """Cut the middle out of text that is wider than `width`."""
    if len(text) <= width:
        return text
    head = (width - 1) // 2
    return f"{text[:head]}…{text[len(text) - (width - 1 - head) :]}"


def show_path(path: str, width: int | None = None) -> str:
    """A path as a table shows it."""
    shown = printable(abridged(path)) or ROOT_LABEL
    return shown if width is None else shorten(shown, width)


def with_count(label: str, count: int) -> str:
    """ ".layers[*] ×12"."""
    return f"{label} ×{count:,}" if count > 1 else label


def show_shape(shape: tuple[int, ...] | None) -> str:
    return "" if shape is None else str(shape)


def signed_size(delta: int, *, si: bool) -> str:
    return ("+" if delta > 0 else "") + format_size(delta, si=si)


def counted(count: int, noun: str) -> str:
    """ "1 array", "1,200 arrays"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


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
