"""Turns claims on memory into nodes, so that a byte claimed many times is counted once."""

import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ..._introspect import ndarrays
from ..._introspect.memory import OBJECT_HEADER, AddressSpace, words_at
from ..adapters.contents import BORROWED, MAPPING
from ..kernels.codes import BACKING, Nodes, Sizes
from ..kernels.vectors import where
from .labels import BUFFER
from .result import Buffer, Doubt
from .state import Claim, WalkState

BYTES_LIKE = (bytes, bytearray, array.array)

_BORROWED_REASON = (
    "Its memory is borrowed from something memdig cannot see, which may be larger than the part "
    "counted."
)


@dataclass
class _Region:
    """Claims that overlap."""

    start: int
    stop: int
    claims: list[Claim] = field(default_factory=list)


class _Owners:
    """The Python objects whose own sizes include their data, by the address of that data."""

    def __init__(self, state: WalkState, types: Nodes, owning_arrays: Nodes) -> None:
        arrays = state.pick(owning_arrays)
        nodes = [owning_arrays]
        starts = [ndarrays.data_addresses(state.addresses(owning_arrays))]
        lengths = [np.fromiter(map(ndarrays.nbytes_of, arrays), np.int64, len(arrays))]
        for number in state.type_table.numbers_of(*BYTES_LIKE):
            nodes.append(where(types == number))
            if issubclass(state.type_table.classes[number], bytes):
                addresses = state.addresses(nodes[-1])
                starts.append(addresses + (bytes.__basicsize__ - 1))
                lengths.append(words_at(addresses + OBJECT_HEADER))
            else:
                ranges = np.array(list(map(_range_of, state.pick(nodes[-1]))), np.int64)
                starts.append(ranges.reshape(-1, 2)[:, 0])
                lengths.append(ranges.reshape(-1, 2)[:, 1])
        all_starts, all_lengths = np.concatenate(starts), np.concatenate(lengths)
        order = all_starts.argsort()
        order = order[all_lengths[order] > 0]
        self._nodes: Nodes = np.concatenate(nodes)[order]
        self._starts: Sizes = all_starts[order]
        self._stops: Sizes = self._starts + all_lengths[order]

    def within(self, region: _Region) -> Iterator[tuple[int, int]]:
        """Each owner that overlaps the region, and by how many bytes."""
        at = int(self._stops.searchsorted(region.start, "right"))
        while at < len(self._nodes) and self._starts[at] < region.stop:
            overlap = min(self._stops[at], region.stop) - max(self._starts[at], region.start)
            yield int(self._nodes[at]), int(overlap)
            at += 1


def data_length(owner: object) -> int:
    """The bytes of data in a bytes-like object."""
    if issubclass(type(owner), array.array):
        itemsize: int = vars(array.array)["itemsize"].__get__(owner)
        return array.array.__len__(owner) * itemsize  # type: ignore[arg-type]
    return (bytes if issubclass(type(owner), bytes) else bytearray).__len__(owner)  # type: ignore[arg-type]


def _range_of(owner: object) -> tuple[int, int]:
    length = data_length(owner)
    return (ndarrays.address_of(owner) if length else 0), length


def resolve(state: WalkState, types: Nodes, owning_arrays: Nodes) -> list[Buffer]:
    """The new nodes, which follow the walked ones. Their edges are added to the state."""
    buffers: list[Buffer] = []
    owners = _Owners(state, types, owning_arrays)
    sources, targets = array.array("i"), array.array("i")
    for region in _regions(state.claims):
        kinds = {claim.kind for claim in region.claims}
        on_host = region.start and not region.claims[0].kind.startswith("device")
        overlaps = dict(owners.within(region)) if on_host else {}
        holders = list(dict.fromkeys(claim.node for claim in region.claims))
        reached = list(overlaps)
        if size := region.stop - region.start - sum(overlaps.values()):
            kind = _kind(kinds, region.start, state.space)
            if kind == "nothing":  # a mapping that has been closed
                continue
            reached.append(len(types) + len(buffers))
            buffers.append(Buffer(size, kind, min(holders)))
            if kinds == {BORROWED}:
                state.doubts += (Doubt(node, "estimate", _BORROWED_REASON) for node in holders)
        for holder in holders:
            others = [node for node in reached if node != holder]
            sources.extend([holder] * len(others))
            targets.extend(others)
    if state.keep_edges and targets:
        state.links.add(sources, targets, BACKING, BUFFER)
    return buffers


def _regions(claims: list[Claim]) -> list[_Region]:
    """In the order of their first claims, since addresses differ from run to run."""
    regions: list[tuple[int, _Region]] = []
    by_device = defaultdict(list)
    for turn, claim in enumerate(claims):
        if claim.address is None:
            regions.append((turn, _Region(0, claim.size, [claim])))
        elif claim.size:
            device = claim.kind if claim.kind.startswith("device") else ""
            by_device[device].append((claim.address, turn))
    for addressed in by_device.values():
        region = _Region(0, 0)
        for address, turn in sorted(addressed):
            if address >= region.stop:
                region = _Region(address, address)
                regions.append((turn, region))
            region.stop = max(region.stop, address + claims[turn].size)
            region.claims.append(claims[turn])
    return [region for _, region in sorted(regions, key=lambda pair: pair[0])]


def _kind(kinds: set[str], address: int, space: AddressSpace) -> str:
    if any(kind.startswith("device") for kind in kinds):
        return "device"
    for kind in ("shared", "mapped", "heap"):
        if kind in kinds:
            return kind
    return space.kind_at(address) or ("mapped" if MAPPING in kinds else "heap")
