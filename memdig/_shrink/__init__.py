"""Rewriting an HDF5 file smaller. The modules that need h5py are imported on first use."""

import numbers
from collections.abc import Iterable, Mapping
from pathlib import Path

from .._api.diffs import diff
from .._api.report import Report
from .._api.scan import scan
from .._base.errors import InputError
from .._base.files import FilePath
from .._model.paths import parse_patterns
from .._stores import formats
from . import destination
from .plan import Options, Outcome
from .result import DatasetResult, ShrinkResult

CONVERSIONS = ("float16", "float32")


def shrink(
    source: FilePath,
    dest: FilePath,
    *,
    convert: str | None = None,
    exclude: str | Iterable[str] = (),
    level: int = 4,
    overwrite: bool = False,
) -> ShrinkResult:
    """Write a smaller copy of an HDF5 file: compressed, and without its unused space.

    Nothing is lost unless you give `convert`. The result says what became of each dataset.

    Args:
        source: An HDF5, netCDF-4 or MATLAB 7.3 file. It is never changed.
        dest: The new file, which appears whole or not at all.
        convert: "float32" or "float16", to narrow wider float datasets. This loses digits.
        exclude: Patterns of paths, such as "/time" or "/raw/*", to copy as they are.
        level: gzip's level, from 0 to 9. Higher is slower, and a little smaller.
        overwrite: Whether to replace a `dest` that exists.

    Example:
        >>> import h5py, memdig, numpy as np
        >>> with h5py.File("data.h5", "w") as file:
        ...     file["labels"] = np.arange(100_000) % 10
        >>> result = memdig.shrink("data.h5", "small.h5")
        >>> [(dataset.path, dataset.action) for dataset in result.datasets]
        [('/labels', 'compressed')]
        >>> result.diff.after.total_bytes < result.diff.before.total_bytes / 50
        True
    """
    options = _options(convert, exclude, level)
    source, dest = formats.store_name(source), formats.store_name(dest)
    before = _scan_source(source)
    _require_matches(options, before)

    from .._stores.hdf5.files import open_file
    from .._stores.hdf5.interrupts import interruptible
    from .outside import notes_on_other_files
    from .smallest import write_smallest

    try:
        with (
            destination.writing(source, dest, overwrite) as path,
            interruptible(),
            open_file(source) as file,
        ):
            warnings = notes_on_other_files(file, before, dest)
            outcomes, notes = write_smallest(file, path, options, before.logical_bytes)
            after = scan(path)
            _require_same_datasets(before, after)
    except (InputError, OSError) as error:
        raise InputError(f"cannot write {dest!r}: {formats.cause(error)}") from None
    return ShrinkResult(
        diff=diff(before, after),
        datasets=_dataset_results(before, after, outcomes),
        notes=(*notes, *warnings),
    )


def _options(convert: object, exclude: str | Iterable[str], level: object) -> Options:
    if convert is not None and not (isinstance(convert, str) and convert in CONVERSIONS):
        raise InputError(f"convert must be 'float16', 'float32' or None, not {convert!r}")
    if isinstance(level, bool) or not isinstance(level, numbers.Integral) or level not in range(10):
        raise InputError(f"level must be a whole number from 0 to 9, not {level!r}")
    return Options(convert=convert, exclude=parse_patterns(exclude), level=int(level))


def _scan_source(source: str) -> Report:
    try:
        if formats.file_format(source) != "hdf5":
            what = formats.identify(source).what
            raise InputError(f"it is {what}, and only HDF5 files can be shrunk")
    except (InputError, OSError) as error:
        raise InputError(f"cannot shrink {source!r}: {formats.cause(error)}") from None
    return scan(Path(source))


def _require_matches(options: Options, before: Report) -> None:
    """A mistyped pattern would let `convert` change the very data that it was meant to protect."""
    paths = [path for array in before.arrays for path in (array.path, *array.aliases)]
    for pattern in options.exclude:
        if not any(map(pattern.covers, paths)):
            example = f"; paths look like {paths[0]!r}" if paths else ""
            raise InputError(f"the exclude pattern {pattern.text!r} matches no dataset{example}")


def _require_same_datasets(before: Report, after: Report) -> None:
    """A last check, before the new file takes its name, against faults in HDF5's own copying."""
    shapes = {array.path: array.shape for array in after.arrays}
    for array in before.arrays:
        if array.path not in shapes or shapes[array.path] != array.shape:
            raise InputError(f"HDF5 did not copy {array.path} faithfully")


def _dataset_results(
    before: Report, after: Report, outcomes: Mapping[str, Outcome]
) -> tuple[DatasetResult, ...]:
    rows = {array.path: array for array in after.arrays}
    return tuple(
        DatasetResult(
            path=old.path,
            action=outcomes[old.path].action,
            reason=outcomes[old.path].reason,
            max_error=outcomes[old.path].max_error,
            before_bytes=old.held_bytes,
            after_bytes=rows[old.path].held_bytes,
            before_dtype=old.dtype,
            after_dtype=rows[old.path].dtype,
        )
        for old in before.arrays
    )
