"""Loading a pickle or joblib file that the user trusts."""

import mmap
import pickle

from .._base.errors import InputError
from .user_code import failures_of

_SUFFIXES = (".pkl", ".pickle", ".pck", ".p", ".joblib", ".jbl", ".sav")
_PICKLE_STARTS = tuple(bytes([0x80, protocol]) for protocol in range(2, 6))
_COMPRESSED_STARTS = (
    *(b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda"),  # zlib
    *(b"\x1f\x8b", b"BZh", b"\xfd7zXZ"),  # gzip, bz2, xz
    *(b"\x5d\x00", b"\x04\x22\x4d\x18"),  # lzma, lz4
)


def looks_pickled(path: str, head: bytes) -> bool:
    return head.startswith(_PICKLE_STARTS + _COMPRESSED_STARTS) or path.lower().endswith(_SUFFIXES)


def unpickled(path: str, head: bytes) -> object:
    with open(path, "rb") as stream:
        if head.startswith(_COMPRESSED_STARTS) or _has_joblib_arrays(stream.fileno()):
            return _with_joblib(path)
        with failures_of(f"loading {path}"):
            loaded = pickle.load(stream)
        if stream.read(1):
            raise InputError(
                f"{path} has more data after its first pickle, so that would be only a part of it; "
                "load it in a script, and give memdig script.py:name"
            )
    return loaded


def _has_joblib_arrays(descriptor: int) -> bool:
    with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as content:
        return content.find(b"joblib.numpy_pickle") >= 0


def _with_joblib(path: str) -> object:
    try:
        import joblib
    except ImportError:
        raise InputError(f"{path} needs joblib; install it with: pip install joblib") from None
    with failures_of(f"loading {path}"):
        return joblib.load(path)
