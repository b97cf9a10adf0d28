"""numpy's objects other than plain arrays, which the walk handles in batches."""

import ctypes
import gc
import sys
from typing import Any

import numpy as np

from ..._runtime import ndarrays
from ..._runtime.cpython import classes, instances
from ..._runtime.cpython.references import attribute_references
from ..._runtime.memory import OBJECT_HEADER, WORD, try_words, word_in
from .contents import Contents
from .stdlib_ import mapping_buffers

SMALL = ("numpy.",)

_NOTHING_MORE = Contents(sealed=True)
_EXPORT_BYTES = 72  # what an array keeps once it has lent its buffer


def _memmap(values: ndarrays.Array) -> Contents:
    return Contents(buffers=mapping_buffers(instances.attributes(values).get("_mmap"), "mapped"))


def describe_go_between(holder: object) -> Contents:
    return Contents(backing=[ndarrays.lender_behind(holder)], sealed=True)


def _record(record: np.void) -> Contents:
    """It points into an array, or else has a block of its own."""
    base = vars(np.void)["base"].__get__(record)
    own = vars(np.generic)["itemsize"].__get__(record) if base is None else 0
    return Contents(backing=[base], overhead=own)


def _flat_iterator(iterator: Any) -> Contents:
    return Contents(children={".base": iterator.base})


def _nditer(iterator: Any) -> Contents:
    try:
        operands = iterator.operands
    except ValueError:  # closed
        operands = ()
    return Contents(
        children={f".operands[{at}]": item for at, item in enumerate(operands)},
        estimate="Its buffers are not counted." if operands and _is_buffered(iterator) else None,
    )


def _is_buffered(iterator: Any) -> bool:
    """numpy tells this only by refusing to make views."""
    try:
        return not iterator.itviews
    except ValueError:
        return True


def _broadcast(iterator: Any) -> Contents:
    return Contents(children={f".iters[{at}]": item for at, item in enumerate(iterator.iters)})


def _flags(flags: object) -> Contents:
    return Contents(estimate="An array's `flags` keep the array alive, and it is not counted.")


def _calendar(calendar: object) -> Contents:
    """Its struct begins with the two ends of its list of holidays; `.holidays` is a copy."""
    start, stop = (word_in(calendar, OBJECT_HEADER + at * WORD) for at in (0, 1))
    return Contents(overhead=stop - start)


def _dtype(dtype: np.dtype[Any]) -> Contents:
    if dtype.kind == "T":
        return _string_arena(dtype)
    if dtype.names is None and dtype.metadata is None and dtype.subdtype is None:
        return _NOTHING_MORE
    proxies = {".fields": dtype.fields, ".metadata": dtype.metadata}
    parts = {name: gc.get_referents(proxy)[0] for name, proxy in proxies.items() if proxy}
    parts |= zip((".base", ".shape"), dtype.subdtype or (), strict=False)
    return Contents(
        internals={**parts, ".names": dtype.names}, overhead=2 * WORD * bool(dtype.subdtype)
    )


def _string_arena(dtype: np.dtype[Any]) -> Contents:
    """StringDType keeps its array's text in an arena, behind the last field of its C struct."""
    allocator = try_words(word_in(dtype, classes.basic_size(type(dtype)) - WORD), 6)
    raw_malloc = ctypes.cast(ctypes.pythonapi.PyMem_RawMalloc, ctypes.c_void_p).value
    if allocator is None or allocator[0] != raw_malloc or not 0 <= allocator[3] <= allocator[4]:
        return Contents(unmeasured="This numpy does not show how much text a StringDType holds.")
    size, address = allocator[4:]
    return Contents(
        buffers=[(address, size, "heap")],
        estimate="Strings that were replaced by longer ones are stored apart, and not counted.",
    )


def _bit_generator(generator: object) -> Contents:
    """Its capsule and ctypes interface only point back into the object itself."""
    native = classes.namespace(np.random.BitGenerator)
    named = dict(attribute_references(generator))
    named |= {f".{name}": native[name].__get__(generator) for name in ("_seed_seq", "lock")}
    known = (None, type(generator), instances.instance_dict(generator), *named.values())
    rest = [item for item in gc.get_referents(generator) if id(item) not in map(id, known)]
    size = sum(map(instances.own_bytes, rest))
    if type(seeds := named["._seed_seq"]) is np.random.SeedSequence:
        # Its pool of a few words would be a row in every report that has a generator.
        size += sys.getsizeof(named.pop("._seed_seq")) + sys.getsizeof(seeds.pool) + _EXPORT_BYTES
        named |= {"._seed_seq.entropy": seeds.entropy, "._seed_seq.spawn_key": seeds.spawn_key}
    return Contents(internals=named, overhead=size, sealed=True)


def _ufunc(ufunc: np.ufunc) -> Contents:
    """`np.frompyfunc` makes one around a Python function. Any other is a library's code."""
    return Contents(sealed=not ufunc.__name__.endswith("(vectorized)"))


ADAPTERS = {
    "numpy.broadcast": _broadcast,
    "numpy.busdaycalendar": _calendar,
    "numpy.core.multiarray.flagsobj": _flags,
    "numpy._core.multiarray.flagsobj": _flags,
    "numpy.dtype": _dtype,
    "numpy.flatiter": _flat_iterator,
    "numpy.lib.stride_tricks.DummyArray": describe_go_between,
    "numpy.lib._stride_tricks_impl.DummyArray": describe_go_between,
    "numpy.memmap": _memmap,
    "numpy.nditer": _nditer,
    "numpy.random.BitGenerator": _bit_generator,
    "numpy.ufunc": _ufunc,
    "numpy.void": _record,
}
