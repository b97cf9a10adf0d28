"""A process's resident memory and its parts, as plain lines that suit every format."""

import re
from collections.abc import Sequence

from ..._model.process import IMPORTS, PARTS, ChildProcess, ProcessMemory
from ..._model.units import format_size
from .labels import shorten, signed_size

_CHILD_ROWS = 4
_OWN_WORK_BYTES = 16 << 20
_COMMAND_WIDTH = 48


def process_lines(process: ProcessMemory, *, si: bool) -> list[str]:
    if process.run and not process.run.held:  # of a run that ended before any snapshot
        return []
    sizes = dict.fromkeys(PARTS, 0) | dict(process.parts)  # a loaded report has another order
    parts = (
        f"{_part_name(name)} {format_size(size, si=si)}" for name, size in sizes.items() if size
    )
    lines = [f"Process {format_size(process.rss_bytes, si=si)} resident: {', '.join(parts)}"]
    if process.cuda_allocated_bytes is not None and process.cuda_reserved_bytes is not None:
        lines.append(
            f"CUDA {format_size(process.cuda_allocated_bytes, si=si)} allocated, "
            f"{format_size(process.cuda_reserved_bytes, si=si)} reserved"
        )
    # The report of a run has its children beside the peak.
    return lines if process.peak else [*lines, *children_lines(process, si=si)]


def _part_name(key: str) -> str:
    """Python's own code is among the objects."""
    return "native code" if key == "code" else key


def children_lines(process: ProcessMemory, *, si: bool) -> list[str]:
    """The family's total, and a line for each set of like children."""
    if not process.children:
        return []
    shown, rest = like_children(process.children, si=si)
    heading = family_heading(process.children, process.with_children_bytes, "", si=si)
    return [heading, *(f"  {line}" for line in [*(label for label, _ in shown), *rest])]


def family_heading(
    children: Sequence[ChildProcess], total: int | None, lead: str, *, si: bool
) -> str:
    line = f"With {len(children):,} child process{'' if len(children) == 1 else 'es'}"
    if total is None:
        return f"{line}:"
    return f"{line} {lead}{format_size(total, si=si)}, a shared page counted once:"


def like_children(
    children: Sequence[ChildProcess], *, si: bool
) -> tuple[list[tuple[str, ChildProcess]], list[str]]:
    """A line for each of the largest sets, with its largest member, and any line for the rest.

    Like children differ only in their commands' numbers, such as a rank, and rose on one line.
    """
    groups: dict[tuple[str, frozenset[str]], list[ChildProcess]] = {}
    for child in sorted(children, key=lambda child: -(child.private_bytes or 0)):
        command, lines = own = re.sub(r"\d+", "0", child.command), _work(child)
        key = next((key for key in groups if key[0] == command and key[1] & lines), own)
        groups.setdefault(key, []).append(child)
    ranked = sorted(groups.values(), key=lambda alike: -_private(alike))
    shown = [(_children_label(alike, si=si), _highest(alike)) for alike in ranked[:_CHILD_ROWS]]
    rest = [child for alike in ranked[_CHILD_ROWS:] for child in alike]
    more = f"{len(rest):,} more: {format_size(_private(rest), si=si)} private"
    return shown, [more] if rest else []


def _work(child: ChildProcess) -> frozenset[str]:
    rises = child.peak.rises if child.peak else {}
    return frozenset(line for line, size in rises.items() if size >= _OWN_WORK_BYTES) - {IMPORTS}


def _highest(alike: Sequence[ChildProcess]) -> ChildProcess:
    """Of those that say the most about themselves."""
    return max(alike, key=lambda c: (bool(c.peak and c.peak.holders), c.rss_bytes or 0))


def _children_label(alike: Sequence[ChildProcess], *, si: bool) -> str:
    """ "python serve.py ×4: 80.0 MiB to 82.5 MiB private each, 321.0 MiB in all"."""
    name = re.sub(r"(?<= )/\S*/", "", alike[0].command)  # no folders
    name = shorten(re.sub(r" .*-c from (\S+) import .*", r" (\1)", name), _COMMAND_WIDTH)
    name += f" ×{len(alike):,}" if len(alike) > 1 else f" (pid {alike[0].pid})"
    if killed := sum(child.was_killed for child in alike):
        name += f", {killed:,} killed" if len(alike) > 1 else ", killed"
    sizes = [child.private_bytes for child in alike if child.private_bytes is not None]
    if not sizes:
        return f"{name}: cannot be read"
    span = " to ".join(dict.fromkeys(format_size(size, si=si) for size in (min(sizes), max(sizes))))
    if len(alike) == 1:
        return f"{name}: {span} private"
    return f"{name}: {span} private each, {format_size(sum(sizes), si=si)} in all"


def _private(children: Sequence[ChildProcess]) -> int:
    return sum(child.private_bytes or 0 for child in children)


def process_change_lines(before: ProcessMemory, after: ProcessMemory, *, si: bool) -> list[str]:
    """The parts that changed by 2% of all the change. Then the rest, if it comes to that."""
    deltas = {
        name: after.parts.get(name, 0) - before.parts.get(name, 0)
        for name in {**after.parts, **before.parts}
    }
    notable = 0.02 * sum(map(abs, deltas.values()))
    shown = {name: delta for name, delta in deltas.items() if abs(delta) > notable}
    whole = after.rss_bytes - before.rss_bytes
    shown = dict(sorted(shown.items(), key=lambda item: -item[1]))
    if abs(rest := whole - sum(shown.values())) > notable:
        shown["the rest"] = rest
    parts = ", ".join(
        f"{_part_name(name)} {signed_size(delta, si=si)}" for name, delta in shown.items()
    )
    line = f"Process {signed_size(whole, si=si)}, to {format_size(after.rss_bytes, si=si)} resident"
    lines = [f"{line}: {parts}" if parts else line]
    if before.peak and after.peak:
        was, now = (
            format_size(peak.rss_bytes, si=si) + (f" at {peak.line}" if peak.line else "")
            for peak in (before.peak, after.peak)
        )
        rise = signed_size(after.peak.rss_bytes - before.peak.rss_bytes, si=si)
        lines.insert(0, f"Peak {was} → {now} ({rise})")
    if after.cuda_allocated_bytes is not None and after.cuda_reserved_bytes is not None:
        allocated = after.cuda_allocated_bytes - (before.cuda_allocated_bytes or 0)
        reserved = after.cuda_reserved_bytes - (before.cuda_reserved_bytes or 0)
        lines.append(
            f"CUDA {signed_size(allocated, si=si)} allocated, "
            f"{signed_size(reserved, si=si)} reserved"
        )
    return lines
