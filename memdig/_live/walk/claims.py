"""Memory that nodes keep alive, which other nodes may claim too."""

from array import array
from typing import NamedTuple

import numpy as np

from ..kernels.codes import Nodes, Sizes


class Claim(NamedTuple):
    """The address is None if nothing else can share the memory."""

    node: int
    address: int | None
    size: int
    kind: str


class Claims:
    """In columns, with 0 for no address. A claim's kind is its number in `kind_numbers`."""

    def __init__(self) -> None:
        self.nodes, self.kinds = array("i"), array("i")
        self.addresses, self.sizes = array("q"), array("q")
        self.kind_numbers: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self.nodes)

    def append(self, claim: Claim) -> None:
        if claim.size:
            self.nodes.append(claim.node)
            self.addresses.append(claim.address or 0)
            self.sizes.append(claim.size)
            self.kinds.append(self._number(claim.kind))

    def extend(self, nodes: Nodes, addresses: Sizes, sizes: Sizes, kind: str) -> None:
        has_data = sizes > 0
        self.nodes.frombytes(nodes[has_data].tobytes())
        self.addresses.frombytes(addresses[has_data].tobytes())
        self.sizes.frombytes(sizes[has_data].tobytes())
        self.kinds += array("i", [self._number(kind)]) * int(np.count_nonzero(has_data))

    def _number(self, kind: str) -> int:
        return self.kind_numbers.setdefault(kind, len(self.kind_numbers))
