"""`memdig run`: a program, unchanged, and a report on where its memory peaked."""

import argparse
import contextlib
import math
import os
import sys
import threading
import time
from typing import TYPE_CHECKING

from .._base.errors import InputError
from .._base.files import file_error, file_name
from .._model.units import format_size, parse_size
from .outputs import add_output_flags, check_destination, chosen_format, deliver, drawing_for
from .show import render
from .streams import note, with_line_end

if TYPE_CHECKING:
    from .._api.report import Report
    from .._recorder.recording import Recording
    from .._recorder.supervisor import Supervisor

_EXAMPLES = """\
examples:
  memdig run train.py --epochs 3
  memdig run --limit 4GiB pipeline.py
  memdig run --every 10 -o memory.html -m mypackage.train

The program keeps its streams, its signals and its exit status, so the report goes to stderr,
unless -o names a file, or - for stdout. A file is kept current while the program runs.
"""
_USAGE = "memdig run [OPTIONS] (SCRIPT | -m MODULE) [ARGS]"
_USUAL_ROWS = 10
# Between two writes of the file: after news, without any, and for each second that a write takes.
_NEWS_SECONDS, _QUIET_SECONDS, _PAUSE_PER_WRITE = 0.1, 5.0, 10
_NEWSWORTHY = 1.02


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage, parser.epilog = _USAGE, _EXAMPLES
    parser.set_defaults(attrs=False, sample=False)
    add_output_flags(parser)
    parser.add_argument(
        "--every",
        metavar="SECONDS",
        type=seconds,
        help="also take snapshots this far apart, and show the growth over time by holder",
    )
    parser.add_argument(
        "--limit",
        metavar="SIZE",
        type=_limit,
        help="kill the program and its children when they reach this size, with status 137",
    )
    parser.add_argument(
        "-s",
        "--analyze",
        action="store_true",
        help="read the arrays' data, for statistics and ways to save memory",
    )
    parser.add_argument(
        "-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as python -m does"
    )
    parser.add_argument(
        "script", metavar="SCRIPT", nargs=argparse.REMAINDER, help="a script, and its arguments"
    )


def seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < (seconds := float(text.strip().removesuffix("s"))) < math.inf:
            return seconds
    raise argparse.ArgumentTypeError(f"expected seconds above 0, such as 10 or 0.5, not {text!r}")


def _limit(text: str) -> int:
    try:
        size = parse_size(text)
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    if size < 1 << 20:
        raise argparse.ArgumentTypeError(f"no program fits in {size:,} bytes; write it as 4GiB")
    return size


def run(options: argparse.Namespace) -> int:
    from .._recorder.program import die_by
    from .._recorder.supervisor import Supervisor

    name, words = _program(options)
    check_destination(options, [name])
    if options.output and os.path.isdir(file_name(options.output)):
        raise InputError(f"cannot write {options.output}: it is a folder")
    if options.top is None and chosen_format(options) == "table" and not options.analyze:
        options.top = _USUAL_ROWS
    supervisor = Supervisor(
        words, name, every=options.every, analyze=options.analyze, limit=options.limit
    )
    try:
        _follow(supervisor, _Output(options, name))
    except Exception as error:  # the program matters more than its report
        if os.environ.get("MEMDIG_TRACEBACK"):
            sys.excepthook(type(error), error, error.__traceback__)
        if not isinstance(error, BrokenPipeError):
            note(f"error: no report could be made: {_cause(error)}")
    finally:
        supervisor.wait()
        supervisor.program.close()
    return die_by(-supervisor.status) if supervisor.status < 0 else supervisor.status


def _program(options: argparse.Namespace) -> tuple[str, list[str]]:
    """Its name, and the words that follow `python`."""
    # argparse ends the module's arguments at a "--", and takes the rest for the script's.
    words = [*(options.module or ()), *options.script]
    name, *arguments = (words[1:] if words[:1] == ["--"] else words) or [None]
    if name is None:
        raise InputError(f"name a program to run: {_USAGE}")
    if options.module is not None:
        return name, ["-m", name, *arguments]
    if (script := file_name(name)) != "-":
        try:
            os.stat(script)
        except OSError as cause:
            raise file_error("run", script, cause) from cause
    return name, [*["--"] * (script[:1] == "-" != script), script, *arguments]


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, OSError) else f"{type(error).__name__}: {error}"


def _follow(supervisor: "Supervisor", output: "_Output") -> None:
    supervisor.follow(
        lambda: output.keep_current(supervisor.recording),
        lambda: output.warn(supervisor.recording),
    )
    output.finish(supervisor.recording.report())


class _Output:
    """Until the end it writes in another thread, so that the recording goes on."""

    def __init__(self, options: argparse.Namespace, name: str) -> None:
        self._options, self._name = options, name
        self._file = None if options.output in (None, "-") else file_name(options.output)
        self._is_kept_current = self._file is not None and _is_plain_file(self._file)
        self._writer: threading.Thread | None = None
        self._written: tuple[object, int] = (None, 0)
        self._written_at, self._pause = -math.inf, 0.0

    def keep_current(self, recording: "Recording") -> None:
        waited = time.monotonic() - self._written_at
        if not self._is_kept_current or waited < max(self._pause, _NEWS_SECONDS):
            return
        main, (facts, size) = recording.main, self._written
        news = (recording.snapshot_count, recording.run.ending, len(main.rises.by_line))
        highest = max(main.rises.peak_bytes, recording.family.peak_bytes or 0)
        is_due = news != facts or highest > _NEWSWORTHY * size or waited > _QUIET_SECONDS
        if is_due and not (self._writer and self._writer.is_alive()):
            self._written, self._written_at = (news, highest), time.monotonic()
            self._write_in_background(recording.report())

    def warn(self, recording: "Recording") -> None:
        """The kill may come at once, and may take memdig too."""
        from .._render.text.peak import peak_text

        self._written_at, self._written = -math.inf, (None, 0)
        recording.main.rises.read_now()
        note(f"warning: {self._name} is near its container's memory limit")
        with contextlib.suppress(OSError, ValueError):
            print(peak_text(recording.report(), si=self._options.si), file=sys.stderr, flush=True)

    def _write_in_background(self, report: "Report") -> None:
        def work() -> None:
            started = time.thread_time()
            with contextlib.suppress(Exception):  # the last write says what is wrong
                deliver(self._text(report), self._options, [])
            self._pause = _PAUSE_PER_WRITE * (time.thread_time() - started)

        self._writer = threading.Thread(target=work, daemon=True)
        self._writer.start()

    def _text(self, report: "Report") -> str:
        with drawing_for(self._options):
            return render(report, self._options, title=self._name)

    def finish(self, report: "Report") -> None:
        from .._budgets.verdicts import inexactness

        if self._writer:
            self._writer.join()
        options = self._options
        if self._file or chosen_format(options) == "csv":
            note(_summary(report, si=options.si))
        with contextlib.redirect_stdout(sys.stderr if options.output is None else sys.stdout):
            if self._file and not self._is_kept_current:
                with open(self._file, "a", encoding="utf-8", errors="backslashreplace") as stream:
                    stream.write(with_line_end(self._text(report)))
            else:
                deliver(self._text(report), options, inexactness(report, "report"))


def _is_plain_file(name: str) -> bool:
    """Not a pipe or a device, nor the file that the program's output goes to."""
    for stream in (1, 2):
        with contextlib.suppress(OSError):
            if os.path.samestat(os.stat(name), os.fstat(stream)):
                return False
    return os.path.isfile(name) or not os.path.exists(name)


def _summary(report: "Report", *, si: bool) -> str:
    from .._render.views.peak import ending_line, place_line

    assert report.process and report.process.peak and report.process.run
    peak = report.process.peak
    size = format_size(peak.rss_bytes, si=si)
    line = f"{ending_line(report.process.run, si=si)}, and peaked at {size} resident"
    return f"{line}, {place}" if (place := place_line(peak)) else line
