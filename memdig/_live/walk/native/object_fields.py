"""Reads the pointers in a Python object that a look has met, and leaves out its spare room.

Python does not clear that room, so what is in it leads to objects that are not held.
"""

import sys
from itertools import zip_longest

from ...._runtime.cpython import classes, instances
from ...._runtime.memory import OBJECT_HEADER, WORD
from ..handles import HIGHEST_POINTER, LOWEST_POINTER
from .heap import Block, Heap

# Addresses, each with the word that is stored after it. A pointer to an object's own storage,
# such as a list's items, has instead `~n`, which is negative: n words there are in use.
Pointers = dict[int, int]

# Fields of a type object, which have not moved since Python 2.
_BASIC_SIZE, _ITEM_SIZE, FLAGS = 4 * WORD, 5 * WORD, 21 * WORD
_IS_LIST, _IS_TUPLE, _IS_DICT = 1 << 25, 1 << 26, 1 << 29
IS_TEXT_OR_NUMBER = 1 << 24 | 1 << 27 | 1 << 28  # int, bytes and str
_LENGTH, _ITEMS = OBJECT_HEADER, OBJECT_HEADER + WORD
_TABLE_HEADER_WORDS, _VALUES_HEADER_WORDS = 4, int(sys.version_info >= (3, 13))


def pointers_among(words: list[int]) -> Pointers:
    return {
        word: following
        for word, following in zip_longest(words, words[1:], fillvalue=0)
        if LOWEST_POINTER <= word < HIGHEST_POINTER and not word % WORD
    }


def object_pointers(heap: Heap, block: Block, address: int, cls: int) -> Pointers:
    flags = heap.word(cls + FLAGS)
    if flags & IS_TEXT_OR_NUMBER:
        return {}
    end = min(_end(heap, address, cls, flags), block.start + block.size)
    found = pointers_among(heap.words(address + OBJECT_HEADER, end))
    used = {}
    if flags & _IS_LIST:
        used[heap.word(address + _ITEMS)] = heap.word(address + _LENGTH)
    if flags & _IS_DICT:
        table = heap.word(address + instances.DICT_KEYS)
        _, index, kind = table_shape(heap, table)
        count = heap.word(table + instances.KEYS_COUNT)
        used[table] = table_words(index, kind, count)
        used[heap.word(address + instances.DICT_VALUES)] = _VALUES_HEADER_WORDS + count
    if flags & classes.MANAGED_DICT and instances.LAYOUT_KNOWN:
        # Its dict, or its bare values, which Python 3.12 marks by taking 1 from their address.
        ahead = [word + (word & 1) for word in heap.words(block.start, block.start + 2 * WORD)]
        count = heap.word(heap.word(cls + instances.CLASS_KEYS) + instances.KEYS_COUNT)
        found |= dict.fromkeys(pointers_among(ahead), ~count)
    return found | {at: ~count for at, count in used.items() if at in found}


def table_shape(heap: Heap, table: int) -> bytes:
    """Of a dict's table: the logarithms of its slots and of its index's bytes, and its kind."""
    return heap.word(table + WORD).to_bytes(WORD, sys.byteorder)[:3]


def table_words(index: int, kind: int, entries: int) -> int:
    return _TABLE_HEADER_WORDS + (1 << index) // WORD + entries * (2 if kind else 3)


def _end(heap: Heap, address: int, cls: int, flags: int) -> int:
    end, item_size = address + heap.word(cls + _BASIC_SIZE), heap.word(cls + _ITEM_SIZE)
    if flags & _IS_TUPLE:
        return end + item_size * heap.word(address + _LENGTH)
    if item_size:  # not all such objects state their length
        return HIGHEST_POINTER
    if flags & classes.INLINE_VALUES:  # after a word that starts with their number
        return end + (1 + heap.word(end) % 256) * WORD
    return end
