"""JAX arrays, shard by shard."""

import mmap
from contextlib import suppress
from functools import WRAPPER_ASSIGNMENTS, partial
from typing import Any

from ..._runtime.allocators import HAS_CHUNK_HEADERS, allocated_size
from ..._runtime.cpython import instances
from ..._runtime.cpython.references import attribute_references
from ..._runtime.memory import WORD
from ..._runtime.ndarrays import Array, address_of
from .contents import BORROWED, Buffer, Contents
from .native import ndarray_over

# Descriptions of where and how to compute, which belong to the program.
_SETTINGS = ("Client", "Device", "DeviceList", "PartitionSpec", "PyTreeRegistry", "Sharding")
_FUNCTIONS = ("PjitFunction", "PmapFunction")
_NUMBERS = "biufc"
_MODULES = ("jaxlib._jax", "jaxlib._jax.pytree", "jaxlib.xla_extension")

# The C++ objects behind an array, and behind a node of a tree, as measured with glibc's malloc.
_ARRAY_BYTES, _NODE_BYTES = 900, 56
# What aligning adds to a block. A large one is also rounded up to whole pages.
_MOST_PADDING = 128
# What JAX copies from a function to its jitted one, and what it adds.
_JIT_ATTRIBUTES = (
    *WRAPPER_ASSIGNMENTS,
    *("__wrapped__", "_fun", "_jit_info", "clear_cache", "eval_shape", "lower", "trace"),
)
_COMPILED_REASON = "Its compiled programs, and the constants copied into them, are not counted."


def _array(array: Any) -> Contents:
    buffers = [] if array.is_deleted() else _shards(array)
    is_plain = [(size, kind) for _, size, kind in buffers] == [(array.nbytes, "heap")]
    is_readable = is_plain and array.dtype.kind in _NUMBERS
    return Contents(
        buffers=list(map(_own_or_borrowed, buffers)),
        backing=[array._npy_value],  # the host copy that it keeps once it has been printed
        overhead=_ARRAY_BYTES,
        sealed=True,
        shape=array.shape,
        dtype=str(array.dtype),
        nbytes=array.nbytes,
        read=partial(_numbers, array) if is_readable else None,
    )


def _shards(array: Any) -> list[Buffer]:
    """Asking for shards or a pointer can leave a second array cached, and a buffer does not."""
    is_on_one_cpu = [device.platform for device in array.devices()] == ["cpu"]
    if is_on_one_cpu and array.size and array.dtype.kind in _NUMBERS and array.is_ready():
        with suppress(BufferError):  # its layout is not C's
            return [(address_of(array), array.nbytes, "heap")]
    buffers: list[Buffer] = []
    for shard in array._arrays:
        [device] = shard.devices()
        kind = "heap" if device.platform == "cpu" else f"device:{device}"
        buffers.append((shard.unsafe_buffer_pointer(), shard.on_device_size_in_bytes(), kind))
    return buffers


def _own_or_borrowed(buffer: Buffer) -> Buffer:
    """On the CPU, `device_put` shares an aligned ndarray's memory, and keeps all of that alive.

    JAX does not tell, but the data is then not a whole block of malloc's.
    """
    address, size, kind = buffer
    if kind != "heap" or not (address and size and HAS_CHUNK_HEADERS):
        return buffer
    block, most_spare = allocated_size(address), _MOST_PADDING + min(size // 16, mmap.PAGESIZE)
    is_whole = block is not None and -WORD <= block - size <= most_spare
    return buffer if is_whole else (address, size, BORROWED)


def _numbers(array: Any) -> Array:
    """`np.asarray` would leave its result cached on the array."""
    [(address, _, _)] = _shards(array.block_until_ready())
    return ndarray_over(array, address or 0, array.shape, array.dtype)


def _random_keys(keys: object) -> Contents:
    return Contents(
        children={"._base_array": instances.attributes(keys)["_base_array"]}, sealed=True
    )


def _compiled(function: Any) -> Contents:
    """What `jax.jit` returns. Compiling copies the arrays that the function closes over."""
    attributes = instances.attributes(function)
    if str(attributes.get("__module__")).partition(".")[0] == "jax":
        return Contents(sealed=True)
    return Contents(
        children={".__wrapped__": attributes.get("__wrapped__")},
        internals=attribute_references(function, without=_JIT_ATTRIBUTES),
        estimate=_COMPILED_REASON if function._cache_size() else None,
        sealed=True,
    )


def _structure(tree: Any) -> Contents:
    """It keeps the keys of a tree's dicts, and the static fields of its other nodes."""
    room = 1 << (tree.num_nodes - 1).bit_length()  # its list of nodes grows by doubling
    return Contents(overhead=_NODE_BYTES * room)


def _setting(obj: object) -> Contents:
    return Contents(sealed=True)


ADAPTERS = {
    **{f"{module}.{name}": _setting for module in _MODULES for name in _SETTINGS},
    **{f"{module}.{name}": _compiled for module in _MODULES for name in _FUNCTIONS},
    **{f"{module}.ArrayImpl": _array for module in _MODULES},
    **{f"{module}.PyTreeDef": _structure for module in _MODULES},
    "jax._src.prng.PRNGKeyArray": _random_keys,
    "jax._src.random.prng.PRNGKeyArray": _random_keys,
}
