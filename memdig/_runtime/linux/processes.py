"""What `/proc` says of another process. This needs only the standard library.

A process may end or change its user at any moment, so what cannot be read is None, and no error.
"""

import mmap
import os
import re
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple, Self

# Places in `stat`, after the command's name.
_STATE, _PARENT, _EXIT_SIGNAL = 0, 1, 35
_ENTRY_BYTES = 8
_PRESENT, _EXCLUSIVE = 1 << 63, 1 << 56
_SHARED_FOLDERS = ("/tmp", "/dev/shm", "/var/tmp")


class Usage(NamedTuple):
    """In `proportional`, each page is divided among the processes that have it."""

    rss: int
    private: int
    proportional: int


def _read(pid: int, name: str) -> bytes:
    if sys.platform == "linux":  # under Wine the file opens, but it is another process's
        with suppress(OSError), open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    return b""


def _status(pid: int) -> list[bytes]:
    return _read(pid, "stat").rpartition(b")")[2].split()


def _names_in(folder: str) -> list[int]:
    with suppress(OSError):
        return [int(name) for name in os.listdir(folder) if name.isdigit()]
    return []


def is_listed() -> bool:
    """Whether this system describes its processes so."""
    return sys.platform == "linux" and os.path.exists("/proc/self/stat")


def state(pid: int) -> str | None:
    """The kernel's letter for the main thread: "R" is running, "S" asleep and "T" stopped."""
    return status[_STATE].decode() if (status := _status(pid)) else None


def has_exited(child: int) -> bool:
    """Without waiting for it: to take the news of a held thread's stop would drop its signal."""
    news = os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    return news is not None and news.si_code in (os.CLD_EXITED, os.CLD_KILLED, os.CLD_DUMPED)


def processor_seconds(pid: int) -> float | None:
    if sys.platform == "linux":
        with suppress(OSError):
            return time.clock_gettime(~pid << 3 | 2)  # as clock_getcpuclockid makes it
    return None


def is_running(pid: int) -> bool:
    return state(pid) not in (None, "Z", "X")


def parent_of(pid: int) -> int | None:
    return int(status[_PARENT]) if (status := _status(pid)) else None


def status_field(pid: int, name: str) -> list[str]:
    """The words of a line of `status`, such as "Uid" or "TracerPid"."""
    found = re.search(rb"^%b:(.*)" % name.encode(), _read(pid, "status"), re.MULTILINE)
    return found[1].decode(errors="replace").split() if found else []


def command(pid: int) -> list[str]:
    words = _read(pid, "cmdline").rstrip(b"\0") or _read(pid, "comm").strip()
    return words.decode(errors="replace").split("\0")


def descendants(pid: int) -> list[int]:
    """Parents come before their children. memdig's own copies are left out."""
    everyones: dict[int | None, list[int]] = defaultdict(list)
    if not (has_lists := os.path.exists("/proc/thread-self/children")):
        for other in _names_in("/proc"):
            everyones[parent_of(other)].append(other)
    found = [pid]
    for parent in found:
        children = _listed_children(parent) if has_lists else everyones.pop(parent, [])
        found += filter(_is_ordinary, sorted(children))
    return found[1:]


def _listed_children(pid: int) -> set[int]:
    threads = _names_in(f"/proc/{pid}/task")
    return {
        int(each) for thread in threads for each in _read(pid, f"task/{thread}/children").split()
    }


def _is_ordinary(pid: int) -> bool:
    """Whether it is alive, and will signal its end, which memdig's copies do not."""
    status = _status(pid)
    return bool(status) and status[_STATE] not in (b"Z", b"X") and status[_EXIT_SIGNAL] != b"0"


def resident_bytes(pid: int) -> int | None:
    """Anyone may read this, and it is quick."""
    return int(sizes[1]) * mmap.PAGESIZE if (sizes := _read(pid, "statm").split()) else None


def usage(pid: int) -> Usage | None:
    """The kernel visits every resident page for this. It takes a debugger's right to read."""
    sizes: dict[bytes, int] = defaultdict(int)
    listing = _read(pid, "smaps_rollup") or _read(pid, "smaps")
    for name, size in re.findall(rb"^(Rss|Pss|Private_Clean|Private_Dirty): +(\d+)", listing, re.M):
        sizes[name] += int(size) * 1024
    if not sizes:
        return None
    return Usage(sizes[b"Rss"], sizes[b"Private_Clean"] + sizes[b"Private_Dirty"], sizes[b"Pss"])


def sleep_mark(pid: int) -> int | None:
    """None unless all its threads are asleep. It changes whenever one of them has woken."""
    mark = 0
    for thread in _names_in(f"/proc/{pid}/task"):
        status = _read(pid, f"task/{thread}/status")
        if not re.search(rb"^State:\sS", status, re.MULTILINE):
            return None
        mark += sum(map(int, re.findall(rb"ctxt_switches:\s(\d+)", status)))
    return mark or None


def are_pages_private(pid: int, addresses: Iterable[int]) -> list[bool] | None:
    """For each address, whether its page is resident and that process's alone."""
    offsets = [address // mmap.PAGESIZE * _ENTRY_BYTES for address in addresses]
    if (entries := _pieces(pid, "pagemap", offsets, _ENTRY_BYTES)) is None:
        return None
    both = _PRESENT | _EXCLUSIVE
    return [int.from_bytes(entry, sys.byteorder) & both == both for entry in entries]


def read_memory(pid: int, addresses: Iterable[int], size: int) -> list[bytes] | None:
    """Empty where nothing is mapped. Unlike `process_vm_readv`, this unshares no page."""
    return _pieces(pid, "mem", addresses, size)


def _pieces(pid: int, name: str, offsets: Iterable[int], size: int) -> list[bytes] | None:
    def piece(offset: int) -> bytes:
        with suppress(OSError, OverflowError):
            return os.pread(file.fileno(), size, offset)
        return b""

    with suppress(OSError), open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return list(map(piece, offsets))
    return None


class PrivateFolder:
    """A temporary folder that a process can reach, even in a container, and no one else can change.

    The folder stays ours, so that its user cannot swap what we put there for something else.
    """

    def __init__(self, pid: int) -> None:
        self._user = int((status_field(pid, "Uid") or [str(os.geteuid())])[-1])
        root = f"/proc/{pid}/root" if os.access(f"/proc/{pid}/root", os.X_OK) else ""
        usable = [each for each in _SHARED_FOLDERS if os.access(root + each, os.W_OK | os.X_OK)]
        shared = usable[0] if usable else tempfile.gettempdir()
        # By a descriptor, since the way through `/proc` goes when the process does.
        self._parent = os.open(root + shared, os.O_PATH | os.O_DIRECTORY)
        try:
            made = tempfile.mkdtemp(prefix="memdig-", dir=f"/proc/self/fd/{self._parent}")
        except BaseException:
            os.close(self._parent)
            raise
        self._path, self._their_path = made, os.path.join(shared, os.path.basename(made))

    def ours(self, name: str) -> str:
        return os.path.join(self._path, name)

    def theirs(self, name: str) -> str:
        return os.path.join(self._their_path, name)

    def hand_over(self, name: str) -> None:
        """Let the process's user, and no other, open a file."""
        os.chmod(self.ours(name), 0o600)
        if self._user != os.geteuid():
            os.chown(self.ours(name), self._user, -1, follow_symlinks=False)
            os.chmod(self._path, 0o711)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with suppress(OSError):
            for name in os.listdir(self._path):
                os.unlink(self.ours(name))
            os.rmdir(self._path)
        os.closerange(self._parent, self._parent + 1)  # gevent's `os.close` would put it off
