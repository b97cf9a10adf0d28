"""A progress bar on stderr, shown only on a terminal and only once the work has proved long."""

import contextlib
import math
import sys
import time
from threading import RLock
from typing import TYPE_CHECKING, NoReturn, Self

if TYPE_CHECKING:
    from tqdm import tqdm

_QUIET_SECONDS = 0.5


class Progress:
    """Counts work done out of `total`, or without an end if that is None. It leaves no trace."""

    def __init__(self, label: str, total: int | None = None, *, patience: float = 1) -> None:
        """`patience` stretches the time before the bar first shows."""
        self._label, self._total, self._done = label, total, 0
        self._shows_at = time.monotonic() + patience * _QUIET_SECONDS
        self._bar: tqdm[NoReturn] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, amount: int = 1) -> None:
        self._done += amount
        if self._bar is not None:
            self._bar.update(amount)
        elif time.monotonic() >= self._shows_at:
            self._shows_at = math.inf
            with contextlib.suppress(AttributeError, ValueError):  # stderr is absent or closed
                if sys.stderr.isatty():
                    self._bar = _bar(self._label, self._done, self._total)


def _bar(label: str, done: int, total: int | None) -> "tqdm[NoReturn]":
    from tqdm import tqdm  # slow to import, and most work is over by now

    # tqdm's own watcher thread and process-wide lock would outlive the bar in the user's program.
    quiet: type[tqdm[NoReturn]] = type("Bar", (tqdm,), {"monitor_interval": 0, "_lock": RLock()})
    return quiet(desc=label, initial=done, total=total, unit="", unit_scale=True, leave=False)
