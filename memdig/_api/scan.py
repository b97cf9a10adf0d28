"""Reports on arrays outside the heap. Each source is imported on first use."""

from collections.abc import Iterable

from .._base.errors import InputError, MemdigError
from .._base.files import FilePath
from .._model.paths import parse_patterns
from .._model.records import Measurement
from .._stores import formats
from .._stores.request import Request
from .report import Report

_SHM, _NGPU = "shm:", "ngpu:"


def scan(
    source: FilePath,
    *,
    analyze: bool = False,
    sample: bool = False,
    attrs: bool = False,
    exclude: str | Iterable[str] = (),
) -> Report:
    """Report on an HDF5, .npy or .npz file, on `"shm:NAME"` or `"shm:"`, or on `"ngpu:FILE"`.

    The source is never changed. Array data is read only for `analyze` (statistics) and `sample`
    (value counts of 1-D arrays with few distinct values). `attrs` adds HDF5 attributes, and
    `exclude` takes patterns of paths to leave out.
    """
    request = Request(analyze=analyze, sample=sample, attrs=attrs, exclude=parse_patterns(exclude))
    name = formats.store_name(source)
    try:
        if isinstance(source, str) and source.startswith((_SHM, _NGPU)):
            return Report._of(_measure_prefixed(source, request))
        return Report._of(_measure_file(name, request))
    except (InputError, OSError, EOFError) as error:
        raise InputError(f"cannot scan {name!r}: {formats.cause(error)}") from None


def recognises(source: FilePath) -> bool:
    """Whether `source` is of a kind that `scan` handles, even if it then proves to be damaged."""
    if isinstance(source, str) and source.startswith((_SHM, _NGPU)):
        return True
    try:
        formats.file_format(formats.store_name(source))
    except (MemdigError, OSError):
        return False
    return True


def _measure_prefixed(source: str, request: Request) -> Measurement:
    if source.startswith(_SHM):
        from .._stores import shm

        return shm.measure(source.removeprefix(_SHM), request)
    from .._stores import ngpu

    if source == _NGPU:
        raise InputError("name the log's file, as ngpu:FILE")
    path = formats.store_name(source.removeprefix(_NGPU))
    formats.require_regular_file(path)
    return ngpu.measure(path, request)


def _measure_file(path: str, request: Request) -> Measurement:
    match formats.file_format(path):
        case "npy":
            from .._stores.npy import measure
        case "npz":
            from .._stores.npz import measure
        case "hdf5":
            formats.require_h5py()
            from .._stores.hdf5.measure import measure
    return measure(path, request)
