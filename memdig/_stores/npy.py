"""NumPy's .npy files, from their headers. Nothing is ever unpickled."""

import ast
import math
import os
import re
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from .._base.errors import InputError
from .._base.progress import Progress
from .._model.records import ArrayInfo, Measurement, Storage
from .listing import Listing
from .request import Request
from .summary import Summary

MAGIC = b"\x93NUMPY"
_LONGEST_HEADER = 16 << 20
# ml_dtypes saves its other types as raw bytes, but this one with a code that numpy cannot read.
_FLOAT8_CODES = ("<f1", ">f1", "|f1")


@dataclass(frozen=True, kw_only=True)
class Header:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fortran_order: bool
    data_bytes: int
    bits_of: str | None = None  # the small float whose bits the elements are

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def pickled(self) -> bool:
        return self.dtype.hasobject


def read_header(stream: IO[bytes], size: int) -> Header:
    """Read up to the data of an .npy stream of `size` bytes, and check that the data is there."""
    # numpy's own readers are public only for versions 1 and 2, and refuse wide record types.
    start = stream.read(len(MAGIC) + 2)
    if not start.startswith(MAGIC) or len(start) < len(MAGIC) + 2:
        raise InputError("it is not in the .npy format")
    version = start[-2]
    if version not in (1, 2, 3):
        raise InputError(f"version {version} of the .npy format is unknown to memdig")
    width = 2 if version == 1 else 4
    length = int.from_bytes(stream.read(width), "little")
    header_bytes = len(start) + width + length
    if header_bytes > size:
        raise InputError("its .npy header is cut short or damaged")
    if length > _LONGEST_HEADER:
        raise InputError(f"its .npy header has {length:,} bytes, past memdig's limit of 16 MiB")
    text = stream.read(length)
    try:
        fields = _literal(text.decode("utf-8" if version == 3 else "latin-1"))
        shape = tuple(fields["shape"])
        if not all(type(side) is int and side >= 0 for side in shape):
            raise ValueError(shape)
        dtype = np.lib.format.descr_to_dtype(_with_float8_as_bits(fields["descr"]))
        order = bool(fields["fortran_order"])
    except (ValueError, TypeError, LookupError, SyntaxError, RecursionError, MemoryError):
        raise InputError("its .npy header is damaged") from None
    data_bytes = size - header_bytes
    bits_of = "float8_e5m2" if fields["descr"] in _FLOAT8_CODES else None
    header = Header(
        shape=shape, dtype=dtype, fortran_order=order, data_bytes=data_bytes, bits_of=bits_of
    )
    if data_bytes < header.nbytes and not header.pickled:
        raise InputError(
            f"it is truncated: its header describes {header.nbytes:,} bytes of data, "
            f"but {data_bytes:,} follow"
        )
    return header


def describe(path: str, header: Header, listing: Listing) -> ArrayInfo:
    """The row of an uncompressed array."""
    stored = header.data_bytes if header.pickled else header.nbytes
    if header.pickled:
        message = (
            "It holds pickled objects, which memdig never loads: "
            "the size of its elements counts only a pointer for each."
        )
        listing.note("estimate", path, message)
    return ArrayInfo(
        path=path,
        type="numpy.ndarray",
        shape=header.shape,
        dtype=header.bits_of or str(header.dtype),
        nbytes=header.nbytes,
        held_bytes=stored,
        storage=Storage(stored_bytes=stored),
    )


def measure(path: str, request: Request) -> Measurement:
    listing = Listing("numpy.ndarray", "disk")
    with open(path, "rb") as stream:
        size = os.fstat(stream.fileno()).st_size
        header = read_header(stream, size)
        if request.excludes(""):
            listing.skip("")
            return listing.measurement(size)
        summary = Summary(request, header.shape, header.dtype, bits_of=header.bits_of)
        with Progress("Reading", header.nbytes) as progress:
            summary.add_stream(stream.read, header.dtype, progress)
    row = describe("", header, listing)
    listing.add_array(summary.apply(row))
    if extra := header.data_bytes - row.held_bytes:
        message = f"{extra:,} bytes follow the array, perhaps more arrays saved to the same file."
        listing.note("trailing-data", "", message)
    return listing.measurement(size)


def _with_float8_as_bits(descr: Any) -> Any:
    if isinstance(descr, list):
        return [(name, _with_float8_as_bits(code), *shape) for name, code, *shape in descr]
    return "|u1" if descr in _FLOAT8_CODES else descr


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except SyntaxError:  # Python 2 wrote lengths such as 10L
        return ast.literal_eval(re.sub(r"(?<=\d)L(?=[,)])", "", text))
