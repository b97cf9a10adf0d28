"""How a process grew during a run, by holder."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from .paths import PathPattern
from .process import Growth, Timeline
from .records import FrozenDict
from .steps import folded_path, is_fold, split_steps

_MOST_HOLDERS = 6
_NOTABLE_SHARE = 0.02


@dataclass(frozen=True, kw_only=True)
class Sample:
    """The process at one time. `grown` are the largest parts of `total_bytes`."""

    seconds: float
    rss_bytes: int
    total_bytes: int
    grown: tuple[Growth, ...]


def timeline_of(samples: Sequence[Sample]) -> Timeline:
    """The holders that were ever largest. With `others`, they add up to each sample's total."""
    most: Counter[str] = Counter()
    for sample in samples:
        for row in sample.grown:
            most[row.path] = max(most[row.path], row.delta_bytes)
    # A holder's rows can be finer at one time than at another, as when a list has only one item.
    chosen: dict[str, PathPattern] = {}
    least = _NOTABLE_SHARE * max(most.values(), default=0)
    for path, size in (+most).most_common():
        if size >= least and len(chosen) < _MOST_HOLDERS and _holder_of(path, chosen) is None:
            chosen[path] = PathPattern(_container(path))
    holders = {path: [0] * len(samples) for path in chosen}
    others = [sample.total_bytes for sample in samples]
    for at, sample in enumerate(samples):
        for row in sample.grown:
            if (holder := _holder_of(row.path, chosen)) is not None:
                holders[holder][at] += row.delta_bytes
                others[at] -= row.delta_bytes
    return Timeline(
        seconds=tuple(sample.seconds for sample in samples),
        rss_bytes=tuple(sample.rss_bytes for sample in samples),
        holders=FrozenDict((path, tuple(sizes)) for path, sizes in holders.items()),
        others=tuple(others),
    )


def _container(path: str) -> str:
    *steps, last = split_steps(folded_path(path))
    return "".join(steps) if steps and is_fold(last) else path


def _holder_of(path: str, chosen: dict[str, PathPattern]) -> str | None:
    covering = [holder for holder, pattern in chosen.items() if pattern.covers(path)]
    return path if path in chosen else max(covering, key=len, default=None)
