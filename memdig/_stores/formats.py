"""The table of formats: how each is recognised, and what reads it or why nothing does."""

import functools
import importlib
import os
import re
import stat
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

from .._base.errors import InputError, MemdigError
from .._base.files import FilePath, file_name
from .._model.records import Measurement
from .request import Request, Source

ZARR_METADATA = ("zarr.json", ".zarray", ".zgroup")

_HEAD_BYTES = 1024
_UNKNOWN = "in a format that memdig does not know"
_PICKLE_SUFFIXES = (".pkl", ".pickle", ".pck", ".p", ".joblib", ".jbl", ".sav")
_PICKLE = tuple(bytes([0x80, protocol]) for protocol in range(2, 6))
_HDF5 = b"\x89HDF\r\n\x1a\n"
_TORCH_LEGACY = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
# ONNX has no signature. Its version comes first, and then its producer's name or its graph.
_ONNX = re.compile(rb"\x08[\x03-\x1f](\x12(\x00|[\x01-\x7f][A-Za-z])|[\x1a\x22\x28\x32\x3a])")
# White space and byte order marks, in UTF-8, UTF-16 and UTF-32.
_BEFORE_JSON = b" \t\r\n\0\xef\xbb\xbf\xff\xfe"


class MissingLibrary(MemdigError):
    """A format's reader needs an extra that is not installed."""


@dataclass(frozen=True)
class Sample:
    """A path, and the first bytes of the file there."""

    path: str
    head: bytes

    @property
    def is_zip(self) -> bool:
        return self.head.startswith((b"PK\x03\x04", b"PK\x05\x06"))

    @functools.cached_property
    def zip_names(self) -> list[str] | None:
        """None if it is no zip archive, or a damaged one."""
        if not self.is_zip:
            return None
        import zipfile

        try:
            with zipfile.ZipFile(self.path) as archive:
                return archive.namelist()
        except (zipfile.BadZipFile, ValueError, NotImplementedError, OverflowError, OSError):
            return None

    @functools.cached_property
    def is_compressed(self) -> bool:
        from .models.streams import codec_of

        return codec_of(self.head) is not None


def _starts(*starts: bytes) -> Callable[[Sample], bool]:
    return lambda sample: sample.head.startswith(starts)


def _ends(*suffixes: str) -> Callable[[Sample], bool]:
    return lambda sample: sample.path.lower().endswith(suffixes)


def _has_member(*names: str) -> Callable[[Sample], bool]:
    endings = tuple(f"/{name}" for name in names)
    return lambda sample: any(f"/{name}".endswith(endings) for name in sample.zip_names or ())


def _is_zarr(sample: Sample) -> bool:
    return any(os.path.isfile(os.path.join(sample.path, name)) for name in ZARR_METADATA)


def _is_npz(sample: Sample) -> bool:
    if (names := sample.zip_names) is None:
        return sample.is_zip and b".npy" in sample.head[:512]
    return not names or any(name.endswith(".npy") for name in names)


def _is_torch(sample: Sample) -> bool:
    if not sample.is_zip:
        return sample.head.startswith(_PICKLE) and _TORCH_LEGACY in sample.head[:23]
    first = sample.head[30 : 30 + int.from_bytes(sample.head[26:28], "little")]
    names = sample.zip_names or ()
    return first.endswith(b"/data.pkl") or any(name.endswith("/data.pkl") for name in names)


def _is_hdf5(sample: Sample) -> bool:
    """The signature is at the start, or after a user block of 512, 1024, 2048... bytes."""
    with open(sample.path, "rb") as stream:
        offset = 0
        while (found := stream.read(len(_HDF5))) and found != _HDF5:
            stream.seek(offset := max(512, offset * 2))
    return bool(found)


def _is_safetensors(sample: Sample) -> bool:
    """It has no signature: a length, which may look like any other, and then JSON."""
    return sample.head[4:9] == b"\0\0\0\0{"


def _is_pickle(sample: Sample) -> bool:
    from .models.streams import Stream, codec_of

    if (codec := codec_of(sample.head)) is None:
        return sample.head.startswith(_PICKLE)
    try:
        with Stream(sample.path, os.path.getsize(sample.path), codec=codec).open() as cursor:
            return cursor.read(2) in _PICKLE
    except InputError:  # its reader will say what is wrong
        return _is_named_pickle(sample)


def _is_zipped_pickle(sample: Sample) -> bool:
    if sample.zip_names is None or len(sample.zip_names) != 1:
        return False
    from .models.archives import Archive

    try:
        archive = Archive(sample.path)
        with archive.stream(*archive.members.values()).open() as cursor:
            return cursor.read(2) in _PICKLE
    except InputError:
        return _is_named_pickle(sample)


def _is_named_pickle(sample: Sample) -> bool:
    suffixes = os.path.basename(sample.path).lower().split(".")[1:]
    return any(f".{suffix}" in _PICKLE_SUFFIXES for suffix in suffixes)


def _is_json(sample: Sample) -> bool:
    return sample.head.lstrip(_BEFORE_JSON)[:1] in b"{[" and any(sample.head)


@dataclass(frozen=True)
class Format:
    """`reader` is a module of this package, which is imported when it is needed.

    It has `read(source) -> Part`, or if it makes its own report, `measure(path, request)`.
    If a model may be several files, it also has `read_by_file(source) -> dict[str, Part]`.
    A file with the `suffix` goes to it also if its content is that of no format.
    """

    name: str
    what: str
    matches: Callable[[Sample], bool]
    reader: str | None = None
    suffix: str | None = None
    library: str | None = None  # which the extra of the format's name installs
    advice: str = ""

    @property
    def refusal(self) -> str:
        return f"it is {self.what}" + (f"; {self.advice}" if self.advice else "")


LFS_POINTER = Format(
    "lfs",
    "a Git LFS pointer",
    _starts(b"version https://git-lfs"),
    advice="fetch the file with 'git lfs pull'",
)

# The first match wins.
# fmt: off
_BY_CONTENT = (
    Format("zarr", "a Zarr store", _is_zarr, "zarr_store", library="zarr"),
    Format("folder", "a directory", lambda sample: os.path.isdir(sample.path), "models.folder"),
    Format("empty", "empty", lambda sample: not sample.head),
    Format("npy", "a .npy file", _starts(b"\x93NUMPY"), "npy"),
    Format("gguf", "a GGUF file", _starts(b"GGUF"), "models.gguf_file", ".gguf", "gguf"),
    Format("parquet", "a Parquet file", _starts(b"PAR1", b"PARE"), "parquet", ".parquet",
           "pyarrow"),
    Format("pt2", "a torch.export file",
           _has_member("archive_format", "serialized_exported_program.json"),
           "models.torch_export", ".pt2"),
    Format("keras", "a .keras file", _has_member("model.weights.h5"), "models.keras_file",
           ".keras", "h5py"),
    Format("zipped-pickle", "a pickle", _is_zipped_pickle, "models.pickle_file"),
    Format("torch", "a torch file", _is_torch, "models.torch_file"),
    Format("npz", "a .npz file", _is_npz, "npz"),
    Format("hdf5", "an HDF5 file", _is_hdf5, "hdf5.measure", library="h5py"),
    Format("safetensors", "a safetensors file", _is_safetensors, "models.safetensors_file",
           ".safetensors"),
    Format("pickle", "a pickle", _is_pickle, "models.pickle_file"),
    Format("onnx", "an ONNX file", lambda sample: bool(_ONNX.match(sample.head)),
           "models.onnx_file", ".onnx", "onnx"),
    Format("json", "JSON", _is_json, advice="memdig.load opens a saved report"),
    LFS_POINTER,
    Format("conflict", "a file with an unresolved merge conflict", _starts(b"<<<<<<< ")),
    Format("netcdf3", "netCDF-3, which is not HDF5", _starts(b"CDF"),
           advice="convert it with 'nccopy -k nc4'"),
    Format("matlab5", "a MATLAB 5 file, which is not HDF5", _starts(b"MATLAB 5"),
           advice="save it with -v7.3"),
    Format("hdf4", "HDF4, not HDF5", _starts(b"\x0e\x03\x13\x01"), advice="convert it with h4toh5"),
    Format("html", "a web page", _starts(b"<!DOCTYPE html", b"<!doctype html", b"<html"),
           advice="a download may have failed"),
    Format("zip", f"a zip archive {_UNKNOWN}, neither torch's nor numpy's nor Keras's",
           lambda sample: sample.zip_names is not None),
)
_REFUSED = (
    Format("zip", "a truncated or damaged zip archive", lambda sample: sample.is_zip),
    Format("compressed", f"compressed, {_UNKNOWN}: it holds no pickle of protocol 2 to 5",
           lambda sample: sample.is_compressed),
    Format("old-pickle", f"{_UNKNOWN}, or is a pickle of protocol 0 or 1",
           _ends(*_PICKLE_SUFFIXES),
           advice="the command's --trust loads those, which runs their code"),
    Format("unknown", f"{_UNKNOWN}: not an HDF5, .npy, .npz, Zarr, Parquet, pickle, joblib, torch, "
           "safetensors, ONNX, GGUF or .keras file", lambda sample: True),
)
# fmt: on


def named(name: str) -> Format:
    return next(each for each in _BY_CONTENT if each.name == name)


def identify(path: str) -> Format:
    """Raises InputError or OSError, saying only why, for what cannot be looked at."""
    head = b""
    if not os.path.isdir(path):
        require_regular_file(path)
        with open(path, "rb") as stream:
            head = stream.read(_HEAD_BYTES)
    sample = Sample(path, head)
    return (
        next((each for each in _BY_CONTENT if each.matches(sample)), None)
        or by_suffix(path)
        or next(each for each in _REFUSED if each.matches(sample))
    )


def by_suffix(path: str) -> Format | None:
    name = path.lower()
    return next((each for each in _BY_CONTENT if each.suffix and name.endswith(each.suffix)), None)


def file_format(path: str) -> str:
    """The name of a format that can be scanned. Raises as `identify` does, and for the others."""
    found = identify(path)
    if found.reader is None:
        raise InputError(found.refusal)
    return found.name


def reader_of(found: Format) -> ModuleType:
    if found.reader is None:
        raise InputError(found.refusal)
    if found.library is not None:
        try:
            importlib.import_module(found.library)
        except ImportError as error:
            raise MissingLibrary(
                f"{found.what} needs {found.library}; "
                f"install it with: pip install 'memdig[{found.name}]'"
            ) from error
    return importlib.import_module(f".{found.reader}", __package__)


def measure(path: str, request: Request) -> Measurement:
    reader = reader_of(identify(path))
    if hasattr(reader, "measure"):
        result: Measurement = reader.measure(path, request)
        return result
    from .models.measure import measurement

    return measurement(lambda: reader.read(Source(path, request)), request)


def store_name(path: FilePath) -> str:
    return file_name(path, hint="; memdig.dig measures an object in memory")


def require_regular_file(path: str) -> None:
    """Refuse pipes and devices, which opening could block on or drain."""
    mode = os.stat(path).st_mode
    if not stat.S_ISREG(mode):
        raise InputError("it is a directory" if stat.S_ISDIR(mode) else "it is not a regular file")


def cause(error: Exception) -> str:
    """An error's reason on one line, without the number and file name that an OSError adds."""
    return " ".join((getattr(error, "strerror", None) or str(error)).splitlines())
