"""`memdig watch`: what grows in a process that is already running."""

import argparse
import contextlib
import math
import signal
import threading
from collections.abc import Iterator

from .outputs import add_output_flags, check_destination, chosen_format, deliver, drawing_for
from .run import seconds
from .show import render
from .streams import note

_EXAMPLES = """\
examples:
  memdig watch 1234 --for 60
  memdig watch 1234 --every 30 -o memory.html

It takes a snapshot at the start and at the end, and more as memory reaches new heights. Ctrl-C, or
the end of the process, ends the watch too. It needs gdb, and the right to debug the process.
"""
_USUAL_ROWS = 10


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EXAMPLES
    parser.set_defaults(analyze=False, attrs=False, sample=False)
    parser.add_argument("pid", metavar="PID", help="the process, as 1234 or pid:1234")
    parser.add_argument(
        "--for",
        dest="duration",
        metavar="SECONDS",
        type=seconds,
        default=math.inf,
        help="how long to watch; the default is until Ctrl-C",
    )
    parser.add_argument(
        "--every", metavar="SECONDS", type=seconds, help="also take snapshots this far apart"
    )
    add_output_flags(parser)


def run(options: argparse.Namespace) -> int:
    from .._api.attach import process_id
    from .._budgets.verdicts import inexactness
    from .._recorder.watching import watch_process

    pid = process_id(options.pid)
    check_destination(options, [])
    if options.top is None and chosen_format(options) == "table":
        options.top = _USUAL_ROWS
    with _stopping_on_a_signal() as stop:
        report = watch_process(
            pid,
            duration=options.duration,
            every=options.every,
            stop=stop,
            on_started=lambda: note(f"watching process {pid}; Ctrl-C ends that and reports"),
        )
    with drawing_for(options):
        text = render(report, options, title=f"pid:{pid}")
    deliver(text, options, inexactness(report, "report"))
    return 0


@contextlib.contextmanager
def _stopping_on_a_signal() -> Iterator[threading.Event]:
    """The first sets the event, and a second has its usual effect."""
    stop = threading.Event()
    is_main = threading.current_thread() is threading.main_thread()
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    usual = {number: was for number, was in usual.items() if is_main and was is not signal.SIG_IGN}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def on_signal(number: int, frame: object) -> None:
        restore()
        stop.set()

    for number in usual:
        signal.signal(number, on_signal)
    try:
        yield stop
    finally:
        restore()
