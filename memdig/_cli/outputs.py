"""The flags that choose a format and a destination, which `show` and `diff` share."""

import argparse
import contextlib
import io
import os
from collections.abc import Sequence

from .._base.errors import InputError
from .._base.files import file_name, write_text
from .streams import emit, note, with_line_end
from .targets import file_of

_FORMATS = ("table", "tree", "markdown", "csv", "json", "html")
_BY_SUFFIX = {".md": "markdown", ".csv": "csv", ".json": "json", ".html": "html", ".htm": "html"}
_USUAL_TOP = {"table": 40, "tree": 8, "markdown": 20}


def add_output_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format",
        choices=_FORMATS,
        type=str.lower,
        help="the default is table, or what the suffix of -o says",
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="write to FILE instead of stdout")
    parser.add_argument("--si", action="store_true", help="use kB and MB, not KiB and MiB")
    parser.add_argument(
        "--top",
        metavar="N",
        type=_row_count,
        help="list the N largest, or 'all'; csv, json and html always have every row",
    )


def _row_count(text: str) -> int | str:
    if text != "all" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number or 'all', not {text!r}")
    return text if text == "all" else int(text)


def chosen_format(options: argparse.Namespace) -> str:
    suffix = os.path.splitext(options.output or "")[1].lower()
    return options.format or _BY_SUFFIX.get(suffix, "table")


def chosen_top(options: argparse.Namespace, *, wants_all: bool) -> int | None:
    if options.top is None:
        return None if wants_all else _USUAL_TOP.get(chosen_format(options))
    return None if options.top == "all" else int(options.top)


def check_destination(options: argparse.Namespace, targets: Sequence[str]) -> None:
    """Refuse, before any long work, a destination that cannot or must not be written."""
    if options.output in (None, "-"):
        return
    name = file_name(options.output)
    if not os.path.isdir(os.path.dirname(name) or "."):
        raise InputError(f"cannot write {name}: its folder does not exist")
    for source in map(file_of, targets):
        if os.path.isfile(source) and os.path.isfile(name) and os.path.samefile(source, name):
            raise InputError(f"-o would overwrite the target {source}; choose another file")


def drawing_for(options: argparse.Namespace) -> contextlib.AbstractContextManager[object]:
    """Render in this. Text is drawn for stdout's encoding, which is not that of a file."""
    if options.output in (None, "-"):
        return contextlib.nullcontext()
    return contextlib.redirect_stdout(io.StringIO())


def deliver(text: str, options: argparse.Namespace, doubts: Sequence[str]) -> None:
    """Print or write a result. `doubts` go to stderr unless the reader sees them in the result."""
    layout = chosen_format(options)
    to_file = options.output not in (None, "-")
    if to_file:
        write_text(options.output, with_line_end(text))
    else:
        emit(text, utf8=layout not in ("table", "tree"))
    if to_file or layout not in _USUAL_TOP:
        for doubt in doubts:
            note(f"warning: {doubt}")
