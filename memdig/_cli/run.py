"""`memdig run`: a program, unchanged, and then a report on its whole process."""

import argparse
import contextlib
import math
import os
import sys
import threading
from typing import TYPE_CHECKING

from .._base.errors import InputError, MemdigError
from .._base.files import file_name
from .._model.units import format_size
from .outputs import (
    add_output_flags,
    check_destination,
    chosen_format,
    chosen_top,
    deliver,
    drawing_for,
)
from .streams import note

if TYPE_CHECKING:
    from .._api.report import Report
    from .sampler import Sampler

_EXAMPLES = """\
examples:
  memdig run train.py --epochs 3
  memdig run --every 10 -o memory.html -m mypackage.train

The program keeps its streams and its exit status, so the report goes to stderr,
unless -o names a file, or - for stdout.
"""
_USAGE = "memdig run [--format FORMAT] [-o FILE] [--every SECONDS] (SCRIPT | -m MODULE) [ARGS]"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage, parser.epilog = _USAGE, _EXAMPLES
    parser.set_defaults(analyze=False, attrs=False, sample=False)
    add_output_flags(parser)
    parser.add_argument(
        "--every",
        metavar="SECONDS",
        type=_seconds,
        help="also take snapshots this far apart, and show the growth over time by holder",
    )
    parser.add_argument(
        "-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as python -m does"
    )
    parser.add_argument(
        "script", metavar="SCRIPT", nargs=argparse.REMAINDER, help="a script, and its arguments"
    )


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < (seconds := float(text.strip().removesuffix("s"))) < math.inf:
            return seconds
    raise argparse.ArgumentTypeError(f"expected seconds above 0, such as 10 or 0.5, not {text!r}")


def run(options: argparse.Namespace) -> int:
    from . import main_program
    from .sampler import Sampler

    # argparse ends the module's arguments at a "--", and takes the rest for the script's.
    words = [*(options.module or ()), *options.script]
    name, *arguments = (words[1:] if words[:1] == ["--"] else words) or [None]
    if name is None:
        raise InputError(f"name a program to run: {_USAGE}")
    check_destination(options, [name])
    if options.output not in (None, "-"):  # the program may change the current folder
        options.output = os.path.abspath(file_name(options.output))
    prepare = main_program.as_script if options.module is None else main_program.as_module
    program, process_id = prepare(name, arguments), os.getpid()

    sampler = Sampler(options.every)
    status, error = main_program.run(program)
    if os.getpid() != process_id:  # a fork of the program
        return status
    if error is None or isinstance(error, SystemExit):
        _wait_for_threads()
    with contextlib.redirect_stderr(sys.__stderr__):
        try:
            report = sampler.finish(error)
            _report(report, sampler, name, options)
        except MemdigError as cause:
            if not status:
                raise
            note(f"error: {cause}")  # the program's own failure says more
    return status


def _wait_for_threads() -> None:
    """As Python does at a program's end. Ctrl-C stops the waiting, and the report still comes."""
    with contextlib.suppress(KeyboardInterrupt):
        threading._shutdown()  # type: ignore[attr-defined]


def _report(report: "Report", sampler: "Sampler", name: str, options: argparse.Namespace) -> None:
    from .._budgets.verdicts import inexactness
    from .._render.text.timeline import show_seconds

    assert report.process is not None
    with contextlib.suppress(AttributeError, OSError, ValueError):  # the program's output is first
        sys.stdout.flush()
    rss = report.process.rss_bytes
    peak = format_size(max(sampler.highest_bytes, rss), si=options.si)
    note(f"{name} ran for {show_seconds(sampler.seconds)}, and peaked at {peak} resident")
    if len(sampler.samples) == 1 and sampler.highest_bytes > 2 * rss:
        note("most of that was freed before the end; --every SECONDS shows who held it")
    elif len(sampler.samples) == 1 and options.every is not None:
        note("it ended before the first snapshot of --every, so there is no growth over time")
    with contextlib.redirect_stdout(sys.__stderr__ if options.output is None else sys.__stdout__):
        with drawing_for(options):
            text = _render(report, sampler, name, options)
        deliver(text, options, inexactness(report, "report"))


def _render(report: "Report", sampler: "Sampler", name: str, options: argparse.Namespace) -> str:
    from .._model.timeline import timeline_of
    from .._render.html.document import report_page
    from .._render.html.timeline import timeline_section
    from .._render.markdown import report_markdown
    from .._render.text.timeline import timeline_markdown, timeline_text
    from .show import render

    layout, si = chosen_format(options), options.si
    if len(sampler.samples) == 1:
        return render(report, options, title=name)
    timeline = timeline_of(sampler.samples)
    if layout == "html":
        return report_page(report, title=name, si=si, extra=timeline_section(timeline, si=si))
    if layout == "markdown":
        top = chosen_top(options, wants_all=False)
        return report_markdown(report, top=top, si=si, extra=timeline_markdown(timeline, si=si))
    if layout in ("table", "tree"):
        return f"{timeline_text(timeline, si=si)}\n\n{render(report, options, title=name)}"
    print(timeline_text(timeline, si=si), file=sys.stderr)  # JSON and CSV have no place for it
    return render(report, options, title=name)
