"""Findings about resident memory that is not in the report's tree."""

from ..._model.process import ProcessMemory
from ..._model.records import Finding, Measurement, ranked_findings
from ..._model.units import format_size

_MIB = 1024 * 1024
# A part is worth a finding from this size on, in a process and in a growth.
_SMALLEST = {
    "garbage": (8 * _MIB, _MIB),
    "allocator-free": (32 * _MIB, 8 * _MIB),
    "unexplained": (32 * _MIB, 8 * _MIB),
}
_LARGE_SHARE = 0.25
# Libraries allocate about this much natively, for each byte of their files that they load.
_NATIVE_PER_CODE = 0.6
_MESSAGES = {
    "garbage": (
        "is in reference cycles that nothing reaches{}. gc.collect() frees it. To free it at once, "
        "break the cycle or make one of its links a weakref."
    ),
    "allocator-free": (
        "was freed, but an allocator keeps it for reuse, often because live blocks lie between the "
        "free ones. It is no leak. ctypes.CDLL(None).malloc_trim(0) returns malloc's share, and "
        "pyarrow.default_memory_pool().release_unused() Arrow's."
    ),
    "unexplained": (
        "is in use by nothing that Python can see: by native code, behind a handle or leaked. "
        "memdig.dig(obj, native=True) measures a handle, and `memray run --native` finds the line "
        "that allocates."
    ),
}


def large_parts(process: ProcessMemory, about_garbage: str) -> list[Finding]:
    # Where the system does not tell the code apart, it is in what is unexplained.
    code = process.parts.get("code")
    usual = {"unexplained": process.rss_bytes if code is None else _NATIVE_PER_CODE * code}
    return [
        _finding(part, size, format_size(size), about_garbage)
        for part, (smallest, _) in _SMALLEST.items()
        if (size := process.parts.get(part, 0)) - usual.get(part, 0)
        >= max(smallest, _share(part, process.rss_bytes))
    ]


def findings_about_growth(
    before: Measurement, after: Measurement, about_garbage: str
) -> tuple[Finding, ...]:
    """The parts that grew much, and the other findings that are new or now save more."""
    assert before.process and after.process
    known = {(each.code, each.path): each.saving_bytes or 0 for each in before.findings}
    new = [
        each
        for each in after.findings
        if each.code not in _MESSAGES
        and (each.saving_bytes or 0) > known.get((each.code, each.path), -1)
    ]
    parts = _grown_parts(before.process, after.process, about_garbage)
    # What is unexplained saves nothing, but a large growth of it is the news.
    return tuple(
        sorted(ranked_findings([*parts, *new]), key=lambda each: each.code != "unexplained")
    )


def _grown_parts(before: ProcessMemory, after: ProcessMemory, about_garbage: str) -> list[Finding]:
    deltas = {part: size - before.parts.get(part, 0) for part, size in after.parts.items()}
    growth = sum(delta for delta in deltas.values() if delta > 0)
    return [
        _finding(part, size, f"{format_size(size)} more", about_garbage)
        for part, (_, smallest) in _SMALLEST.items()
        if (size := deltas.get(part, 0)) >= max(smallest, _share(part, growth))
    ]


def _share(part: str, whole: int) -> float:
    """Garbage is known exactly and is easy to free, so less of it is worth a word."""
    return whole * _LARGE_SHARE / (5 if part == "garbage" else 1)


def _finding(part: str, size: int, amount: str, about_garbage: str) -> Finding:
    return Finding(
        code=part,
        path="",
        message=f"{amount} {_MESSAGES[part].format(about_garbage)}",
        saving_bytes=None if part == "unexplained" else size,
    )
