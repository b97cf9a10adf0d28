"""Puts what the sealed copy showed in place of the guesses and doubts about handles."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import mode

import numpy as np

from ...._runtime.cpython import classes, instances
from ...._runtime.memory import WORD
from ...kernels.codes import Nodes, Sizes
from ...kernels.vectors import as_nodes, as_sizes, sum_by
from ..result import Doubt
from . import lineup
from .groups import Group, spread
from .look import Sight
from .object_fields import Pointers
from .probe import Outcome, probe
from .survey import Survey

_WITNESSES = 16
# Without a block that is seen to be freed, fewer bytes than this prove nothing.
_PROOF = 1024
_NEGLIGIBLE, _NEGLIGIBLE_SHARE = 16 * 1024, 0.05
# When this much was freed, a far pointer into another allocator's memory is taken for a stale one.
_AMPLE = 1024 * 1024

_Verdict = tuple[str | None, str]
_EXACT: _Verdict = None, ""
_IN_PART: _Verdict = (
    "estimate",
    "It counts what releasing it freed, and not what it shares with something else.",
)
_BY_RESIDENT: _Verdict = (
    "estimate",
    "Its library has an allocator of its own, so it counts the drop in resident memory.",
)
_NOTHING: _Verdict = "stays", "With native=True, releasing it freed next to nothing."
_HELD: _Verdict = (
    "stays",
    "With native=True, most of that memory outlived it: something else holds it.",
)
_UNSEEN: _Verdict = "stays", "With native=True, its library's own allocator gave nothing back."


@dataclass(frozen=True)
class _Released:
    """By node, what releasing it and its parts gave back."""

    survey: Survey
    outcome: Outcome
    freed: Sizes
    resident: Sizes
    failures: dict[int, str]
    by_library: Counter[str]


def measure(survey: Survey, groups: list[Group], flagged: Sequence[Doubt]) -> list[Group]:
    settled = [group for group in groups if not (group.code or group.sights)]
    groups = [group for group in groups if group.code or group.sights]
    groups += lineup.flagged_groups(survey, flagged)
    if not groups:
        return settled
    lineup.add_owners(survey, groups)
    groups = [_with_witnesses(survey, group) for group in groups]
    nodes, credited = lineup.line_up(survey, groups)
    outcome = probe(survey.state.addresses(nodes), survey.types[nodes], _watched(groups))
    if isinstance(outcome, str):
        return settled + [_staying(group, outcome) for group in groups]

    count = len(survey.sizes)
    freed = sum_by(credited, (outcome.freed - _counted(survey, nodes, outcome)).clip(0), count)
    resident = sum_by(credited, outcome.resident, count)
    freed += resident
    _drop_what_is_counted(survey, outcome, freed)
    by_library: Counter[str] = Counter()
    for group in groups:
        by_library[_library(survey, group)] += int(freed[group.nodes].sum())
    failures = {int(credited[place]): why for place, why in outcome.failures.items()}
    released = _Released(survey, outcome, freed, resident, failures, by_library)
    return settled + [judged for group in groups for judged in _judge(released, group)]


def _with_witnesses(survey: Survey, group: Group) -> Group:
    """Note some of the handles' blocks, to see afterwards whether they have been freed."""
    sights = {
        node: group.sights[node]
        for node in np.intersect1d(group.nodes, list(group.sights)).tolist()
    }
    for node in group.nodes[spread(len(group.nodes), _WITNESSES)].tolist():
        if node not in sights:
            pointers: Pointers = {}
            for part in (node, *group.parts.get(node, ())):
                pointers |= survey.pointers(part)
            sight = survey.looker.peek(pointers)
            # A handle can be a mere number, so seeing nothing behind it does not show it is small.
            sights[node] = sight if sight.found else replace(sight, gave_up=True)
    return replace(group, sights=sights)


def _watched(groups: list[Group]) -> Sizes:
    sights = (sight for group in groups for sight in group.sights.values() if not sight.is_little)
    # The end of a block is also the next one's header.
    sizes = {start: cost - 2 * WORD for sight in sights for start, cost in sight.found.items()}
    return np.array([list(sizes), list(sizes.values())], np.int64)


def _counted(survey: Survey, nodes: Nodes, outcome: Outcome) -> Sizes:
    """How much of what each release freed is in the object's size already."""
    table = survey.state.type_table
    structs = np.array(
        [classes.basic_size(cls) + instances.header_bytes(cls) for cls in table.classes]
    )
    own = structs[survey.types[nodes]]
    if survey.inline:
        own += [survey.inline.get(node, 0) for node in nodes.tolist()]
    return (survey.sizes[nodes] - outcome.is_kept * own).clip(0)  # type: ignore[no-any-return]


def _drop_what_is_counted(survey: Survey, outcome: Outcome, freed: Sizes) -> None:
    """An array over a handle's memory has claimed that memory already."""
    claims = survey.state.claims
    addresses, sizes = as_sizes(claims.addresses), as_sizes(claims.sizes)
    is_gone = (addresses != 0) & outcome.is_free(addresses.tolist())
    on_host = [n for kind, n in claims.kind_numbers.items() if not kind.startswith("device")]
    is_gone &= np.isin(as_nodes(claims.kinds), on_host)
    end = 0
    for start, size in sorted(
        zip(addresses[is_gone].tolist(), sizes[is_gone].tolist(), strict=True)
    ):
        new, end = max(start + size - max(start, end), 0), max(end, start + size)
        largest = freed.argmax()
        freed[largest] -= min(new, freed[largest])


def _library(survey: Survey, group: Group) -> str:
    return classes.library(type(survey.state.objects[group.nodes[0]]))


def _staying(group: Group, why: str) -> Group:
    return group.judged(group.code, f"{group.reason} {why}")


def _judge(released: _Released, group: Group) -> Iterator[Group]:
    freed, nodes = released.freed[group.nodes], group.nodes
    in_library = released.by_library[_library(released.survey, group)]
    seen = {
        node: _verdict(released, node, sight, in_library) for node, sight in group.sights.items()
    }
    if group.has_rows and 2 * in_library < group.sizes.sum():
        yield group  # the library has kept what its formula counts
        return
    # Those that had no look follow most of those that had, as far as their own bytes allow.
    usual = mode(seen.values())
    verdicts: dict[_Verdict, int] = defaultdict(lambda: len(verdicts))
    chosen = np.full(len(nodes), verdicts[usual])
    if usual is _NOTHING:
        chosen[freed >= _PROOF] = verdicts[_IN_PART]
    elif usual[0] != "stays":
        chosen[freed == 0] = verdicts[_IN_PART]
    failed = np.intersect1d(nodes, list(released.failures)).tolist()
    seen |= {node: ("failed", released.failures[node]) for node in failed}
    chosen[nodes.searchsorted(list(seen))] = [verdicts[verdict] for verdict in seen.values()]
    for (code, reason), number in verdicts.items():
        some = group.only(chosen == number)
        if code in ("stays", "failed"):
            yield _unproven(released, some, reason)
        else:
            has_rows = group.has_rows or group.code == "unmeasured"
            yield replace(some, sizes=released.freed[some.nodes], has_rows=has_rows).judged(
                code, reason
            )


def _unproven(released: _Released, group: Group, why: str) -> Group:
    """What was freed is still the least that they hold."""
    return replace(_staying(group, why), sizes=np.maximum(group.sizes, released.freed[group.nodes]))


def _verdict(released: _Released, node: int, sight: Sight, in_library: int) -> _Verdict:
    outcome, heap = released.outcome, released.survey.looker.heap
    if released.resident[node]:
        return _BY_RESIDENT
    if sight.unknown and (len(sight.levels) == 1 or in_library < _AMPLE):
        return _UNSEEN
    # Python's own allocator does not list its free blocks.
    blocks = [start for start in sight.found if not heap.is_pooled(start)]
    is_free = dict(zip(blocks, outcome.is_free(blocks).tolist(), strict=True))
    nearest = [is_free[start] for start in sight.nearest if start in is_free]
    proof = min(sight.size // 2, _PROOF) if sight.is_little else _PROOF
    if not any(nearest) and released.freed[node] < proof:
        return _NOTHING
    is_checked = outcome.free is not None if sight.found else sight.is_little
    if sight.unknown or not is_checked:
        return _IN_PART
    kept = sum(sight.found[start] for start in blocks if not is_free[start])
    is_shared = any(not is_free.get(at) and at not in outcome.untouched for at in sight.found)
    if kept > in_library and is_shared and not sight.is_little:
        return _HELD
    return _IN_PART if kept > max(_NEGLIGIBLE, _NEGLIGIBLE_SHARE * in_library) else _EXACT
