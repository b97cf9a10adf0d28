"""What is left over in memory makes neither a small handle look large, nor a large one small."""

import ctypes
import sys

import numpy as np
import pytest
from helpers import MB
from native_handles import LIBC, allocate

from memdig._live.walk.native.look import LITTLE, Looker

pytestmark = pytest.mark.linux

WORD = ctypes.sizeof(ctypes.c_void_p)
LARGE = np.ones(MB)


def look_at(address):
    looker = Looker(lambda addresses: np.full(len(addresses), -1), set, LITTLE)
    return looker.look({address: 0}, with_objects=True)


def put(address, word):
    ctypes.c_size_t.from_address(address).value = word


def test_an_item_that_was_taken_off_a_list_is_not_held():
    items = [1, 2, 3, LARGE]
    assert not look_at(id(items)).is_little
    items.pop()
    assert look_at(id(items)).is_little


def end_of_a_tuple():
    pair = tuple(range(2))
    return pair, id(pair) + pair.__sizeof__()


def table_of(mapping):
    return ctypes.c_size_t.from_address(id(mapping) + dict.__basicsize__ - 2 * WORD).value


def end_of_a_dict_s_table():
    mapping = {"a": 1}
    return mapping, table_of(mapping) + sys.getsizeof(mapping) - sys.getsizeof({})


@pytest.mark.parametrize("make", [end_of_a_tuple, end_of_a_dict_s_table])
def test_what_an_earlier_object_left_in_a_block_s_padding_is_not_held(make):
    holder, end = make()
    if end % (2 * WORD):  # only then is there padding
        put(end, id(LARGE))
    assert look_at(id(holder)).is_little


def test_a_block_that_python_has_freed_holds_nothing():
    allocate_in_pool = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)(
        ("PyMem_Calloc", ctypes.pythonapi)
    )
    free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyMem_Free", ctypes.pythonapi))
    blocks = [allocate_in_pool(1, 496) for _ in range(400)]
    for block in blocks:
        put(block + 4 * WORD, id(LARGE))
    # So many that the look's own objects do not reuse the first ones.
    for block in blocks[::2]:
        free(block)
    try:
        assert [look_at(block).is_little for block in blocks[100:104]] == [True, False] * 2
    finally:
        for block in blocks[1::2]:
            free(block)


def test_an_object_that_awaits_reuse_holds_nothing():
    first, second = ((*range(16), LARGE) for _ in range(2))
    address = id(first)
    del first
    assert (look_at(address).is_little, look_at(id(second)).is_little) == (True, False)


def test_data_that_resembles_a_large_chunk_s_header_is_no_block():
    made = [(allocate(1600), type("Neighbour", (), {})) for _ in range(300)]
    try:
        start = min(block for block, _ in made) + 128
        for _, cls in sorted(made, key=lambda pair: id(pair[1]))[-20:]:
            real_chunk = id(cls) - 2 * WORD
            put(start - WORD, real_chunk - start | 1)
            assert look_at(start).found == {}
    finally:
        for block, _ in made:
            LIBC.free(ctypes.c_void_p(block))


def test_a_large_chunk_between_classes_is_found():
    made = [(allocate(50_000), type("Neighbour", (), {})) for _ in range(20)]
    sizes = [look_at(block).found.get(block) for block, _ in made]
    for block, _ in made:
        LIBC.free(ctypes.c_void_p(block))
    assert sizes == [pytest.approx(50_000, abs=4096)] * 20


def test_the_loader_s_record_of_a_library_is_no_handle_s():
    record = ctypes.CDLL(np.random.mtrand.__file__)._handle
    assert look_at(record).found == {}


REMAINS = {
    "a freed object": [0, id(str), 40],
    "a tuple's length and its first item": [0, 0, 0, id(tuple), 61, id(int)],
    "a dict's table": [1, 0x0B0A, 0, 682],
    "a freed dict's table": [0, 0x0B0A, 0, 682],
}


@pytest.mark.parametrize("remains", REMAINS)
def test_a_buffer_that_starts_with_the_remains_of_something_else_is_still_seen(remains):
    block = allocate(8 * MB)
    for place, word in enumerate(REMAINS[remains]):
        put(block + place * WORD, word)
    sight = look_at(block)
    LIBC.free(ctypes.c_void_p(block))
    assert sight.size > 8 * MB


@pytest.mark.parametrize("entries", [1, 100, 20_000])
@pytest.mark.parametrize("key", [int, str])
def test_a_live_dict_s_table_is_no_handle_s(key, entries):
    mapping = {key(number): LARGE for number in range(entries)}
    assert look_at(table_of(mapping)).found == {}
