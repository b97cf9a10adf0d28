"""Making users' text safe and short enough for a terminal."""

from .._pickles import pickles_by_name

ROOT_LABEL = "(root)"
PROMPT_ROWS = 10
PROMPT_PATH_WIDTH = 44


@pickles_by_name
class Text(str):
    """A string that shows itself without quotes when typed bare at a prompt."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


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
    shown = printable(path) or ROOT_LABEL
    return shown if width is None else shorten(shown, width)


def show_shape(shape: tuple[int, ...] | None) -> str:
    return "" if shape is None else str(shape)


def counted(count: int, noun: str) -> str:
    """ "1 array", "1,200 arrays"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
