"""Reports on what is outside this process's heap. Each source is imported on first use."""

from collections.abc import Iterable

from .._base.errors import InputError, MemdigError
from .._base.files import FilePath
from .._model.paths import parse_patterns
from .._model.records import Measurement
from .._stores import formats
from .._stores.request import Request
from .report import Report

_SHM, _NGPU, _PID = "shm:", "ngpu:", "pid:"


def scan(
    source: FilePath,
    *,
    analyze: bool = False,
    sample: bool = False,
    attrs: bool = False,
    exclude: str | Iterable[str] = (),
) -> Report:
    """Report on a file, a model's folder, shared memory or a process, without changing it.

    Nothing that a pickle or a checkpoint names is imported or run.

    Args:
        source: The path of an HDF5, .npy, .npz, Parquet, pickle, joblib, torch, safetensors, ONNX,
            GGUF or .keras file, of a Zarr store, or of a folder with a model or Parquet files;
            `"shm:NAME"` or `"shm:"`; `"ngpu:FILE"`; or `"pid:1234"`, for a running process.
        analyze: Also read the arrays' data, for statistics and more findings.
        sample: Also count the values of 1-D arrays that have few distinct ones.
        attrs: Add attributes and files' metadata.
        exclude: Patterns of paths to leave out.

    Example:
        >>> import memdig, numpy as np, pickle
        >>> with open("model.pkl", "wb") as file:
        ...     pickle.dump({"weights": np.ones((100, 10))}, file)
        >>> row = memdig.scan("model.pkl").arrays[0]
        >>> row.path, row.shape, row.held_bytes
        ("['weights']", (100, 10), 8000)
    """
    request = Request(analyze=analyze, sample=sample, attrs=attrs, exclude=parse_patterns(exclude))
    if isinstance(source, str) and source.startswith(_PID):
        from .attach import process_id, process_report

        patterns = [pattern.text for pattern in request.exclude]
        return process_report(process_id(source), analyze=analyze, exclude=patterns)
    name = formats.store_name(source)
    try:
        if isinstance(source, str) and source.startswith((_SHM, _NGPU)):
            return Report._of(_measure_prefixed(source, request))
        return Report._of(formats.measure(name, request))
    except (InputError, OSError, EOFError) as error:
        raise InputError(f"cannot scan {name!r}: {formats.cause(error)}") from None
    except MemoryError:
        raise InputError(f"cannot scan {name!r}: it needs more memory than is free") from None


def recognises(source: FilePath) -> bool:
    """Whether `source` is of a kind that `scan` handles, even if it then proves to be damaged."""
    if isinstance(source, str) and source.startswith((_SHM, _NGPU, _PID)):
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
