"""Keeping Ctrl-C from getting lost.

h5py runs a weak-reference callback for each object that it frees, and Python discards an exception
raised in one, even KeyboardInterrupt.
"""

import _thread
import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType

_RETRY_SECONDS = 0.01


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """A block that always ends in KeyboardInterrupt if Ctrl-C is pressed during it."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    retries: list[threading.Timer] = []

    def handle(number: int, frame: FrameType | None) -> None:
        retries.append(threading.Timer(_RETRY_SECONDS, _thread.interrupt_main))
        if frame is None or frame.f_globals.get("__name__") != "weakref":
            raise KeyboardInterrupt
        retries[-1].start()

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        for retry in retries:
            retry.cancel()
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if retries:
        raise KeyboardInterrupt
