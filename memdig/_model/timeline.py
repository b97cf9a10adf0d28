"""How a process grew during a run, by holder."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from .paths import PathPattern
from .process import Growth
from .steps import folded_path, is_fold, split_steps

_MOST_HOLDERS = 6


@dataclass(frozen=True, kw_only=True)
class Sample:
    """The process at one time. `grown` is measured from the first sample."""

    seconds: float
    rss_bytes: int
    total_bytes: int
    grown: tuple[Growth, ...]


@dataclass(frozen=True, kw_only=True)
class Timeline:
    """Each row has a value for each time. Those of `holders` and `others` are growth, by path."""

    seconds: list[float]
    rss_bytes: list[int]
    holders: dict[str, list[int]]
    others: list[int]


def timeline_of(samples: Sequence[Sample]) -> Timeline:
    """The holders that ever grew most. With `others`, they add up to the growth of all objects."""
    most: Counter[str] = Counter()
    for sample in samples:
        for row in sample.grown:
            most[row.path] = max(most[row.path], row.delta_bytes)
    # A holder's rows can be finer at one time than at another, as when a list has only one item.
    chosen: dict[str, PathPattern] = {}
    for path, _ in (+most).most_common():
        if len(chosen) < _MOST_HOLDERS and _holder_of(path, chosen) is None:
            chosen[path] = PathPattern(_container(path))
    holders = {path: [0] * len(samples) for path in chosen}
    others = [sample.total_bytes - samples[0].total_bytes for sample in samples]
    for at, sample in enumerate(samples):
        for row in sample.grown:
            if (holder := _holder_of(row.path, chosen)) is not None:
                holders[holder][at] += row.delta_bytes
                others[at] -= row.delta_bytes
    return Timeline(
        seconds=[sample.seconds for sample in samples],
        rss_bytes=[sample.rss_bytes for sample in samples],
        holders=holders,
        others=others,
    )


def _container(path: str) -> str:
    *steps, last = split_steps(folded_path(path))
    return "".join(steps) if steps and is_fold(last) else path


def _holder_of(path: str, chosen: dict[str, PathPattern]) -> str | None:
    covering = [holder for holder, pattern in chosen.items() if pattern.covers(path)]
    return path if path in chosen else max(covering, key=len, default=None)
