"""Telling what kind of store a file is, by its content."""

import os
import stat
from typing import IO, Literal

from .._base.errors import InputError, MemdigError
from .._base.files import FilePath, file_name

Format = Literal["hdf5", "npy", "npz"]

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_LOOKALIKES = {
    b"CDF": "it is netCDF-3, which is not HDF5; convert it with 'nccopy -k nc4'",
    b"MATLAB 5": "it is a MATLAB 5 file, which is not HDF5; save it with -v7.3",
    b"\x0e\x03\x13\x01": "it is HDF4, not HDF5; convert it with h4toh5",
    b"version https://git-lfs": "it is a Git LFS pointer; fetch the file with 'git lfs pull'",
}


def store_name(path: FilePath) -> str:
    return file_name(path, hint="; memdig.dig measures an object in memory")


def require_regular_file(path: str) -> None:
    """Refuse pipes and devices, which opening could block on or drain."""
    mode = os.stat(path).st_mode
    if not stat.S_ISREG(mode):
        raise InputError("it is a directory" if stat.S_ISDIR(mode) else "it is not a regular file")


def file_format(path: str) -> Format:
    """The file's format. Raises InputError or OSError, saying only why, if it has none of them."""
    from . import npy

    require_regular_file(path)
    with open(path, "rb") as stream:
        start = stream.read(32)
        if start.startswith(npy.MAGIC):
            return "npy"
        if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            from . import npz

            if npz.is_npz(path):
                return "npz"
        if _has_hdf5_signature(stream):
            return "hdf5"
    reasons = (why for magic, why in _LOOKALIKES.items() if start.startswith(magic))
    unknown = "it is not an HDF5, .npy or .npz file" if start else "it is empty"
    raise InputError(next(reasons, unknown))


def cause(error: Exception) -> str:
    """An error's reason, without the number and file name that an OSError adds."""
    return getattr(error, "strerror", None) or str(error)


def require_h5py() -> None:
    try:
        import h5py  # noqa: F401
    except ImportError as error:
        raise MemdigError(
            "HDF5 files need h5py; install it with: pip install 'memdig[hdf5]'"
        ) from error


def _has_hdf5_signature(stream: IO[bytes]) -> bool:
    """The signature is at the start, or after a user block of 512, 1024, 2048... bytes."""
    offset = 0
    while True:
        stream.seek(offset)
        found = stream.read(len(_HDF5_SIGNATURE))
        if found == _HDF5_SIGNATURE or not found:
            return bool(found)
        offset = max(512, offset * 2)
