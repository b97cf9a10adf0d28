"""hnswlib's indexes, which set aside room for `max_elements` from the start."""

from typing import Any

from .formula import Formula, each

_MUTEX_BYTES, _LABEL_LOCKS = 40, 65_536
# For each place: a label, a count of links, a level, a pointer, a mark and a lock.
_PLACE_BYTES = 8 + 4 + 4 + 8 + 2 + _MUTEX_BYTES
_LOOKUP_BYTES, _BLOCK_OVERHEAD = 42, 16


def _index(index: Any) -> int:
    if not (places := index.max_elements):
        return 0
    bottom = places * (_PLACE_BYTES + 4 * index.dim + 8 * index.M)
    # One element in M reaches each next level.
    upper = index.element_count * (4 * index.M + 4 + _BLOCK_OVERHEAD) // max(index.M - 1, 1)
    return int(bottom + upper + index.element_count * _LOOKUP_BYTES + _LABEL_LOCKS * _MUTEX_BYTES)


FORMULAS = {"hnswlib.Index": Formula(each(_index))}
