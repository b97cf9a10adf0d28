"""What the allocators have in use together, and making them give back what they keep."""

import ctypes
import os
import re
import sys
import time
from contextlib import suppress
from typing import Any

from ..._runtime.linux import own_pages
from ..._runtime.modules import imported
from ..._runtime.thread_traps import let_others_run
from ..._runtime.usage import Usage, arrow_usage, malloc_usage, pymalloc_usage
from .mappings import read_mappings

# Less than this is not worth a wait.
NOTABLE_KEPT = 4 * 1024 * 1024

_NOTHING = None, None, None, ctypes.c_size_t(0)
# The calls that empty glibc's malloc, and jemalloc, tcmalloc or mimalloc in its place.
_RELEASES = (
    ("malloc_trim", ctypes.c_size_t(0)),
    ("mallctl", b"thread.tcache.flush", *_NOTHING),
    ("mallctl", b"arena.4096.purge", *_NOTHING),  # that number stands for all arenas
    ("MallocExtension_MarkThreadIdle",),
    ("MallocExtension_ReleaseFreeMemory",),
    ("mi_collect", True),
)
_TCMALLOC_CACHES = b"pageheap", b"central_cache", b"transfer_cache", b"thread_cache"
# polars' own jemalloc has no such call, but a thread of its own returns pages in two steps.
_POLARS_SETTINGS, _POLARS_THREAD = "_RJEM_MALLOC_CONF", "jemalloc_bg_thd"
_LONGEST_DECAY_MS = {"dirty": 500, "muzzy": 1000}
_QUIET_SECONDS, _POLL_SECONDS, _MOST_SECONDS = 1.0, 0.05, 5.0


def bytes_in_use() -> int | None:
    """What malloc, pymalloc and Arrow's pool have handed out; None if malloc cannot tell."""
    if (malloc := malloc_usage()) is None:
        return None
    return malloc.in_use + sum(usage.in_use for usage in (pymalloc_usage(), arrow_usage()) if usage)


def cuda_usage() -> Usage | None:
    """Over all devices. None unless torch has started CUDA, which asking would otherwise do."""
    if not imported("torch.cuda", "memory_reserved"):
        return None
    if not (cuda := sys.modules["torch.cuda"]).is_initialized():
        return None
    with suppress(RuntimeError):  # a pluggable allocator keeps no figures
        devices = range(cuda.device_count())
        in_use = sum(map(cuda.memory_allocated, devices))
        return Usage(in_use, max(sum(map(cuda.memory_reserved, devices)) - in_use, 0))
    return None


def return_freed_memory() -> None:
    """A block that reused what the allocators have kept would seem to need nothing."""
    if default_pool := imported("pyarrow.lib", "default_memory_pool"):
        default_pool().release_unused()
    for name, *arguments in _RELEASES:
        if release := _c_function(name):
            release(*arguments)


def wait_for_polars(notable: int) -> bool:
    """Until it has returned its free pages, if it may have more than this. False if it may not."""
    if not imported("polars", "DataFrame") or (held := _in_own_mappings()) <= notable:
        return False
    decays = dict(re.findall(r"(\w+)_decay_ms:(-?\d+)", os.environ.get(_POLARS_SETTINGS, "")))
    is_usual = all(0 <= int(decays.get(k, -1)) <= most for k, most in _LONGEST_DECAY_MS.items())
    if not is_usual or _POLARS_THREAD not in own_pages.thread_names():
        return False
    started = changed = time.monotonic()
    while (now := time.monotonic()) - started < _MOST_SECONDS:
        if held <= notable or now - changed > _QUIET_SECONDS:
            return True
        let_others_run(_POLL_SECONDS)
        before, held = held, _in_own_mappings()
        if held < before or own_pages.lazily_freed_bytes() > notable:
            changed = time.monotonic()
    return False


def most_kept(*, has_polars_settled: bool) -> int:
    """An upper bound on the free resident bytes that are left after `return_freed_memory`."""
    if read := _c_function("MallocExtension_GetNumericProperty"):
        sizes = {name: ctypes.c_size_t() for name in _TCMALLOC_CACHES}
        for name, size in sizes.items():
            read(b"tcmalloc.%b_free_bytes" % name, ctypes.byref(size))
        in_caches = sum(size.value for size in sizes.values())
    else:
        in_caches = 0
    # mimalloc empties only the calling thread's heap.
    is_emptied = has_polars_settled or (_c_function("mallctl") and "polars" not in sys.modules)
    is_emptied = is_emptied and not _c_function("mi_collect")
    return in_caches + max(own_pages.lazily_freed_bytes(), 0 if is_emptied else _in_own_mappings())


def _in_own_mappings() -> int:
    """What the allocators other than glibc's have resident, but for Arrow's arrays."""
    resident = sum(each.resident for each in read_mappings() if each.kind == "reserved")
    return max(resident - (arrow.in_use if (arrow := arrow_usage()) else 0), 0)


def _c_function(name: str) -> Any:
    return getattr(ctypes.CDLL(None), name, None) if sys.platform == "linux" else None
