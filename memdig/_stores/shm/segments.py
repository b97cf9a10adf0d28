"""POSIX shared-memory segments, opened read-only.

`multiprocessing.shared_memory` is avoided: attaching through it registers the segment, and the
reader's exit then unlinks it.
"""

import errno
import mmap
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..._base.errors import InputError

DIRECTORY = Path("/dev/shm")


def all_sizes() -> dict[str, int]:
    """The size of each of the machine's segments."""
    if not DIRECTORY.is_dir():
        raise InputError("this system cannot list its shared memory; name one part, as shm:NAME")
    sizes = {name: size(name) for name in sorted(os.listdir(DIRECTORY))}
    # Named semaphores share the directory.
    return {name: n for name, n in sizes.items() if n is not None and not name.startswith("sem.")}


def size(name: str) -> int | None:
    """A segment's size, which may be rounded up to a page, or None if there is no such segment."""
    name = name.lstrip("/")
    if not name or "/" in name or "\0" in name:
        return None
    try:
        if DIRECTORY.is_dir():
            status = (DIRECTORY / name).lstat()
            return status.st_size if stat.S_ISREG(status.st_mode) else None
        with _descriptor(name) as descriptor:
            return os.fstat(descriptor).st_size
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENAMETOOLONG):
            return None
        raise


@contextmanager
def reader(name: str) -> Iterator[Callable[[int], bytes]]:
    """A function that reads a segment's next bytes."""
    name = name.lstrip("/")
    if DIRECTORY.is_dir():
        # Reading through a mapping would allocate untouched pages, and crash if it shrank.
        with open(DIRECTORY / name, "rb") as stream:
            yield stream.read
    else:
        with _descriptor(name) as fd, mmap.mmap(fd, 0, access=mmap.ACCESS_READ) as mapping:
            yield mapping.read


@contextmanager
def _descriptor(name: str) -> Iterator[int]:
    if os.name != "posix":
        raise InputError("memdig reads only POSIX shared memory, which this system lacks")
    import _posixshmem  # type: ignore[import-not-found,unused-ignore]

    descriptor = _posixshmem.shm_open(f"/{name}", os.O_RDONLY, mode=0)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
