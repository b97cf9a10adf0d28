"""A process's descendants, and the memory that they take together."""

import os
from collections.abc import Container
from contextlib import suppress

from ..._model.process import ChildProcess
from ..._runtime.linux import processes, threads

_LONGEST_COMMAND = 200

# A watch's helper is a child for a moment, before it is orphaned.
_STARTS_A_HELPER = f"from {__package__}.sampler import serve"
Family = tuple[tuple[ChildProcess, ...], int | None]


def read_family(pid: int, without: Container[int] = ()) -> Family:
    """The descendants, and the memory of them and the process, with a shared page counted once.

    That is the sum of their proportional sizes, so a library's page that strangers have loaded
    too counts in part. A child that hides its pages counts with all that it has resident.
    """
    if not processes.is_listed():
        return _read_with_psutil(pid, without)
    children, total = [], 0
    for child in processes.descendants(pid):
        if child in without or _is_in_its_parent_s_memory(child):
            continue
        words = processes.command(child)
        if any(_STARTS_A_HELPER in word for word in words):
            continue
        command, usage = _one_line(words), processes.usage(child)
        rss = usage.rss if usage else processes.resident_bytes(child)
        if rss:  # or else it has just ended
            private = usage.private if usage else None
            children.append(
                ChildProcess(pid=child, command=command, rss_bytes=rss, private_bytes=private)
            )
            total += usage.proportional if usage else rss
    own = processes.usage(pid)
    own_bytes = own.proportional if own else processes.resident_bytes(pid)
    return tuple(children), None if own_bytes is None else own_bytes + total


def _is_in_its_parent_s_memory(child: int) -> bool:
    """As one that `subprocess` starts is, until it runs its program. It would count all twice.

    A forked child differs from the start, since it has none of its libraries' pages yet.
    """
    parent = processes.parent_of(child)
    return bool(parent and threads.levels(child) == threads.levels(parent))


def _read_with_psutil(pid: int, without: Container[int]) -> Family:
    """Other systems do not tell who shares a page, so there is no total."""
    import psutil

    children = []
    with suppress(psutil.Error, OSError):
        for child in psutil.Process(pid).children(recursive=True):
            found = {}
            with suppress(psutil.Error, OSError):
                found = child.as_dict(["cmdline", "name", "memory_info", "memory_full_info"])
            if found and child.pid not in without:
                record = ChildProcess(
                    pid=child.pid,
                    command=_one_line(found["cmdline"] or [found["name"] or ""]),
                    rss_bytes=getattr(found["memory_info"], "rss", None),
                    private_bytes=getattr(found["memory_full_info"], "uss", None),
                )
                children.append(record)
    return tuple(children), None


def _one_line(words: list[str]) -> str:
    program, *arguments = words
    # A process that has set its own title has it all in one word.
    program = os.path.basename(program) if arguments or " " not in program else program
    line = " ".join(" ".join([program, *arguments]).split())
    return line if len(line) <= _LONGEST_COMMAND else line[: _LONGEST_COMMAND - 3] + "..."
