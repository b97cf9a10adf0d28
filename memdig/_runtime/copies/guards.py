"""When this process may be copied. It needs only the standard library."""

import os
import re
import sys

from ..linux import limits, maps

NO_FORK = "MEMDIG_NO_FORK"
# A copy is not made, or is killed, when it would leave the program less than this.
RESERVE_BYTES = 32 * 1024 * 1024
NO_ROOM = "there is too little memory left for a copy of the process"
# Written to by a copy, so that the kernel kills it before the program.
KILL_SCORE_FILE, KILL_FIRST = b"/proc/self/oom_score_adj", b"1000"

_MPI = re.compile(rb"/libmpi[^/]*\.so")
_PAGE_TABLE_SHARE = 512


def refusal(
    needed_bytes: int = 0, *, despite_mpi: bool = False, pid: int | str = "self"
) -> str | None:
    """Why a process may have no copy that takes this much memory of its own, as a clause."""
    if os.environ.get(NO_FORK, "").strip().lower() not in ("", "0", "false", "no", "off"):
        return f"{NO_FORK} forbids a copy of the process"
    if sys.platform != "linux":
        return "that needs Linux"
    try:
        listing = b"".join(maps.lines(pid))
        with open(f"/proc/{pid}/statm", "rb") as sizes:
            resident = int(sizes.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except OSError:
        return "the process's mappings cannot be read"
    # Memory that is registered with a network card can be lost to a process that forks.
    has_mpi = (pid == "self" and "mpi4py.MPI" in sys.modules) or _MPI.search(listing)
    if has_mpi and not despite_mpi:
        return "MPI is loaded, and a copy of the process could disturb it"
    if is_short_of_room(limits.cgroups(pid), needed_bytes + resident // _PAGE_TABLE_SHARE):
        return NO_ROOM
    return None


def is_short_of_room(groups: list[limits.Cgroup], needed_bytes: int = 0) -> bool:
    """Ask this while a copy runs too, since it grows with each page that either process writes."""
    room = limits.room_bytes(groups)
    return room is not None and room < needed_bytes + RESERVE_BYTES
