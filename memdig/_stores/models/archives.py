"""Zip archives, whose members are read where they lie. zipfile's own streams cannot skip data."""

import io
import os
import struct
import zipfile
import zlib
from typing import IO, Any

from ..._base.errors import InputError
from . import limits
from .parts import Part, note_unexplained
from .streams import BZ2, DEFLATE, Stream

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_CODECS = {zipfile.ZIP_STORED: None, zipfile.ZIP_DEFLATED: DEFLATE, zipfile.ZIP_BZIP2: BZ2}
_LONGEST_CHECKED = 1 << 24
_SMALLEST_LISTED = 1024


class Window(io.RawIOBase):
    """`size` bytes of an open file from `start`, as a file of their own."""

    def __init__(self, file: IO[bytes], start: int, size: int) -> None:
        self._file, self._start, self._size, self._position = file, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._size)[whence]) < 0:
            raise OSError("it points before its start")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if (count := min(len(buffer), self._size - self._position)) <= 0:
            return 0
        self._file.seek(self._start + self._position)
        data = self._file.read(count)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


class Archive:
    """A whole file, or `size` bytes of it from `start`. A reader takes `members` out as it goes."""

    def __init__(self, path: str, start: int = 0, size: int | None = None) -> None:
        size = os.path.getsize(path) if size is None else size
        self.path, self.start, self.size = path, start, size
        try:
            with open(path, "rb") as file:
                listed = zipfile.ZipFile(Window(file, start, size)).infolist()
        except (zipfile.BadZipFile, ValueError, NotImplementedError, OverflowError, OSError):
            raise InputError("it is a truncated or damaged zip archive") from None
        if sum(member.compress_size for member in listed) > size:
            raise InputError("it is damaged: the files in its archive claim more bytes than it has")
        if sum(member.file_size for member in listed) > limits.expanded_bytes(size):
            raise limits.exceeded(limits.expanded_bytes(size), "bytes once expanded")
        self.members = {member.filename: member for member in listed}
        self.lead_bytes = min((member.header_offset for member in listed), default=0)

    def enter(self, name: str) -> bool:
        """Name the members from the folder that has `name`. False if there is no such folder."""
        found = min(
            (each for each in self.members if each.endswith(f"/{name}")), key=len, default=""
        )
        if found:
            folder = found.removesuffix(name)
            self.members = {key.removeprefix(folder): each for key, each in self.members.items()}
        return bool(found)

    def stream(self, member: zipfile.ZipInfo) -> Stream:
        name = member.filename
        if member.compress_type not in _CODECS or member.flag_bits & 1:
            raise InputError(
                f"{name!r} in it is encrypted, or compressed in a way that memdig does not know"
            )
        offset = min(max(member.header_offset, 0), self.size)
        with open(self.path, "rb", buffering=0) as file:
            file.seek(self.start + offset)
            header = file.read(_LOCAL_HEADER.size).ljust(_LOCAL_HEADER.size)
        magic, *lengths = _LOCAL_HEADER.unpack(header)
        offset += len(header) + sum(lengths)
        codec = _CODECS[member.compress_type]
        if (
            magic != b"PK\x03\x04"
            or offset + member.compress_size > self.size
            or (codec is None and member.compress_size != member.file_size)
        ):
            raise InputError(f"it is damaged: {name!r} is not where its archive says")
        return Stream(self.path, member.compress_size, start=self.start + offset, codec=codec)

    def content(self, member: zipfile.ZipInfo) -> bytes:
        if member.file_size > limits.HEADER_BYTES:
            raise limits.exceeded(limits.HEADER_BYTES, f"bytes in its {member.filename}")
        with self.stream(member).open() as cursor:
            content = cursor.read(member.file_size)
        # torch can be told to leave checksums out, and then writes zeros.
        if member.CRC and zlib.crc32(content) != member.CRC:
            name = member.filename.rpartition("/")[2]
            raise InputError(f"it is damaged: the checksum of its {name} is wrong")
        return content

    def verify(self, member: zipfile.ZipInfo) -> None:
        """Check a member against its checksum, if that is quick."""
        if member.file_size <= _LONGEST_CHECKED:
            self.content(member)

    def add_rest(self, root: Part, *, known: tuple[str, ...]) -> None:
        """List the members that were not taken. Names that end as `known` hold no arrays."""
        runs = []
        for name, member in self.members.items():
            part = root
            if member.compress_size >= _SMALLEST_LISTED:
                root.members.append((f"<file {name}>", part := Part("file", member.compress_size)))
            if not name.endswith(known):
                runs.append((part, member.file_size))
        note_unexplained(root, runs)
