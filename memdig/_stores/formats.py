"""The table of formats: how each is recognised, and what reads it or why nothing does."""

import importlib
import os
import stat
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

from .._base.errors import InputError, MemdigError
from .._base.files import FilePath, file_name
from .._model.records import Measurement
from . import signatures
from .request import Request
from .signatures import Sample

_HEAD_BYTES = 1024


@dataclass(frozen=True)
class Format:
    """`reader` is a module of this package, which is imported when it is needed.

    It has `measure(path, request)`, or for a format that `is_model`, `read(path)`.
    """

    name: str
    what: str
    matches: Callable[[Sample], bool]
    reader: str | None = None
    is_model: bool = False
    advice: str = ""

    @property
    def refusal(self) -> str:
        return f"it is {self.what}" + (f"; {self.advice}" if self.advice else "")


def _starts(*starts: bytes) -> Callable[[Sample], bool]:
    return lambda sample: sample.head.startswith(starts)


def _ends(*suffixes: str) -> Callable[[Sample], bool]:
    return lambda sample: sample.path.lower().endswith(suffixes)


LFS_POINTER = Format(
    "lfs",
    "a Git LFS pointer",
    _starts(b"version https://git-lfs"),
    advice="fetch the file with 'git lfs pull'",
)

# The first match wins. Content counts, and a name only where the content says nothing.
# fmt: off
FORMATS = (
    Format("folder", "a directory", lambda sample: os.path.isdir(sample.path), "models.folder"),
    Format("empty", "empty", lambda sample: not sample.head),
    Format("npy", "a .npy file", _starts(b"\x93NUMPY"), "npy"),
    Format("torch", "a torch file", signatures.is_torch, "models.torch_file", is_model=True),
    Format("npz", "a .npz file", signatures.is_npz, "npz"),
    Format("hdf5", "an HDF5 file", signatures.is_hdf5, "hdf5.measure"),
    Format("safetensors", "a safetensors file", signatures.is_safetensors,
           "models.safetensors_file", is_model=True),
    Format("pickle", "a pickle", signatures.is_pickle, "models.pickle_file", is_model=True),
    Format("json", "JSON", signatures.is_json, advice="memdig.load opens a saved report"),
    LFS_POINTER,
    Format("conflict", "a file with an unresolved merge conflict", _starts(b"<<<<<<< ")),
    Format("netcdf3", "netCDF-3, which is not HDF5", _starts(b"CDF"),
           advice="convert it with 'nccopy -k nc4'"),
    Format("matlab5", "a MATLAB 5 file, which is not HDF5", _starts(b"MATLAB 5"),
           advice="save it with -v7.3"),
    Format("hdf4", "HDF4, not HDF5", _starts(b"\x0e\x03\x13\x01"), advice="convert it with h4toh5"),
    Format("html", "a web page", _starts(b"<!DOCTYPE html", b"<!doctype html", b"<html"),
           advice="a download may have failed"),
    Format("zip", "a zip archive that is truncated or damaged, or is neither torch's nor numpy's",
           lambda sample: sample.is_zip),
    Format("safetensors", "a safetensors file", _ends(".safetensors"),
           "models.safetensors_file", is_model=True),
    Format("compressed", "compressed, and is damaged or holds no pickle of protocol 2 to 5",
           signatures.is_compressed),
    Format("old-pickle", "damaged, or a pickle of protocol 0 or 1",
           _ends(*signatures.PICKLE_SUFFIXES),
           advice="the command's --trust loads those, which runs their code"),
    Format("unknown", "not an HDF5, .npy, .npz, pickle, joblib, torch or safetensors file",
           lambda sample: True),
)
# fmt: on


def identify(path: str) -> Format:
    """Raises InputError or OSError, saying only why, for what cannot be looked at."""
    head = b""
    if not os.path.isdir(path):
        require_regular_file(path)
        with open(path, "rb") as stream:
            head = stream.read(_HEAD_BYTES)
    sample = Sample(path, head)
    return next(each for each in FORMATS if each.matches(sample))


def file_format(path: str) -> str:
    """The name of a format that can be scanned. Raises as `identify` does, and for the others."""
    found = identify(path)
    if found.reader is None:
        raise InputError(found.refusal)
    return found.name


def reader_of(found: Format) -> ModuleType:
    if found.reader is None:
        raise InputError(found.refusal)
    if found.name == "hdf5":
        require_h5py()
    return importlib.import_module(f".{found.reader}", __package__)


def measure(path: str, request: Request) -> Measurement:
    found = identify(path)
    reader = reader_of(found)
    if found.is_model:
        from .models.measure import measurement

        return measurement(lambda: reader.read(path), request)
    result: Measurement = reader.measure(path, request)
    return result


def store_name(path: FilePath) -> str:
    return file_name(path, hint="; memdig.dig measures an object in memory")


def require_regular_file(path: str) -> None:
    """Refuse pipes and devices, which opening could block on or drain."""
    mode = os.stat(path).st_mode
    if not stat.S_ISREG(mode):
        raise InputError("it is a directory" if stat.S_ISDIR(mode) else "it is not a regular file")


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
