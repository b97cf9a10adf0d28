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
        "is left from a peak: it was freed, but an allocator keeps it for reuse. To need less, "
        "lower that peak; memdig.watch() and `memdig run` name its line. {}"
    ),
    "unexplained": (
        "is in use by nothing that Python can see: by native code, behind a handle or leaked. "
        "memdig.dig(obj) measures a handle that a library holds, and `memray run --native` finds "
        "the line that allocates."
    ),
}
_TO_TRIM = (
    "ctypes.CDLL(None).malloc_trim(0) returns malloc's share now, and "
    "pyarrow.default_memory_pool().release_unused() Arrow's."
)
_TO_SHARE_ARENAS = (
    "Most of it is in the arenas that glibc gives to {} threads, each of which keeps its own: "
    "start Python with MALLOC_ARENA_MAX=1, or 2, so that they reuse each other's."
)
_MAPPED = (
    "of the resident memory is pages of mapped files. The kernel can drop the clean ones whenever "
    "memory is short, and read them again, so they do not get a process killed."
)
_SMALLEST_MAPPED = 32 * _MIB
_FEWEST_ARENAS = 2
PART_CODES = (*_MESSAGES, "mapped-pages")


def unusual_native_bytes(process: ProcessMemory) -> int:
    """What is unexplained, beyond what the libraries that are loaded would account for."""
    # Where the system does not tell the code apart, it is in what is unexplained.
    if (code := process.parts.get("code")) is None:
        return 0
    return max(process.parts.get("unexplained", 0) - round(_NATIVE_PER_CODE * code), 0)


def large_parts(
    process: ProcessMemory, about_garbage: str, arenas: int = 0, mapped: int = 0
) -> list[Finding]:
    """`arenas` is how many threads' arenas have most of the free memory, if they do."""
    excess = {**process.parts, "unexplained": unusual_native_bytes(process)}
    found = [
        _finding(part, process.parts[part], "", about_garbage, arenas)
        for part, (smallest, _) in _SMALLEST.items()
        if excess.get(part, 0) >= max(smallest, _share(part, process.rss_bytes))
    ]
    if mapped >= max(_SMALLEST_MAPPED, _LARGE_SHARE * process.rss_bytes):
        message = f"{format_size(mapped)} {_MAPPED}"
        found.append(Finding(code="mapped-pages", path="", message=message))
    return found


def findings_about_growth(
    before: Measurement, after: Measurement, about_garbage: str, arenas: int = 0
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
    parts = _grown_parts(before.process, after.process, about_garbage, arenas)
    # What is unexplained saves nothing, but a large growth of it is the news.
    return tuple(
        sorted(ranked_findings([*parts, *new]), key=lambda each: each.code != "unexplained")
    )


def _grown_parts(
    before: ProcessMemory, after: ProcessMemory, about_garbage: str, arenas: int
) -> list[Finding]:
    deltas = {part: size - before.parts.get(part, 0) for part, size in after.parts.items()}
    growth = sum(delta for delta in deltas.values() if delta > 0)
    return [
        _finding(part, size, " more", about_garbage, arenas)
        for part, (_, smallest) in _SMALLEST.items()
        if (size := deltas.get(part, 0)) >= max(smallest, _share(part, growth))
    ]


def _share(part: str, whole: int) -> float:
    """Garbage is known exactly and is easy to free, so less of it is worth a word."""
    return whole * _LARGE_SHARE / (5 if part == "garbage" else 1)


def _finding(part: str, size: int, more: str, about_garbage: str, arenas: int) -> Finding:
    remedy = _TO_SHARE_ARENAS.format(arenas) if arenas >= _FEWEST_ARENAS else _TO_TRIM
    detail = about_garbage if part == "garbage" else remedy
    return Finding(
        code=part,
        path="",
        message=f"{format_size(size)}{more} {_MESSAGES[part].format(detail)}",
        saving_bytes=None if part == "unexplained" else size,
    )
