"""The tests by which formats are told apart."""

import functools
import os
from dataclasses import dataclass

from .._base.errors import InputError

PICKLE_SUFFIXES = (".pkl", ".pickle", ".pck", ".p", ".joblib", ".jbl", ".sav")

_HDF5 = b"\x89HDF\r\n\x1a\n"
_PICKLE = tuple(bytes([0x80, protocol]) for protocol in range(2, 6))
_TORCH_LEGACY = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
# White space and byte order marks, in UTF-8, UTF-16 and UTF-32.
_BEFORE_JSON = b" \t\r\n\0\xef\xbb\xbf\xff\xfe"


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
        """None if the archive is damaged. It is then judged by its first member."""
        import zipfile

        try:
            with zipfile.ZipFile(self.path) as archive:
                return archive.namelist()
        except (zipfile.BadZipFile, ValueError, NotImplementedError, OverflowError, OSError):
            return None


def is_npz(sample: Sample) -> bool:
    if not sample.is_zip:
        return False
    if (names := sample.zip_names) is None:
        return b".npy" in sample.head[:512]
    return not names or any(name.endswith(".npy") for name in names)


def is_torch(sample: Sample) -> bool:
    if not sample.is_zip:
        return sample.head.startswith(_PICKLE) and _TORCH_LEGACY in sample.head[:23]
    first = sample.head[30 : 30 + int.from_bytes(sample.head[26:28], "little")]
    if first.endswith(b"/data.pkl"):
        return True
    return any(name.endswith("/data.pkl") for name in sample.zip_names or ())


def is_hdf5(sample: Sample) -> bool:
    """The signature is at the start, or after a user block of 512, 1024, 2048... bytes."""
    with open(sample.path, "rb") as stream:
        offset = 0
        while (found := stream.read(len(_HDF5))) and found != _HDF5:
            stream.seek(offset := max(512, offset * 2))
    return bool(found)


def is_safetensors(sample: Sample) -> bool:
    """It has no signature: a length, which may look like any other, and then JSON."""
    return sample.head[4:9] == b"\0\0\0\0{"


def is_compressed(sample: Sample) -> bool:
    from .models.streams import codec_of

    return codec_of(sample.head) is not None


def is_pickle(sample: Sample) -> bool:
    from .models.streams import Stream, codec_of

    if (codec := codec_of(sample.head)) is None:
        return sample.head.startswith(_PICKLE)
    try:
        with Stream(sample.path, os.path.getsize(sample.path), codec=codec).open() as cursor:
            return cursor.read(2) in _PICKLE
    except InputError:  # its reader will say what is wrong
        suffixes = os.path.basename(sample.path).lower().split(".")[1:]
        return any(f".{suffix}" in PICKLE_SUFFIXES for suffix in suffixes)


def is_json(sample: Sample) -> bool:
    return sample.head.lstrip(_BEFORE_JSON)[:1] in b"{[" and any(sample.head)
