"""What the allocators have in use together, and what CUDA's has."""

import sys

from ..._runtime.modules import imported
from ..._runtime.usage import Usage, arrow_usage, malloc_usage, pymalloc_usage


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
    devices = range(cuda.device_count())
    in_use = sum(map(cuda.memory_allocated, devices))
    return Usage(in_use, max(sum(map(cuda.memory_reserved, devices)) - in_use, 0))
