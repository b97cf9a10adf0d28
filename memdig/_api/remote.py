"""A snapshot of another process, taken in a copy of it."""

import json
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from .._base.errors import InputError, MemdigError
from .._live.process.family import read_family
from .._live.process.growth import Tally, grown
from .._model.footprints import MARK_BYTES, MARK_OFFSET, Footprint
from .._model.process import Growth, ProcessMemory
from .._model.records import Finding, FrozenDict
from .._runtime.copies import rendezvous
from .._runtime.linux import processes
from .._saved.reader import parse_saved
from . import in_copy
from .report import NOTHING, Report

# Ample for the Python walker on a busy machine.
_SECONDS, _SECONDS_PER_BYTE = 60, 300 / 2**30


class NoSnapshot(MemdigError):
    """Its text is a clause that says why."""


@dataclass(frozen=True, kw_only=True, repr=False)
class RemoteSnapshot:
    """`pages` has its holders by their objects' pages.

    `loaded` has the large variables that it did not inherit from its parent.
    """

    pid: int
    report: Report
    census: Tally
    about_garbage: str
    pages: tuple[Footprint, ...]
    loaded: tuple[Footprint, ...]

    @classmethod
    def loads(cls, answer: bytes | bytearray, pid: int = 0) -> Self:
        head, _, report = answer.partition(b"\n")
        try:
            found = json.loads(head)
            if found["protocol"] != in_copy.PROTOCOL:
                raise NoSnapshot("it has another release of memdig; install the same in both")
            return cls(
                pid=pid,
                report=Report._of(parse_saved(bytearray(report), "its report")),
                census=_tally(*found["census"]),
                about_garbage=found["about_garbage"],
                pages=tuple(Footprint(*each) for each in found["pages"]),
                loaded=tuple(Footprint(*each) for each in found["variables"]),
            )
        except (ValueError, LookupError, TypeError, RecursionError, InputError) as error:
            raise NoSnapshot("its copy ended before the report was whole") from error

    def growth_since(self, earlier: "RemoteSnapshot") -> tuple[Growth, ...]:
        return tuple(grown(earlier.census, self.census))

    def holders(self) -> tuple[Growth, ...]:
        """The largest first."""
        return self.growth_since(replace(self, census=Tally("", 0, 0, 0)))

    def findings_since(self, earlier: "RemoteSnapshot") -> tuple[Finding, ...]:
        from .._live.process.part_findings import findings_about_growth

        return findings_about_growth(earlier.report, self.report, self.about_garbage)


def _tally(*fields: Any) -> Tally:
    path, size, count, largest, is_table, children = fields
    children = {step: _tally(*child) for step, child in children.items()}
    return Tally(path, size, count, largest, is_table, children)


def snapshot_of(
    pid: int,
    ask: Callable[[str], object],
    *,
    analyze: bool = False,
    exclude: Iterable[str] = (),
    time_limit: float | None = None,
    room: int | None = None,
    cancel: threading.Event | None = None,
    wake: threading.Event | None = None,
    without: Iterable[int] = (),
) -> RemoteSnapshot:
    """`ask(request)` must have the process call `reporting.start`, and may be called again.

    The copy is killed once it takes `room` bytes, or when `cancel` is set. With `wake`, it sleeps
    until that is set. `without` has children that are memdig's own.
    """
    if time_limit is None:
        time_limit = _SECONDS + round(_SECONDS_PER_BYTE * (processes.resident_bytes(pid) or 0))
    parent, (children, together) = processes.parent_of(pid), read_family(pid, {*without, *copies()})
    errand = rendezvous.Errand(
        pid=pid,
        ask=ask,
        settings=json.dumps({"analyze": analyze, "exclude": list(exclude)}),
        time_limit=time_limit,
        room=room,
        cancel=cancel,
        wake=wake,
    )
    try:
        taken = RemoteSnapshot.loads(errand.answer(), pid)
    except (rendezvous.NoAnswer, OSError) as error:
        raise NoSnapshot(str(error)) from error
    assert taken.report.process
    process = replace(taken.report.process, children=children, with_children_bytes=together)
    loaded = tuple(each for each in taken.loaded if parent and _is_absent_from(parent, each))
    return replace(taken, report=replace(taken.report, process=process), loaded=loaded)


def dump_here(roots: Mapping[str, object], *, analyze: bool = False) -> bytes:
    """A snapshot of this process for `RemoteSnapshot.loads`, where no copy can be made."""
    return in_copy.dump(roots, analyze=analyze).encode()


def empty_report(rss_bytes: int) -> Report:
    """Of a process that has given no snapshot."""
    process = ProcessMemory(rss_bytes=rss_bytes, parts=FrozenDict(unexplained=rss_bytes))
    return replace(NOTHING, root=replace(NOTHING.root, type="process"), process=process)


def copies() -> list[int]:
    """The copies that are at work for this process. They share their programs' pages."""
    return list(rendezvous.alive)


def found_in(pid: int, footprint: Footprint) -> list[bool] | None:
    """For each sampled object, whether a process has it at the same address."""
    marks = processes.read_memory(pid, [at + MARK_OFFSET for at in footprint.addresses], MARK_BYTES)
    if marks is None:
        return None
    return [
        bool(mark) and mark.hex() == ours for mark, ours in zip(marks, footprint.marks, strict=True)
    ]


def _is_absent_from(pid: int, footprint: Footprint) -> bool:
    found = found_in(pid, footprint)
    return found is not None and 2 * sum(found) < len(found)
