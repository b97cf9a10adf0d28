"""The `memdig` command. Each command's module has `configure(parser)` and `run(options)`."""

import argparse
import atexit
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from .._base.errors import InputError, MemdigError
from .._version import VERSION
from . import check, diff, run, show, shrink, watch
from .streams import close_stdout, discard_stdout, emit, note
from .targets import TARGETS_HELP

_BAD_INPUT = 2
_INTERRUPTED = 130

_COMMANDS = {
    "show": (show, "report how big something is, and which part is big"),
    "diff": (diff, "compare two targets by path"),
    "check": (check, "fail if something is over a limit or grew over a baseline"),
    "run": (run, "run a program, and say where its memory peaked, even if it is killed"),
    "watch": (watch, "say what grows in a process that is already running"),
    "shrink": (shrink, "rewrite an HDF5 file smaller, with shuffle and gzip"),
}

_EPILOG = f"""\
examples:
  memdig show train.py:model
  memdig show data.h5 --analyze
  memdig show 'mypackage.models:build()' -o before.json
  memdig diff before.json 'mypackage.models:build()' --format markdown
  memdig check train.py:model --max '50 MB'
  memdig run --every 10 train.py --epochs 3
  memdig watch 1234 --for 60
  memdig shrink data.h5 --dest small.h5

{TARGETS_HELP}
exit status: 0 fine, 1 over budget, 2 bad usage or bad input; run passes on the program's
"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # Without abbreviations, a later flag cannot break a script that works today.
        settings |= {"allow_abbrev": False, "formatter_class": argparse.RawDescriptionHelpFormatter}
        super().__init__(**settings)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, by default this process's own. Returns the exit status."""
    words = sys.argv[1:] if argv is None else list(argv)
    owns_stdout = words[:1] != ["run"]  # a program that is run keeps its streams as they are
    if owns_stdout and hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _run(words)
        if owns_stdout:
            emit("")  # meets a closed pipe now, not as the interpreter exits
        return status
    except BrokenPipeError:
        discard_stdout()
        return 0
    except KeyboardInterrupt:
        note("interrupted")
        return _INTERRUPTED
    except Exception as error:
        if os.environ.get("MEMDIG_TRACEBACK"):
            import traceback

            traceback.print_exc()
        if isinstance(error, MemdigError | OSError):
            note(f"error: {error}")
        else:
            note(f"error: {type(error).__name__}: {error} (MEMDIG_TRACEBACK=1 shows where)")
        return _BAD_INPUT
    finally:
        if argv is None and owns_stdout:
            atexit.register(close_stdout)  # a target's exit handlers may print too


def _run(argv: Sequence[str]) -> int:
    parser = _build_parser()
    try:
        options = parser.parse_args(argv)
    except SystemExit:  # --help was shown
        return 0
    if options.version:
        from .._live import kernels

        emit(f"memdig {VERSION} ({kernels.describe()})")
        return 0
    if options.command is None:
        parser.error(f"name a command: {', '.join(_COMMANDS)}")
    status: int = _COMMANDS[options.command][0].run(options)
    return status


def _build_parser() -> _Parser:
    parser = _Parser(
        prog="memdig",
        description="How much memory an object, a file or a process holds, and whether it grew.",
        epilog=_EPILOG,
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(dest="command", title="commands", metavar="COMMAND")
    for name, (module, summary) in _COMMANDS.items():
        module.configure(commands.add_parser(name, help=summary, description=summary))
    return parser
