"""What OpenSSL keeps behind the standard library's memory buffers and hash objects."""

import functools
from typing import Any

from ..._runtime.allocators import malloc_slack, object_slack
from ..._runtime.cpython import classes
from ..._runtime.memory import OBJECT_HEADER, WORD, try_words, word_in
from .contents import Contents

_BIO_WORDS = 16
_BIO_BYTES = 256  # the four small structs behind a memory buffer
_DIGEST_CONTEXT, _HMAC_CONTEXT = 72, 32
# By the sizes of block and digest: MD5, SHA-1, SHA-224 to SHA-512. SHA-3's state is the largest.
_STATES = {(64, 16): 92, (64, 20): 96, (64, 28): 112, (64, 32): 112, (128, 48): 216, (128, 64): 216}
_LARGEST_STATE = 416


def memory_bio(bio: Any) -> Contents:
    """Its buffer grows by a third more than it needs, and keeps its size once it has been read."""
    native = classes.native_base(type(bio))
    place = _place_of_buffer(native)
    buffer = _buffer(bio, place) if place is not None else None
    if buffer is None:
        return Contents(
            overhead=classes.namespace(native)["pending"].__get__(bio) + _BIO_BYTES,
            estimate="Only the bytes that are still to be read are counted.",
        )
    return Contents(overhead=buffer[2] + _BIO_BYTES)


def _buffer(bio: object, place: int) -> list[int] | None:
    """The length, address and room of the buffer that this word of the BIO leads to."""
    pointer = word_in(bio, OBJECT_HEADER) + place * WORD
    for _ in range(2):
        [pointer] = try_words(pointer, 1) or [0]
    return try_words(pointer, 3)


@functools.cache
def _place_of_buffer(native: Any) -> int | None:
    probe = native()
    length = probe.write(bytes(1234))
    for place in range(_BIO_WORDS):
        if (found := _buffer(probe, place)) and found[0] == length <= found[2] < 2 * length:
            return place
    return None


def hash_state(digest: Any) -> Contents:
    return Contents(overhead=_digest_bytes(digest) + _own_slack(digest), sealed=True)


def hmac_state(digest: Any) -> Contents:
    """It has an inner, an outer and a working digest."""
    size = 3 * _digest_bytes(digest) + _HMAC_CONTEXT + malloc_slack(_HMAC_CONTEXT)
    return Contents(overhead=size + _own_slack(digest), sealed=True)


def _digest_bytes(digest: Any) -> int:
    state = _STATES.get((digest.block_size, digest.digest_size), _LARGEST_STATE)
    return sum(size + malloc_slack(size) for size in (_DIGEST_CONTEXT, state))


def _own_slack(digest: object) -> int:
    return object_slack(classes.basic_size(type(digest)))
