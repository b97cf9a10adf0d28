"""What torch.save writes: a zip archive of a pickle and its storages, or the legacy format."""

import os
import struct
import zipfile
import zlib
from typing import IO

from ..._base.errors import InputError
from ..._base.progress import Progress
from . import limits
from .parts import Extent, Part
from .pickled import parts_of
from .pickled.torch_ import COUNT_BYTES, declared_storages, load_legacy
from .pickled.unpickler import Unpickler
from .streams import DEFLATE, Stream

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_LONGEST_CHECKED = 1 << 24
_SMALLEST_LISTED = 1024


def read(path: str) -> Part:
    size = os.path.getsize(path)
    with open(path, "rb") as file:
        root = _read_zip(path, file, size) if file.read(2) == b"PK" else _read_legacy(path, size)
    root.file_bytes = size
    return root


def _read_legacy(path: str, size: int) -> Part:
    stream, storages = Stream(path, size), {}
    with stream.open() as cursor, Progress("Reading") as progress:
        unpickler = Unpickler(cursor, size, progress)
        value, keys = load_legacy(unpickler)
        declared = declared_storages(unpickler.objects)
        if sorted(keys) != sorted(declared):
            raise InputError("it is damaged: its storages are not those that its tensors refer to")
        for key in keys:
            count, nbytes = declared[key]
            if int.from_bytes(cursor.read(COUNT_BYTES), "little") != count:
                raise InputError(f"it is damaged: it gives two sizes for storage {key!r}")
            storages[key] = Extent(
                nbytes=nbytes, stored=nbytes, stream=stream, start=cursor.position, length=nbytes
            )
            cursor.skip(nbytes)
        extra = cursor.skip_rest()
    root = parts_of(value, unpickler, stream, size, storages)
    if extra:
        message = (
            f"{extra:,} bytes follow the tensors, perhaps more objects saved to the same file."
        )
        root.notes += (("trailing-data", message),)
    return root


def _read_zip(path: str, file: IO[bytes], size: int) -> Part:
    members = _members(file, size)
    index = members.pop("data.pkl")
    stream = _stream(path, file, size, index)
    with stream.open() as cursor, Progress("Reading") as progress:
        unpickler = Unpickler(cursor, index.compress_size, progress)
        value = unpickler.load()
        cursor.skip_rest()
    # torch can be told to leave checksums out, and then writes zeros.
    is_checked = index.CRC and index.file_size <= _LONGEST_CHECKED
    if is_checked and zlib.crc32(_content(stream, index)) != index.CRC:
        raise InputError("it is damaged: the checksum of its data.pkl is wrong")
    order = members.get("byteorder")
    is_big = order is not None and order.file_size == 3  # "big" or "little"
    storages = {}
    for key, (_, nbytes) in declared_storages(unpickler.objects).items():
        if (member := members.pop(f"data/{key}", None)) is None:
            raise InputError(f"it is damaged: storage {key!r} is missing from the archive")
        if member.file_size != nbytes:
            raise InputError(
                f"it is damaged: storage {key!r} should have {nbytes:,} bytes, "
                f"but has {member.file_size:,}"
            )
        storages[key] = Extent(
            nbytes=nbytes,
            stored=member.compress_size,
            stream=_stream(path, file, size, member),
            length=nbytes,
            is_big_endian=is_big,
        )
    root = parts_of(value, unpickler, stream, cursor.position, storages)
    root.members += [
        (f"<file {name}>", Part("file", member.compress_size))
        for name, member in members.items()
        if member.compress_size >= _SMALLEST_LISTED  # such as TorchScript's code and constants
    ]
    return root


def _members(file: IO[bytes], size: int) -> dict[str, zipfile.ZipInfo]:
    """By their names within the archive's one folder."""
    try:
        listed = zipfile.ZipFile(file).infolist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OverflowError):
        raise InputError("it is a truncated or damaged zip archive") from None
    if sum(member.compress_size for member in listed) > size:
        raise InputError("it is damaged: the files in its archive claim more bytes than it has")
    if sum(member.file_size for member in listed) > limits.expanded_bytes(size):
        raise limits.exceeded(limits.expanded_bytes(size), "bytes once expanded")
    names = [member.filename for member in listed]
    index = min((name for name in names if name.endswith("/data.pkl")), key=len, default=None)
    if index is None:
        raise InputError("it is a zip archive without the data.pkl that torch.save writes")
    folder = index.removesuffix("data.pkl")
    return {member.filename.removeprefix(folder): member for member in listed}


def _stream(path: str, file: IO[bytes], size: int, member: zipfile.ZipInfo) -> Stream:
    """zipfile's own streams cannot skip data without reading it."""
    name = member.filename
    if (
        member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        or member.flag_bits & 1
    ):
        raise InputError(f"{name!r} in it is encrypted, or compressed in a way that torch is not")
    is_stored = member.compress_type == zipfile.ZIP_STORED
    file.seek(min(max(member.header_offset, 0), size))
    magic, *lengths = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size).ljust(_LOCAL_HEADER.size))
    start = file.tell() + sum(lengths)
    fits = start + member.compress_size <= size
    if (
        magic != b"PK\x03\x04"
        or not fits
        or (is_stored and member.compress_size != member.file_size)
    ):
        raise InputError(f"it is damaged: {name!r} is not where its archive says")
    return Stream(path, member.compress_size, start=start, codec=None if is_stored else DEFLATE)


def _content(stream: Stream, member: zipfile.ZipInfo) -> bytes:
    with stream.open() as cursor:
        return cursor.read(member.file_size)
