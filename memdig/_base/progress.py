"""A progress bar on stderr, shown only on a terminal and only once the work has proved long."""

import sys
import time
from typing import Self

_QUIET_SECONDS = 0.5
_REDRAW_SECONDS = 0.1
_BAR_WIDTH = 30


class Progress:
    """Counts work done out of `total`, or without an end if that is None. It leaves no trace."""

    def __init__(self, label: str, total: int | None = None) -> None:
        self._label, self._total = label, total
        self._done = self._drawn_width = 0
        self._next_draw = time.monotonic() + _QUIET_SECONDS
        try:
            self._visible = sys.stderr.isatty()
        except (AttributeError, ValueError):  # stderr is absent or closed
            self._visible = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._drawn_width:
            self._write(f"\r{' ' * self._drawn_width}\r")

    def advance(self, amount: int = 1) -> None:
        self._done += amount
        if self._visible and (now := time.monotonic()) >= self._next_draw:
            self._next_draw = now + _REDRAW_SECONDS
            line = f"{self._label} {self._state()}"
            self._drawn_width = len(line)
            self._write(f"\r{line}")

    def _state(self) -> str:
        if not self._total:
            return f"{self._done:,}"
        share = min(self._done / self._total, 1)
        return f"[{'#' * int(share * _BAR_WIDTH):.<{_BAR_WIDTH}}] {share:4.0%}"

    def _write(self, text: str) -> None:
        try:
            sys.stderr.write(text)
            sys.stderr.flush()
        except OSError:  # a terminal that went away must not stop the work
            self._visible = False
