"""A limit on how far resident memory rises in a block."""

import gc
from types import TracebackType

from .._base.errors import InputError
from .._live.process.peaks import Peak
from .._model.units import format_size
from . import ledger
from .check import warn_or_fail
from .verdicts import judge_size

_SAMPLED = "The peak is a lower bound: this system is only sampled, so a brief peak can be missed."


class PeakLimit:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._peak: Peak | None = None

    def __enter__(self) -> None:
        if self._peak is not None:
            raise InputError("this assert_peak is already open; call assert_peak again to nest it")
        gc.collect()  # older garbage that is freed in the block would hide as much of the peak
        self._peak = Peak().__enter__()

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        __tracebackhide__ = True
        peak, self._peak = self._peak, None
        assert peak is not None
        peak.__exit__()
        if error is not None:
            return
        size = peak.highest_bytes - peak.start_bytes
        verdict = judge_size("The block's peak", size, self._limit)
        status = ("ok" if verdict.passed else "too high") + ("" if peak.exact else ", sampled")
        ledger.record("peak", size, self._limit, status)
        failure = None if verdict.passed else f"{verdict.text} {_what_remained(peak, size)}"
        warn_or_fail([] if peak.exact else [_SAMPLED], failure)


def _what_remained(peak: Peak, size: int) -> str:
    with Peak() as afterwards:
        kept = max(0, afterwards.start_bytes - peak.start_bytes)
    if kept * 2 < size:
        return f"Only {format_size(kept)} remained at its end, so look for a temporary."
    return f"{format_size(kept)} remained at its end; memdig.watch() shows what holds that."
