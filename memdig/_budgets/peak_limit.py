"""A limit on how far resident memory rises in a block."""

import gc
from types import TracebackType

from .._api.process import snapshot
from .._base.errors import InputError
from .._live.process import allocators
from .._live.process.part_findings import unusual_native_bytes
from .._live.process.peaks import PeakMeter, levels
from .._model.units import format_size
from .._render.text.watch import other_rises, peak_place
from . import ledger
from .check import warn_or_fail
from .verdicts import judge_size

_SAMPLED = "The peak is a lower bound: this system is only sampled, so a brief peak can be missed."
_HIDDEN = (
    "The peak is a lower bound: an allocator kept up to {} of free memory that it would not give "
    "back, and the block may have reused that. Measure the first call in a fresh process."
)
# To wait for an allocator is worth it if what it may keep is this share of the limit.
_NOTABLE_SHARE = 0.1
# Any allocator has about this much in caches and partly used pages, which is worth no warning.
_USUALLY_KEPT = 16 * 1024 * 1024


class PeakLimit:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._meter: PeakMeter | None = None
        self._most_kept = 0

    def __enter__(self) -> None:
        if self._meter is not None:
            raise InputError("this assert_peak is already open; call assert_peak again to nest it")
        meter = PeakMeter(reset=True)
        gc.collect()  # older garbage that is freed in the block would hide as much of the peak
        allocators.return_freed_memory()
        notable = max(allocators.NOTABLE_KEPT, round(_NOTABLE_SHARE * self._limit))
        has_settled = allocators.wait_for_polars(notable)
        self._most_kept = allocators.most_kept(has_polars_settled=has_settled)
        self._meter = meter.__enter__()

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        __tracebackhide__ = True
        meter, self._meter = self._meter, None
        assert meter is not None
        meter.__exit__()
        if error is not None:
            return
        verdict = judge_size("The block's peak", meter.peak_bytes, self._limit)
        status, doubts, failure = "ok" if verdict.passed else "too high", [], None
        if not meter.exact:
            status, doubts = f"{status}, sampled", [_SAMPLED]
        if not verdict.passed:
            failure = f"{verdict.text} {_explanation(meter)}"
        elif hidden := self._could_hide_a_breach(meter):
            status, doubts = f"{status}, unsure", [*doubts, _HIDDEN.format(format_size(hidden))]
        ledger.record("peak", meter.peak_bytes, self._limit, status)
        warn_or_fail(doubts, failure)

    def _could_hide_a_breach(self, meter: PeakMeter) -> int:
        """What the allocators may have kept at the start, or 0 if that could not matter."""
        room = max(self._limit - meter.peak_bytes, _USUALLY_KEPT)
        if self._most_kept <= room:
            return 0
        # That bound includes what is in use, which only a snapshot can tell.
        process = snapshot().process
        assert process
        unknown = unusual_native_bytes(process) + process.parts.get("allocator-free", 0)
        kept = min(self._most_kept, unknown - max(process.rss_bytes - meter.start_bytes, 0))
        return kept if kept > room else 0


def _explanation(meter: PeakMeter) -> str:
    peak = meter.peak()
    place = f"Peak {place}" if (place := peak_place(peak)) else ""
    lines = _what_remained(meter), place, other_rises(peak, meter.peak_bytes)
    return "\n".join(filter(None, lines))


def _what_remained(meter: PeakMeter) -> str:
    allocators.return_freed_memory()
    allocators.wait_for_polars(max(allocators.NOTABLE_KEPT, meter.peak_bytes // 4))
    kept = max(0, levels()[0] - meter.start_bytes)
    if kept * 2 < meter.peak_bytes:
        return f"Only {format_size(kept)} remained at its end, so look for a temporary."
    return f"{format_size(kept)} remained at its end; memdig.watch() shows what holds that."
