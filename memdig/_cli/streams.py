"""Results go to stdout, and nothing else does."""

import contextlib
import os
import sys
from collections.abc import Iterator

from .._render.text.terminal import for_terminal, printable, shorten

_STDOUT, _STDERR = 1, 2
_LONGEST_NOTE = 600


def emit(text: str, *, utf8: bool = False) -> None:
    """Print a result. A reader that left early is no error, and changes no exit status."""
    if sys.stdout is None:
        return
    try:
        if utf8 and hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        sys.stdout.write(with_line_end(text if utf8 else for_terminal(text)))
        sys.stdout.flush()
    except OSError as error:
        discard_stdout()
        if not isinstance(error, BrokenPipeError):
            raise


def with_line_end(text: str) -> str:
    return text if not text or text.endswith("\n") else f"{text}\n"


def note(text: str) -> None:
    """Print one line on stderr."""
    line = shorten(printable(" ".join(text.splitlines())), _LONGEST_NOTE)
    if sys.stderr is not None:
        with contextlib.suppress(OSError):
            print(for_terminal(f"memdig: {line}"), file=sys.stderr, flush=True)


def discard_stdout() -> None:
    """Keep the interpreter from complaining, as it exits, that it cannot flush stdout."""
    with contextlib.suppress(OSError, ValueError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())


def close_stdout() -> None:
    """Send whatever this process still prints to stderr."""
    with contextlib.suppress(OSError):
        os.dup2(_STDERR, _STDOUT)


@contextlib.contextmanager
def prints_to_stderr() -> Iterator[None]:
    """Divert what users' code prints, also from C libraries and child processes."""
    stdout = sys.stdout
    emit("")
    with contextlib.ExitStack() as undo:
        with contextlib.suppress(OSError):  # stdout may be closed
            saved = os.dup(_STDOUT)
            undo.callback(os.close, saved)
            undo.callback(os.dup2, saved, _STDOUT)
            os.dup2(_STDERR, _STDOUT)
            undo.callback(stdout.flush)
        with contextlib.redirect_stdout(sys.stderr):
            yield
