"""The functions that measure the whole process."""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Self

from .._base.errors import InputError
from .._model.paths import parse_patterns
from .._model.process import EXCEPTION, ChildProcess, Growth, Holder, Peak
from .._model.records import Finding
from .._pickles import pickles_by_name
from .._runtime.linux import own_pages
from .._runtime.pause import importing, own_turn, waiting_for_a_copy
from .diffs import Diff, diff
from .report import Report, _check_count

if TYPE_CHECKING:
    from .._live.process.snapshot import Survey
    from .remote import RemoteSnapshot

# Less than this is not worth a copy of the process, a wait for an allocator, or a row.
_NOTABLE_BYTES = 4 * 1024 * 1024


@cache
def _import_the_work() -> None:
    """Not before it is needed, to keep the first `dig` quick."""
    with importing():
        from .._live.process import growth, holders, peaks, snapshot  # noqa: F401
        from . import remote, workers  # noqa: F401


def _in_a_copy(
    roots: Mapping[str, object], *, analyze: bool = False, exclude: Iterable[str] = ()
) -> "RemoteSnapshot | None":
    """A walk writes every reference count, and so would copy the pages that workers share.

    None if there are few of those, or if no copy can take the snapshot.
    """
    from .._live.process.sampler import helper_pids
    from .._runtime.copies import reporting
    from . import remote

    if (sharing := own_pages.sharing()) and sharing.shared >= _NOTABLE_BYTES:
        with suppress(remote.NoSnapshot), own_turn(), waiting_for_a_copy():
            ask = partial(reporting.start, roots=dict(roots))
            return remote.snapshot_of(
                os.getpid(), ask, analyze=analyze, exclude=exclude, without=helper_pids
            )
    return None


def snapshot(*, analyze: bool = False, exclude: str | Iterable[str] = ()) -> Report:
    """Measure the whole process. Paths start at a module or a thread; `process` explains the rest.

    Args:
        analyze: Also read the arrays' data, for statistics and more findings.
        exclude: Path patterns to leave out of the tree, such as "train.cache".

    Example:
        >>> import memdig
        >>> process = memdig.snapshot().process
        >>> sum(process.parts.values()) == process.rss_bytes
        True
    """
    _import_the_work()
    from .._live.process.snapshot import survey

    patterns = parse_patterns(exclude)
    with own_turn():
        if copy := _in_a_copy({}, analyze=analyze, exclude=[each.text for each in patterns]):
            return copy.report
        found, figures = survey({}, analyze=analyze, exclude=patterns)
        return Report._of(found.with_figures(figures))


@dataclass(frozen=True)
class DetailedSnapshot:
    """A snapshot, with the finer record that tells what has grown since."""

    report: Report
    survey: "Survey" = field(repr=False)
    arenas: int = 0
    copy: "RemoteSnapshot | None" = field(default=None, repr=False)

    @classmethod
    def now(cls, roots: Mapping[str, object] | None = None) -> Self:
        """`roots` are further starts of paths, by name: a script's module, or "<func>"."""
        _import_the_work()
        from .._live.process.snapshot import Survey, survey

        if (copy := _in_a_copy(roots or {})) is None:
            found, figures = survey(roots or {}, with_census=True)
            return cls(Report._of(found.with_figures(figures)), found, figures.arenas)
        assert copy.report.process
        found = Survey(
            measurement=copy.report,
            census=copy.census,
            objects=copy.report.process.parts["objects"],
            garbage=copy.report.process.parts["garbage"],
            about_garbage=copy.about_garbage,
        )
        return cls(copy.report, found, copy=copy)

    def as_baseline(self) -> Self:
        """With the process's figures read again, so that the walk's own traces are no growth."""
        from .._live.process.resident import read_figures

        return replace(self, report=Report._of(self.survey.with_figures(read_figures())))

    def copied_holders(self) -> list[Finding]:
        """Those whose pages this process has copied from its parent."""
        from .workers import copy_on_write

        return copy_on_write(self.copy, [os.getpid()]) if self.copy else []

    def growth_since(self, earlier: "DetailedSnapshot") -> tuple[Growth, ...]:
        from .._live.process.growth import grown

        assert earlier.survey.census and self.survey.census
        return tuple(grown(earlier.survey.census, self.survey.census))

    def findings_since(self, earlier: "DetailedSnapshot") -> tuple[Finding, ...]:
        from .._live.process.part_findings import findings_about_growth

        return findings_about_growth(
            earlier.report, self.report, self.survey.about_garbage, self.arenas
        )


class Watch:
    """What a block did to the process's memory. It holds no reference to any of your objects.

    Once the block has ended, `grown` has the holders that changed most, `peak` how high resident
    memory went and on which line, `findings` what to do about it, and `diff` every change.
    """

    # One that an earlier release pickled has neither.
    _peak: Peak | None = None
    _children: tuple[ChildProcess, ...] = ()

    def __init__(self) -> None:
        self._start: DetailedSnapshot | None = None
        self._reports: tuple[Report, Report] | None = None
        self._grown: tuple[Growth, ...] = ()
        self._findings: tuple[Finding, ...] = ()
        self._peak_bytes = 0

    def __enter__(self) -> Self:
        if self._start is not None or self._reports is not None:
            raise InputError("a watch measures one block; call memdig.watch() again for another")
        _import_the_work()
        from .._live.process import allocators, peaks

        with own_turn(), ExitStack() as on_error:
            self._meter = peaks.PeakMeter()
            on_error.callback(self._meter.close)
            start = DetailedSnapshot.now()
            allocators.return_freed_memory()
            allocators.wait_for_polars(_NOTABLE_BYTES)
            self._untrimmed, self._start = start.report.process, start.as_baseline()
            self._sharing = own_pages.sharing()
            self._meter.__enter__()
            on_error.pop_all()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        meter, start, self._start = self._meter, self._start, None
        del self._meter
        meter.__exit__()  # before these imports, which are no part of the block
        from .._live.process.resident import less_trimmed
        from .._render.text.watch import COPIED_PAGES

        with own_turn():
            copied = own_pages.copied_since(self._sharing)
            end = DetailedSnapshot.now({} if error is None else {EXCEPTION: error})
            assert start and start.report.process and self._untrimmed and end.report.process
            process = less_trimmed(start.report.process, self._untrimmed, end.report.process)
            start = replace(start, report=replace(start.report, process=process))
            grown, findings = end.growth_since(start), end.findings_since(start)
            self._peak = replace(
                meter.peak(),
                holders=tuple(row for row in grown if row.delta_bytes > 0),
                holders_rss_bytes=end.report.process.rss_bytes,
                holders_seconds=meter.seconds,
            )
            if copied >= _NOTABLE_BYTES:
                rows = [*grown, Growth(path=COPIED_PAGES, delta_bytes=copied)]
                grown = tuple(sorted(rows, key=lambda row: -row.delta_bytes))
                findings = (*start.copied_holders(), *findings)
            self._grown, self._findings = grown, findings
            self._peak_bytes, self._children = meter.peak_bytes, meter.samples.children
            self._reports = start.report, end.report
            del start, end  # in this turn, where another thread's check cannot see them go

    def _ended(self) -> tuple[Report, Report]:
        if self._reports is None:
            raise InputError("a watch has results only after its `with` block has ended")
        return self._reports

    @cached_property
    def diff(self) -> Diff:
        """The snapshots from both ends of the block, and every change between them."""
        return diff(*self._ended())

    @property
    def grown(self) -> tuple[Growth, ...]:
        """The holders that changed most, with like ones folded; the largest growth is first."""
        self._ended()
        return self._grown

    @property
    def findings(self) -> tuple[Finding, ...]:
        """What explains the growth, and the findings that are new since the block began."""
        self._ended()
        return self._findings

    @property
    def peak(self) -> Peak:
        """The highest resident memory in the block, and the line that took it there."""
        before = self._ended()[0].process
        assert before
        return self._peak or Peak(rss_bytes=before.rss_bytes + self._peak_bytes, seconds=0)

    @property
    def peak_bytes(self) -> int:
        """How far resident memory rose above its level at the start."""
        self._ended()
        return self._peak_bytes

    def __repr__(self) -> str:
        from .._render.text.watch import watch_text

        if self._reports is None:
            return "<memdig.Watch: its `with` block has not ended>"
        return watch_text(
            *self._reports, self._grown, self._findings, self.peak, self._peak_bytes, self._children
        )


def watch() -> Watch:
    """Measure a `with` block: how much the process grew, who holds that, and the peak.

    Example:
        >>> import memdig, numpy as np
        >>> kept = []
        >>> with memdig.watch() as block:
        ...     kept += [np.ones(100_000) for _ in range(10)]
        >>> print(block.grown[0].count, "at", block.grown[0].path)
        10 at ...kept...[*]
    """
    return Watch()


@pickles_by_name
@dataclass(frozen=True, kw_only=True, repr=False)
class Holders:
    """Who keeps `count` objects of a `type` alive. `more_count` further paths are left out."""

    type: str
    count: int
    rows: tuple[Holder, ...]
    more_count: int = 0

    @property
    def paths(self) -> tuple[str, ...]:
        """Each row's path: those through your own code first, and the shortest first."""
        return tuple(row.path for row in self.rows)

    def __repr__(self) -> str:
        from .._render.text.holders import holders_text

        return holders_text(self.type, self.count, self.rows, self.more_count)


def holders(obj_or_class: object, *, top: int | None = 10) -> Holders:
    """Find what keeps an object alive. Views of an array's or a tensor's memory hold it too.

    Args:
        obj_or_class: Any object, or a class to ask about all of its instances.
        top: How many paths to list, or None for all.

    Example:
        >>> import memdig, numpy as np
        >>> saved = {"best": np.ones(3)}
        >>> memdig.holders(saved["best"]).paths[0]
        "...saved...['best']"
    """
    _import_the_work()
    from .._live.process.holders import find_holders

    _check_count("top", top)
    if obj_or_class is None:
        return Holders(type="NoneType", count=0, rows=())
    asked = [obj_or_class]
    del obj_or_class
    name, count, rows, more_count = find_holders(asked, top)
    return Holders(type=name, count=count, rows=tuple(rows), more_count=more_count)
