"""A process's resident memory and its parts, as plain lines that suit every format."""

from ..._model.process import PARTS, ProcessMemory
from ..._model.units import format_size
from ..text.terminal import signed_size


def process_lines(process: ProcessMemory, *, si: bool) -> list[str]:
    sizes = dict.fromkeys(PARTS, 0) | dict(process.parts)  # a loaded report has another order
    parts = (f"{name} {format_size(size, si=si)}" for name, size in sizes.items() if size)
    lines = [f"Process {format_size(process.rss_bytes, si=si)} resident: {', '.join(parts)}"]
    if process.cuda_allocated_bytes is not None and process.cuda_reserved_bytes is not None:
        lines.append(
            f"CUDA {format_size(process.cuda_allocated_bytes, si=si)} allocated, "
            f"{format_size(process.cuda_reserved_bytes, si=si)} reserved"
        )
    return lines


def process_change_lines(before: ProcessMemory, after: ProcessMemory, *, si: bool) -> list[str]:
    """The parts that changed by 2% of all the change. The rest is "other", if it comes to that."""
    deltas = {
        name: after.parts.get(name, 0) - before.parts.get(name, 0)
        for name in {**after.parts, **before.parts}
    }
    notable = 0.02 * sum(map(abs, deltas.values()))
    shown = {name: delta for name, delta in deltas.items() if abs(delta) > notable}
    whole = after.rss_bytes - before.rss_bytes
    shown = dict(sorted(shown.items(), key=lambda item: -item[1]))
    if abs(rest := whole - sum(shown.values())) > notable:
        shown["other"] = rest
    parts = ", ".join(f"{name} {signed_size(delta, si=si)}" for name, delta in shown.items())
    line = f"Process {signed_size(whole, si=si)}, to {format_size(after.rss_bytes, si=si)} resident"
    lines = [f"{line}: {parts}" if parts else line]
    if after.cuda_allocated_bytes is not None and after.cuda_reserved_bytes is not None:
        allocated = after.cuda_allocated_bytes - (before.cuda_allocated_bytes or 0)
        reserved = after.cuda_reserved_bytes - (before.cuda_reserved_bytes or 0)
        lines.append(
            f"CUDA {signed_size(allocated, si=si)} allocated, "
            f"{signed_size(reserved, si=si)} reserved"
        )
    return lines
