"""scipy's native objects. Every sparse format is plain Python objects and ndarrays."""

import sys
from typing import Any

from ..._runtime.allocators import allocated_size
from ..._runtime.cpython import classes
from ..._runtime.memory import OBJECT_HEADER, WORD, try_object, try_words
from .contents import Contents

SMALL = ("scipy.spatial._ckdtree.cKDTreeNode",)

_KD_TREE_BYTES, _KD_NODE_BYTES = 160, 72
_LOW_HALF = 0xFFFFFFFF


def _fields(obj: object) -> list[int]:
    size = classes.basic_size(classes.native_base(type(obj)))
    return try_words(id(obj) + OBJECT_HEADER, (size - OBJECT_HEADER) // WORD) or []


def _kd_tree(tree: Any) -> Contents:
    native = classes.namespace(classes.native_base(type(tree)))
    names = ("data", "indices", "maxes", "mins")
    used = native["size"].__get__(tree) * _KD_NODE_BYTES
    reserved = _node_room(tree, used)
    return Contents(
        children={name: native[name].__get__(tree) for name in names},
        overhead=_KD_TREE_BYTES + (reserved or used),
        estimate=None if reserved or not used else "Spare room for its nodes is not counted.",
    )


def _node_room(tree: object, used: int) -> int | None:
    """The nodes are in a C++ vector, which has up to twice the room that they need."""
    for field in _fields(tree):
        start, stop, end = try_words((try_words(field, 1) or [0])[0], 3) or (0, 0, 0)
        if used and stop - start == used and stop <= end:
            return end - start
    return None


def describe_superlu(factors: Any) -> Contents:
    """Reading `.L` or `.U` would build and cache them, so its C struct is read instead."""
    permutations = 2 * factors.perm_r.nbytes
    fields = _fields(factors)
    if len(fields) >= 14 and fields[10] == factors.perm_r.ctypes.data:
        lower, upper = try_words(fields[5], 7), try_words(fields[9], 4)
        if lower and upper and (lower[0] & _LOW_HALF) + (upper[0] & _LOW_HALF) == factors.nnz:
            sizes = list(map(allocated_size, lower[1:] + upper[1:]))
            pointers = {".U": fields[12], ".L": fields[13]}
            cached = {name: _matrix_at(pointer) for name, pointer in pointers.items() if pointer}
            if all(sizes) and all(matrix is not None for matrix in cached.values()):
                return Contents(children=cached, overhead=sum(filter(None, sizes)) + permutations)
    return Contents(
        overhead=factors.nnz * 12 + permutations,
        estimate="Its factors are counted at 12 bytes a nonzero; SuperLU reserves far more.",
    )


def _matrix_at(pointer: int) -> Any:
    """The sparse matrix that a field points to. If scipy has changed its struct, there is none."""
    sparse = vars(sys.modules["scipy.sparse"])
    kinds = {id(sparse[name]) for name in ("csc_array", "csc_matrix") if name in sparse}
    return try_object(pointer, kinds)


ADAPTERS = {"scipy.sparse.linalg.SuperLU": describe_superlu, "scipy.spatial.cKDTree": _kd_tree}
