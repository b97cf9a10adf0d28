"""A process that is already running, as a target."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from .._base.errors import InputError
from .._live.process.family import read_family
from .._model.records import Finding, ranked_findings
from .._runtime.copies.attaching import Attachment
from .._runtime.copies.rendezvous import NoAnswer
from .._runtime.linux import processes
from .remote import NoSnapshot, RemoteSnapshot, empty_report, snapshot_of
from .report import Report
from .workers import copy_on_write

_LARGEST_ID = 2**31 - 1


def process_id(text: str) -> int:
    """The id of a process that exists, from "1234" or "pid:1234"."""
    digits = text.strip().removeprefix("pid:").strip()
    if not (digits.isascii() and digits.isdigit()):
        raise InputError(f"a process is named by one number, as in pid:1234, not {text!r}")
    if len(digits) > 20 or not 0 < (pid := int(digits)) <= _LARGEST_ID or not _exists(pid):
        raise InputError(f"no process {digits}")
    if (leader := processes.status_field(pid, "Tgid")) and int(leader[0]) != pid:
        raise InputError(f"no process {pid}: that is a thread of process {leader[0]}")
    return pid


def _exists(pid: int) -> bool:
    if processes.is_listed():
        return processes.is_running(pid)
    import psutil

    return bool(psutil.pid_exists(pid))


@contextmanager
def attached(pid: int) -> Iterator[Attachment]:
    """Its `ask` is for `snapshot_of`. Raises `NoSnapshot` if there is no way in."""
    try:
        attachment = Attachment(pid)
    except NoAnswer as error:
        raise NoSnapshot(str(error)) from error
    with attachment:
        yield attachment


def process_report(pid: int, *, analyze: bool, exclude: Iterable[str]) -> Report:
    if pid == os.getpid():
        from .process import snapshot

        return snapshot(analyze=analyze, exclude=exclude)
    try:
        with attached(pid) as attachment:
            taken = snapshot_of(pid, attachment.ask, analyze=analyze, exclude=exclude)
    except NoSnapshot as reason:
        return seen_from_outside(pid, reason)
    return with_copied_pages(taken.report, taken)


def with_copied_pages(report: Report, snapshot: RemoteSnapshot) -> Report:
    """With findings about what the process's descendants have copied by now."""
    copied = copy_on_write(snapshot, processes.descendants(snapshot.pid))
    return replace(report, findings=ranked_findings([*report.findings, *copied]))


def seen_from_outside(pid: int, reason: NoSnapshot) -> Report:
    """An incomplete report with no objects, but with the memory of the process and its children."""
    rss = _resident_bytes(pid)
    if not rss:
        raise InputError(f"no process {pid}: it has ended, or belongs to the kernel")
    report, (children, together) = empty_report(rss), read_family(pid)
    assert report.process
    message = f"memdig cannot look inside process {pid}: {reason}."
    return replace(
        report,
        findings=(Finding(code="unmeasured", path="", message=message),),
        process=replace(report.process, children=children, with_children_bytes=together),
    )


def _resident_bytes(pid: int) -> int | None:
    if processes.is_listed():
        return processes.resident_bytes(pid)
    import psutil

    try:
        return int(psutil.Process(pid).memory_info().rss)
    except psutil.AccessDenied:
        raise InputError(f"no permission to see the memory of process {pid}") from None
    except psutil.Error:
        return None
