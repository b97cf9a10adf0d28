"""Shared memory: a cute-shm project, one segment, or all of the machine's segments."""

from dataclasses import replace

from ..._base.errors import InputError
from ..._base.progress import Progress
from ..._model.records import ArrayInfo, FrozenDict, Measurement
from ..listing import ROOT, Listing
from ..plain import decode, plain
from ..request import Request
from ..summary import Summary
from . import projects, segments
from .projects import SharedArray

_SEGMENT = "multiprocessing.shared_memory.SharedMemory"


def measure(name: str, request: Request) -> Measurement:
    if not name:
        return _machine(request)
    if projects.exists(name):
        return _project(name, request)
    size = segments.size(name)
    if size is None:
        raise InputError(
            "there is no cute-shm project or shared-memory segment of that name; "
            "a bare shm: lists them"
        )
    listing = Listing(_SEGMENT, "shared")
    if not request.excludes(""):
        listing.add_array(_segment_row("", size))
    return listing.measurement()


def _project(name: str, request: Request) -> Measurement:
    project = projects.load(name)
    arrays = [array for array in project.arrays if not request.excludes(array.path)]
    sizes = {array.segment: segments.size(array.segment) for array in arrays}
    if problem := _problem(name, arrays, sizes):
        raise InputError(problem)
    listing = Listing("cute_shm.Project", "shared")
    groups = {"": ROOT}
    for path, parent in project.groups:
        if not request.excludes(path):
            groups[path] = listing.add_part(path, "cute_shm.Group", groups[parent])
    charged = set()
    with Progress("Reading", sum(array.nbytes for array in arrays)) as progress:
        # Of the arrays that name one segment, the largest is charged for it.
        for array in sorted(arrays, key=lambda array: -array.nbytes):
            row = _array_row(array, request, progress)
            if array.segment in charged:
                row = replace(row, held_bytes=0, is_view=True)
            charged.add(array.segment)
            listing.add_array(row, groups[array.parent])
    return listing.measurement(sum(size or 0 for size in sizes.values()))


def _array_row(array: SharedArray, request: Request, progress: Progress) -> ArrayInfo:
    attrs = FrozenDict((name, plain(value)) for name, value in array.attrs.items())
    row = ArrayInfo(
        path=array.path,
        type="numpy.ndarray",
        shape=array.shape,
        dtype=str(array.dtype),
        nbytes=array.nbytes,
        held_bytes=array.nbytes,
        attrs=attrs if attrs or request.attrs else None,
    )
    summary = Summary(request, array.shape, array.dtype)
    if summary.wanted and array.nbytes:
        with segments.reader(array.segment) as read:
            summary.add_stream(read, array.dtype, progress)
    return summary.apply(row)


def _problem(name: str, arrays: list[SharedArray], sizes: dict[str, int | None]) -> str | None:
    """Why a project's metadata does not describe the segments that exist."""
    if missing := [array for array in arrays if sizes[array.segment] is None]:
        first, file = missing[0], projects.metadata_file(name)
        more = f", and {len(missing) - 1:,} more" if len(missing) > 1 else ""
        return (
            f"the project is stale: the segment of {first.path} ({first.segment}) is missing"
            f"{more}, though {file} still lists it"
        )
    for array in arrays:
        if (size := sizes[array.segment] or 0) < array.nbytes:
            return (
                f"the segment of {array.path} ({array.segment}) is smaller than its metadata "
                f"claims: {size:,} bytes, where {array.dtype} {array.shape} needs {array.nbytes:,}"
            )
    return None


def _machine(request: Request) -> Measurement:
    sizes = segments.all_sizes()
    listing = Listing("shm", "shared")
    rows = {name: _segment_row(decode(name), size) for name, size in sizes.items()}
    for name in projects.names():
        try:
            arrays = projects.load(name).arrays
        except (InputError, OSError) as error:
            listing.note("unreadable", decode(name), f"This project cannot be read: {error}.")
            continue
        if problem := _problem(name, arrays, {a.segment: sizes.get(a.segment) for a in arrays}):
            listing.note("stale", decode(name), f"{problem[0].upper()}{problem[1:]}.")
        for array in arrays:
            if array.segment in rows and array.nbytes <= sizes[array.segment]:
                rows[array.segment] = replace(
                    rows[array.segment],
                    aliases=(f"{decode(name)}{array.path}",),
                    shape=array.shape,
                    dtype=str(array.dtype),
                    nbytes=array.nbytes,
                )
    for row in rows.values():
        if not request.excludes(row.path):
            listing.add_array(row)
    return listing.measurement()


def _segment_row(path: str, size: int) -> ArrayInfo:
    return ArrayInfo(path=path, type=_SEGMENT, shape=None, dtype=None, nbytes=size, held_bytes=size)
