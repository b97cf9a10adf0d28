"""Turns claims on memory into nodes, so that a byte claimed many times is counted once."""

import array
from collections import defaultdict

import numpy as np

from ..._model.records import KINDS
from ..._runtime import memory, ndarrays
from ..._runtime.linux.pagemap import written_bytes
from ..._runtime.memory import AddressSpace
from .. import adapters
from ..adapters.contents import BORROWED, MAPPING
from ..kernels.codes import BACKING, Nodes, Sizes
from ..kernels.vectors import as_nodes, as_sizes, distinct, spans, sum_by, where
from .labels import BUFFER
from .result import NO_BUFFERS, Buffers, Doubt
from .state import Claims, WalkState

BYTES_LIKE = (bytes, bytearray, array.array)

_BORROWED_REASON = (
    "Its memory is borrowed from something memdig cannot see, which may be larger than the part "
    "counted."
)
# Where claims overlap, the first of these kinds among them wins.
_RANKED_KINDS = ("device", "shared", "mapped", "heap", MAPPING, BORROWED)
_MAPPING, _BORROWED = _RANKED_KINDS.index(MAPPING), _RANKED_KINDS.index(BORROWED)
_PLACES_IN_KINDS = np.array([KINDS.index(kind) for kind in _RANKED_KINDS[:_MAPPING]], np.int32)
_HEAP, _MAPPED, _CLOSED = KINDS.index("heap"), KINDS.index("mapped"), -1
_HIGHEST_ADDRESS = 2**63 - 1


class _Regions:
    """Claims that overlap, in the order of their first claims: addresses differ from run to run."""

    def __init__(self, claims: Claims) -> None:
        names, kinds = list(claims.kind_numbers), as_nodes(claims.kinds)
        ranks = np.array([_RANKED_KINDS.index(name.partition(":")[0]) for name in names], np.int32)
        starts = as_sizes(claims.addresses)
        stops = starts + np.minimum(as_sizes(claims.sizes), _HIGHEST_ADDRESS - starts)
        # Each device has addresses of its own.
        devices = np.where(ranks[kinds] == 0, kinds, -1)
        order = np.lexsort((starts, devices))
        starts, stops, devices = starts[order], stops[order], devices[order]
        is_first = np.ones(len(order), bool)
        for device in distinct(devices).tolist():
            at = where((devices == device) & (starts != 0))
            is_first[at[1:]] = starts[at[1:]] >= np.maximum.accumulate(stops[at[:-1]])
        firsts = where(is_first)
        in_turn = np.minimum.reduceat(order, firsts).argsort()
        self.starts: Sizes = starts[firsts][in_turn]
        self.stops: Sizes = np.maximum.reduceat(stops, firsts)[in_turn]
        self.ranks: Nodes = np.minimum.reduceat(ranks[kinds[order]], firsts)[in_turn]

        numbers = in_turn.argsort()[is_first.cumsum() - 1].astype(np.int64)
        pairs = distinct(numbers << 32 | as_nodes(claims.nodes)[order])
        # Node `holders[i]` claims some of the region `held[i]`. They are sorted by region.
        self.holders, self.held = pairs.astype(np.int32), (pairs >> 32).astype(np.int32)

    def kinds(self, regions: Nodes, space: AddressSpace) -> Nodes:
        """Each one's place in KINDS, or _CLOSED for a mapping that has been closed."""
        ranks = self.ranks[regions]
        kinds: Nodes = _PLACES_IN_KINDS.take(ranks, mode="clip")
        for at in where(ranks >= _MAPPING).tolist():
            kind = space.kind_at(int(self.starts[regions[at]]))
            kind = kind or ("mapped" if ranks[at] == _MAPPING else "heap")
            kinds[at] = _CLOSED if kind == "nothing" else KINDS.index(kind)
        return kinds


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
                lengths.append(memory.lengths(addresses))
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

    def within(self, regions: _Regions) -> tuple[Nodes, Nodes, Sizes]:
        """Each pair of a region and an owner that overlap, by region, and by how many bytes."""
        firsts = self._stops.searchsorted(regions.starts, "right")
        counts = self._starts.searchsorted(regions.stops) - firsts
        counts[(regions.starts == 0) | (regions.ranks == 0) | (counts < 0)] = 0
        which, at = np.arange(len(counts), dtype=np.int32).repeat(counts), spans(firsts, counts)
        stops = np.minimum(self._stops[at], regions.stops[which])
        return which, self._nodes[at], stops - np.maximum(self._starts[at], regions.starts[which])


def data_length(owner: object) -> int:
    """The bytes of data in a bytes-like object."""
    if issubclass(type(owner), array.array):
        itemsize: int = vars(array.array)["itemsize"].__get__(owner)
        return array.array.__len__(owner) * itemsize  # type: ignore[arg-type]
    return (bytes if issubclass(type(owner), bytes) else bytearray).__len__(owner)  # type: ignore[arg-type]


def _range_of(owner: object) -> tuple[int, int]:
    length = data_length(owner)
    return (ndarrays.address_of(owner) if length else 0), length


def add_nodes(
    state: WalkState, sizes: Sizes, types: Nodes, owning_arrays: Nodes
) -> tuple[Sizes, Nodes, Buffers]:
    """`sizes` and `types` with the buffers at their end. Their edges are added to the state."""
    if not state.claims:
        return sizes, types, NO_BUFFERS
    drop_excluded_claims(state)
    buffers, table = _resolve(state, types, owning_arrays), state.type_table
    holder_types = types[buffers.holders]
    renamed = np.zeros(len(table.facts), np.int32)
    for number in dict.fromkeys(holder_types.tolist()):
        renamed[number] = table.number_made_up(f"{table.facts[number].name} buffer")
    return np.append(sizes, buffers.sizes), np.append(types, renamed[holder_types]), buffers


def _resolve(state: WalkState, types: Nodes, owning_arrays: Nodes) -> Buffers:
    regions = _Regions(state.claims)
    count = len(regions.starts)
    owned, owners, overlaps = _Owners(state, types, owning_arrays).within(regions)
    sizes = regions.stops - regions.starts - sum_by(owned, overlaps, count)
    made = where(sizes > 0)
    kinds = regions.kinds(made, state.space)
    closed, made, kinds = made[kinds == _CLOSED], made[kinds != _CLOSED], kinds[kinds != _CLOSED]

    is_borrowed = np.zeros(count, bool)
    is_borrowed[made] = regions.ranks[made] == _BORROWED
    borrowers = regions.holders[is_borrowed[regions.held]].tolist()
    state.doubts += (Doubt(node, "estimate", _BORROWED_REASON) for node in borrowers)
    sizes = sizes[made]
    if (kinds == _MAPPED).any():
        made, sizes, kinds = _with_written_pages(regions, made, sizes, kinds, state.space)
    if state.keep_edges:
        new_nodes = np.arange(len(types), len(types) + len(made), dtype=np.int32)
        _link(state, regions, np.append(owned, made), np.append(owners, new_nodes), closed)
    return Buffers(
        sizes=sizes,
        kinds=kinds,
        holders=regions.holders[regions.held.searchsorted(made)],
        starts=regions.starts[made],
        stops=regions.stops[made],
    )


def _with_written_pages(
    regions: _Regions, made: Nodes, sizes: Sizes, kinds: Nodes, space: AddressSpace
) -> tuple[Nodes, Sizes, Nodes]:
    """What has been written to in a mapped region is a buffer of its own, on the heap."""
    at = where((kinds == _MAPPED) & (regions.starts[made] != 0))
    written = written_bytes(regions.starts[made[at]], regions.stops[made[at]], space)
    written = np.minimum(written, sizes[at])
    sizes = np.append(sizes, written)
    sizes[at] -= written
    made, kinds = np.append(made, made[at]), np.append(kinds, np.full(len(at), _HEAP, np.int32))
    return made[sizes > 0], sizes[sizes > 0], kinds[sizes > 0]


def _link(state: WalkState, regions: _Regions, which: Nodes, stores: Nodes, closed: Nodes) -> None:
    """Join each holder to its region's stores, where `stores[i]` is in the region `which[i]`."""
    counts = np.bincount(which, minlength=len(regions.starts))
    firsts = counts.cumsum() - counts
    counts[closed] = 0
    counts = counts[regions.held]
    sources = regions.holders.repeat(counts)
    targets = stores[which.argsort(kind="stable")][spans(firsts[regions.held], counts)]
    if len(others := where(sources != targets)):
        state.link_pairs(sources[others], targets[others], BACKING, BUFFER)


def drop_excluded_claims(state: WalkState) -> None:
    excluded = [obj for obj in state.scope.exclude_objects if obj is not state.objects[0]]
    hooks = adapters.hooks("owned_buffers") if excluded else ()
    if not (owned := [buffer for hook in hooks for buffer in hook(excluded)]):
        return
    ranges: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for address, size, kind in owned:
        if address:
            ranges[_address_space(kind)].append((address, address + size))
    claims = state.claims
    addresses, sizes = as_sizes(claims.addresses), as_sizes(claims.sizes)
    for kind, number in claims.kind_numbers.items():
        if left_out := ranges.get(_address_space(kind)):
            starts, stops = np.array(sorted(left_out), np.int64).T
            before = starts.searchsorted(addresses, "right") - 1
            is_within = (before >= 0) & (addresses + sizes <= np.maximum.accumulate(stops)[before])
            sizes[is_within & (as_nodes(claims.kinds) == number)] = 0


def _address_space(kind: str) -> str:
    return kind if kind.startswith("device") else "host"
