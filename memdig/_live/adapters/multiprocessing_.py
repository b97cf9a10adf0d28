"""Named shared memory. `multiprocessing.Array` is ctypes data, and is described there."""

from ..._runtime.cpython.instances import attributes
from .contents import Contents
from .stdlib_ import mapping_buffers


def _segment(segment: object) -> Contents:
    return Contents(buffers=mapping_buffers(attributes(segment).get("_mmap"), "shared"))


ADAPTERS = {"multiprocessing.shared_memory.SharedMemory": _segment}
