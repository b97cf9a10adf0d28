"""Python's own types, where what the collector sees is too much, too little or unnamed."""

import gc
import io
import mmap
import sys
from types import CodeType, FrameType
from typing import Any

from ..._runtime import ndarrays
from ..._runtime.cpython import classes, fields, frames
from ..._runtime.cpython.references import dict_references
from ..._runtime.memory import try_words
from . import functions, openssl
from .batch import Batch, Batched
from .contents import BORROWED, MAPPING, Buffer, Contents
from .native import arrow_allocation, capsule_name, capsule_pointer

_SETTINGS_CAPSULES = (b"numpy.", b"mem_handler", b"BitGenerator")
_NOTHING_MORE = Contents(sealed=True)
_UNKNOWN_CAPSULE = Contents(
    unmeasured="A capsule points to native memory of unknown size.", sealed=True
)


def _frame(frame: FrameType) -> Contents:
    """Its variables, and a caller that has returned. One that is still running is the program's."""
    if frames.has_finished(frame):
        caller = frame.f_back
        is_kept = caller is not None and frames.has_finished(caller)
        return _stored_call(frame, frame.f_globals, caller if is_kept else None)
    variables = [(f"<local {name}>", value) for name, value in frames.variables(frame)]
    return Contents(children=variables, sealed=True)


def _stored_call(holder: Any, program: object = None, caller: FrameType | None = None) -> Contents:
    """A generator or a finished frame, which has the call's variables within itself."""
    held = gc.get_referents(holder)
    code = next((item for item in held if type(item) is CodeType), None)
    unnamed = {
        id(item): item
        for item in held
        if type(item) is not FrameType and item is not program and item is not code
    }
    variables = [
        (f"<local {name}>", unnamed[address])
        for name, address in (frames.stored_variables(holder, code) if code else ())
        if address in unnamed
    ]
    for _, value in variables:
        unnamed.pop(id(value), None)
    others = [(f"<ref {position}>", item) for position, item in enumerate(unnamed.values())]
    return Contents(children=[*variables, (".f_back", caller)], internals=others, sealed=True)


def _frozen_dict(mapping: object) -> Contents:
    """The collector is not shown its keys, if they are all strings."""
    return Contents(children=dict_references(mapping, classes.native_base(type(mapping))))


def _mapping_proxy(proxy: object) -> Contents:
    return Contents(children=[("", item) for item in gc.get_referents(proxy)], sealed=True)


def _memoryview(view: memoryview) -> Contents:
    lender = ndarrays.lender_behind(view)
    if lender is ndarrays.RELEASED:
        return _NOTHING_MORE
    buffers: list[Buffer] = []
    if lender is None and view.nbytes and view.c_contiguous:
        buffers = [(ndarrays.address_of(view), view.nbytes, BORROWED)]
    return Contents(backing=[lender], buffers=buffers, overhead=_export_share(view), sealed=True)


def _export_share(view: memoryview) -> int:
    """A view and its slices share one record of the memory that they borrow."""
    held = gc.get_referents(view)
    # Two of its references are the list's and the argument's.
    return sys.getsizeof(held[0]) // max(sys.getrefcount(held[0]) - 2, 1) if held else 0


def mapping_buffers(mapping: Any, kind: str) -> list[Buffer]:
    if not classes.is_a(mapping, mmap.mmap):
        return []
    try:
        return [(ndarrays.address_of(mapping), mmap.mmap.__len__(mapping), kind)]
    except ValueError:  # closed
        return []


def _mmap(mapping: mmap.mmap) -> Contents:
    return Contents(buffers=mapping_buffers(mapping, MAPPING))


def _bytes_io(stream: io.BytesIO) -> Contents:
    return Contents(backing=[fields.stream_bytes(stream)])


def _string_io(stream: io.StringIO) -> Contents:
    length, room = fields.text_room(stream)
    if room >= length:
        return Contents(overhead=4 * room)
    return Contents(
        overhead=length,
        estimate="Text still being gathered is counted at one byte a character, a lower bound.",
    )


def _capsule(capsule: object) -> Contents:
    name = capsule_name(capsule) or b""
    if name.startswith(_SETTINGS_CAPSULES):
        return _NOTHING_MORE
    if name == b"arrow::Buffer":  # behind the columns of a frame that came from Arrow or Parquet
        pointer = try_words(capsule_pointer(capsule, name), 1)
        if allocation := arrow_allocation(try_words(pointer[0], 5) if pointer else None):
            return Contents(buffers=[allocation], sealed=True)
    return _UNKNOWN_CAPSULE


def _locks(*, reentrant: bool) -> Batched:
    size = fields.lock_bytes(reentrant)

    def describe(batch: Batch) -> None:
        if classes.is_python_class(type(batch.objects[0])):  # a subclass has attributes too
            batch.one_by_one(lambda _: Contents(overhead=size))
        else:
            batch.overhead(size)

    return Batched(describe)


ADAPTERS = {
    "builtins.PyCapsule": _capsule,
    "builtins.async_generator": _stored_call,
    "builtins.builtin_function_or_method": Batched(functions.describe_builtins),
    "builtins.coroutine": _stored_call,
    "builtins.frame": _frame,
    "builtins.frozendict": _frozen_dict,
    "builtins.function": Batched(functions.describe_functions),
    "builtins.generator": _stored_call,
    "builtins.mappingproxy": _mapping_proxy,
    "builtins.memoryview": _memoryview,
    "io.BytesIO": _bytes_io,
    "io.StringIO": _string_io,
    "mmap.mmap": _mmap,
    # It points only into what it wraps, and has no memory of its own.
    "pickle.PickleBuffer": lambda _: Contents(),
    "_hashlib.HASH": openssl.hash_state,
    "_hashlib.HMAC": openssl.hmac_state,
    "_ssl.MemoryBIO": openssl.memory_bio,
    "_thread.RLock": _locks(reentrant=True),
    "_thread.lock": _locks(reentrant=False),
}
