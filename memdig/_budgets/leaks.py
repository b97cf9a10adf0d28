"""Judging whether memory grows with the calls of a function."""

import gc
import inspect
from collections.abc import Callable
from dataclasses import dataclass

from .._api.diffs import Diff, diff
from .._api.process import DetailedSnapshot
from .._base.errors import InputError, InputTypeError
from .._live.process.allocators import bytes_in_use, return_freed_memory
from .._model.units import format_size
from .._render.text.table import finding_lines
from .._render.text.terminal import counted, printable
from .._render.text.watch import growth_lines
from . import ledger

_MOST_ROUNDS = 3
_SHOWN_FINDINGS = 2
# Allocators that keep no count show only in resident memory, which moves by this much on its own.
_RESIDENT_NOISE = 4 * 1024 * 1024


@dataclass(frozen=True, kw_only=True)
class Round:
    """What some calls added: to the objects, to the allocators' counts, and to neither."""

    start: DetailedSnapshot
    end: DetailedSnapshot
    allocated: int
    unexplained: int

    @property
    def objects(self) -> int:
        return self.end.report.total_bytes - self.start.report.total_bytes

    @property
    def device(self) -> int:
        """By the count of torch's CUDA allocator. The objects include the tensors among it."""
        before, after = self.start.report.process, self.end.report.process
        assert before and after
        return max((after.cuda_allocated_bytes or 0) - (before.cuda_allocated_bytes or 0), 0)

    @property
    def counted(self) -> int:
        return max(self.objects, max(self.allocated, 0) + self.device)

    @property
    def growth(self) -> int:
        is_unseen = self.unexplained > self.counted - self.device + _RESIDENT_NOISE
        return self.unexplained + max(self.objects, self.device) if is_unseen else self.counted

    @property
    def diff(self) -> Diff:
        return diff(self.start.report, self.end.report)


def check_for_leak(
    func: Callable[[], object], warmup: int, repeats: int, tolerance: int
) -> tuple[Diff, str | None]:
    """The last round's diff, and what to say if it leaked."""
    last = _deciding_round(func, warmup, repeats, tolerance)
    leaks = last.growth > tolerance
    ledger.record("leak", last.growth, tolerance, "leaks" if leaks else "ok")
    return last.diff, _leak_text(func, last, repeats, tolerance) if leaks else None


def _deciding_round(func: Callable[[], object], warmup: int, repeats: int, tolerance: int) -> Round:
    """The first round within the tolerance, or else the one that shows the growth to go on.

    A cache that is still filling after the warm-up grows in one round, and little in the next.
    """
    _check_arguments(func, warmup, repeats)
    _call(func, warmup)
    last = _round(func, repeats, _moment(func))
    for _ in range(_MOST_ROUNDS - 1):
        if last.growth <= tolerance:
            break
        earlier, last = last.growth, _round(func, repeats, last.end)
        if last.counted > max(tolerance, earlier // 2):
            break
    return last


def _check_arguments(func: object, warmup: object, repeats: object) -> None:
    if not callable(func):
        raise InputTypeError(
            f"assert_no_leak takes a function to call, not {type(func).__name__}; "
            "write assert_no_leak(lambda: step(batch))"
        )
    for name, count, least in (("warmup", warmup, 0), ("repeats", repeats, 1)):
        if not isinstance(count, int) or count < least:
            raise InputError(f"{name} must be a whole number from {least} up, not {count!r}")


def _call(func: Callable[[], object], times: int) -> None:
    for _ in range(times):
        result = func()
        if inspect.isgenerator(result) or inspect.iscoroutine(result):
            result.close()
            raise InputTypeError(
                f"the function returned a {type(result).__name__}, so its body has not run; "
                "pass one that runs it, such as lambda: list(f()) or lambda: asyncio.run(f())"
            )
        del result
    gc.collect()
    gc.collect()  # what the first one's finalizers let go of


def _moment(func: object) -> DetailedSnapshot:
    """A closure's variables are roots too, since the path through its cells has no names."""
    roots = {f"<function {_name(func)}>": func}
    if inspect.isfunction(func):
        for name, cell in zip(func.__code__.co_freevars, func.__closure__ or (), strict=True):
            roots |= {f"<variable {name}>": value for value in gc.get_referents(cell)}
    return DetailedSnapshot.now(roots)


def _name(func: object) -> str:
    return printable(str(getattr(func, "__name__", type(func).__name__)).strip("<>"))


def _round(func: Callable[[], object], repeats: int, start: DetailedSnapshot) -> Round:
    gc.collect()
    return_freed_memory()
    start = start.as_baseline()
    gc.collect()  # empties the free lists, as it will after the calls
    in_use = bytes_in_use() or 0
    _call(func, repeats)
    allocated = (bytes_in_use() or 0) - in_use
    return_freed_memory()
    end = _moment(func)
    assert start.report.process and end.report.process
    was, now = (side.parts["unexplained"] for side in (start.report.process, end.report.process))
    return Round(start=start, end=end, allocated=allocated, unexplained=now - was)


def _leak_text(func: object, last: Round, repeats: int, tolerance: int) -> str:
    lines = [
        f"{_name(func)} leaks {format_size(last.growth // repeats)} per call: memory grew by "
        f"{format_size(last.growth)} in the last {counted(repeats, 'call')}, "
        f"over the tolerance of {format_size(tolerance)}."
    ]
    native = last.growth - max(last.objects, 0)
    if native * 2 > last.growth and last.device * 2 > last.growth:
        lines.append(
            f"{format_size(min(native, last.device))} of that is CUDA memory that is in no tensor "
            "which Python can see; torch.cuda.memory._record_memory_history() shows which code "
            "allocated it."
        )
    elif native * 2 > last.growth:
        lines.append(
            f"{format_size(native)} of that is native memory, which no Python object explains. "
            "If a holder below keeps handles, it may be theirs; "
            "otherwise `memray run --native` shows which code allocated it."
        )
    lines += ["", *growth_lines(last.end.growth_since(last.start), last.objects)]
    advice = [finding for finding in last.end.findings_since(last.start) if finding.saving_bytes]
    if advice:
        lines += ["", *finding_lines(advice, top=_SHOWN_FINDINGS, si=False)]
    return "\n".join(lines)
