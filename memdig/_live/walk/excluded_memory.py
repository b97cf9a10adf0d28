"""Leaves an excluded tensor's data out, though its views each claim that for themselves."""

from collections import defaultdict

import numpy as np

from ..kernels.vectors import as_nodes, as_sizes
from .plans import facts_about
from .state import WalkState


def drop_excluded_claims(state: WalkState) -> None:
    tensors = [
        obj
        for obj in state.scope.exclude_objects
        if "torch.Tensor" in facts_about(type(obj)).lineage and obj is not state.objects[0]
    ]
    if not tensors:
        return
    from ..adapters.torch_tensors import owned_buffers

    ranges: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for address, size, kind in owned_buffers(tensors):
        if address:
            ranges[_address_space(kind)].append((address, address + size))
    claims = state.claims
    addresses, sizes = as_sizes(claims.addresses), as_sizes(claims.sizes)
    for kind, number in claims.kind_numbers.items():
        if excluded := ranges.get(_address_space(kind)):
            starts, stops = np.array(sorted(excluded), np.int64).T
            before = starts.searchsorted(addresses, "right") - 1
            is_within = (before >= 0) & (addresses + sizes <= np.maximum.accumulate(stops)[before])
            sizes[is_within & (as_nodes(claims.kinds) == number)] = 0


def _address_space(kind: str) -> str:
    return kind if kind.startswith("device") else "host"
