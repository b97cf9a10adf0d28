"""faiss's flat, IVF and HNSW indexes and their usual wrappers, sized from their vectors."""

from collections.abc import Callable
from typing import Any

import faiss

from ..._runtime.allocators import allocated_size
from ..._runtime.memory import try_words
from .formula import UNKNOWN, Formula
from .native import cpp_class

_INDEX_BYTES, _LIST_BYTES, _ID_BYTES, _MAP_ENTRY_BYTES = 500, 150, 8, 42
_LISTS_SAMPLED = 256


class _Unknown(Exception):
    """A kind of index, or of storage, that has no formula here."""


def _room(data: Any, used: int) -> int:
    """A C++ vector that has grown has up to twice the room that it uses."""
    allocated = allocated_size(int(data)) if used else None
    return allocated if allocated and used <= allocated + 16 else used


def _vector(vector: Any, item_bytes: int) -> int:
    if not getattr(vector, "is_owned", True):  # a mapped file's
        raise _Unknown
    return _room(vector.data(), vector.size() * item_bytes)


def _quantizers(index: Any) -> int:
    """The tables that compress vectors, for an index that has them."""
    size = _vector(index.sq.trained, 4) if hasattr(index, "sq") else 0
    if hasattr(index, "pq"):
        size += _vector(index.pq.centroids, 4) + _vector(index.pq.sdc_table, 4)
    if hasattr(index, "precomputed_table"):
        size += 4 * index.precomputed_table.size()
    return size


def _flat(index: Any, counted: set[Any]) -> int:
    return _vector(index.codes, 1) + _quantizers(index)


def _inverted(index: Any, counted: set[Any]) -> int:
    lists = faiss.downcast_InvertedLists(index.invlists)
    if type(lists) is not faiss.ArrayInvertedLists:
        raise _Unknown
    used = room = 0
    for number in range(0, lists.nlist, -(-lists.nlist // _LISTS_SAMPLED)):
        length = lists.list_size(number)
        used += length * (lists.code_size + _ID_BYTES)
        room += _room(lists.get_codes(number), length * lists.code_size)
        room += _room(lists.get_ids(number), length * _ID_BYTES)
    entries = index.ntotal * (lists.code_size + _ID_BYTES) * room // max(used, 1)
    by_id = index.direct_map
    mapped = index.ntotal * _MAP_ENTRY_BYTES if by_id.type == by_id.Hashtable else 0
    own = entries + lists.nlist * _LIST_BYTES + mapped + _vector(by_id.array, _ID_BYTES)
    return int(own + _quantizers(index) + _size(index.quantizer, counted))


def _graph(index: Any, counted: set[Any]) -> int:
    graph = index.hnsw
    links = _vector(graph.neighbors, 4) + _vector(graph.offsets, 8) + _vector(graph.levels, 4)
    return links + _size(index.storage, counted)


def _with_ids(index: Any, counted: set[Any]) -> int:
    reverse = index.ntotal * _MAP_ENTRY_BYTES if type(index) is faiss.IndexIDMap2 else 0
    return int(_vector(index.id_map, _ID_BYTES) + reverse + _size(index.index, counted))


def _transformed(index: Any, counted: set[Any]) -> int:
    size = _size(index.index, counted)
    for step in range(index.chain.size()):
        transform = faiss.downcast_VectorTransform(index.chain.at(step))
        names = ("A", "b", "PCAMat")
        size += sum(_vector(getattr(transform, n), 4) for n in names if hasattr(transform, n))
    return size


_KINDS: dict[str, Callable[[Any, set[Any]], int]] = {
    **dict.fromkeys(("Flat", "FlatL2", "FlatIP", "PQ", "ScalarQuantizer"), _flat),
    **dict.fromkeys(("IVFFlat", "IVFPQ", "IVFScalarQuantizer"), _inverted),
    **dict.fromkeys(("HNSWFlat", "HNSWPQ", "HNSWSQ"), _graph),
    **dict.fromkeys(("IDMap", "IDMap2"), _with_ids),
    "PreTransform": _transformed,
}


def _size(index: Any, counted: set[Any]) -> int:
    if (address := int(index.this)) in counted:
        return 0
    # A wrapper can outlive the index that it does not own.
    if type(index).__name__.encode() not in cpp_class((try_words(address, 1) or [0])[0]):
        raise _Unknown
    index = faiss.downcast_index(index) if type(index) is faiss.Index else index
    if (kind := _KINDS.get(type(index).__name__.removeprefix("Index"))) is None:
        raise _Unknown
    size = _INDEX_BYTES + kind(index, counted)
    counted.add(address)
    return size


def _indexes(indexes: list[Any], counted: set[Any]) -> list[int]:
    sizes = []
    for index in indexes:
        try:
            sizes.append(_size(index, counted))
        except _Unknown:
            sizes.append(UNKNOWN)
    return sizes


FORMULAS = {"faiss.Index": Formula(_indexes, holds=("this",))}
