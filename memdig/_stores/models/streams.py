"""Runs of bytes in a file, plain or compressed, that are read from front to back."""

import bisect
import contextlib
import io
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any

from ..._base.errors import InputError
from . import limits

_PIECE_BYTES = 1 << 20
_LONGEST_LINE = 1 << 20


@dataclass(frozen=True)
class Codec:
    name: str
    starts: tuple[bytes, ...]
    decompressor: Callable[[], Any]


# Python can be built without bz2 and lzma, so each is imported when a file needs it.
def _bz2() -> Any:
    import bz2

    return bz2.BZ2Decompressor()


def _lzma() -> Any:
    import lzma

    return lzma.LZMADecompressor()


def _lz4() -> Any:
    try:
        import lz4.frame
    except ImportError:
        raise InputError("it is compressed with lz4; install that with: pip install lz4") from None
    return lz4.frame.LZ4FrameDecompressor()


DEFLATE = Codec("deflate", (), lambda: zlib.decompressobj(-zlib.MAX_WBITS))
BZ2 = Codec("bz2", (b"BZh",), _bz2)
_CODECS = (
    Codec("zlib", (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda"), zlib.decompressobj),
    Codec("gzip", (b"\x1f\x8b",), lambda: zlib.decompressobj(16 + zlib.MAX_WBITS)),
    BZ2,
    Codec("xz", (b"\xfd7zXZ",), _lzma),
    Codec("lzma", (b"\x5d\x00",), _lzma),
    Codec("lz4", (b"\x04\x22\x4d\x18",), _lz4),
)


def codec_of(head: bytes) -> Codec | None:
    """The compression of a file that starts with `head`."""
    return next((codec for codec in _CODECS if head.startswith(codec.starts)), None)


class Stream:
    """`stored_bytes` of a file from `start`. Positions in it count the bytes once expanded."""

    def __init__(
        self, path: str, stored_bytes: int, *, start: int = 0, codec: Codec | None = None
    ) -> None:
        self.path, self.stored_bytes, self.start, self.codec = path, stored_bytes, start, codec
        # How far the last reading had got, in expanded and in stored bytes.
        self._expanded, self._stored = [0], [0]

    @contextlib.contextmanager
    def open(self) -> Iterator["Cursor"]:
        with open(self.path, "rb") as file:
            file.seek(self.start)
            if self.codec is None:
                yield Cursor(file, self.stored_bytes)
            else:
                expanded = io.BufferedReader(_Pieces(self._expand(file, self.codec)), 1 << 16)
                yield Cursor(expanded, limits.expanded_bytes(self.stored_bytes))

    def cost(self, start: int, length: int) -> int:
        """The bytes on disk of a part that has been read. With compression, that is a share."""
        if self.codec is None:
            return length
        return self._stored_before(start + length) - self._stored_before(start)

    def _stored_before(self, position: int) -> int:
        at = bisect.bisect_right(self._expanded, position)
        if at == len(self._expanded):
            return self._stored[-1]
        (low, high), (least, most) = self._expanded[at - 1 : at + 1], self._stored[at - 1 : at + 1]
        return least + (most - least) * (position - low) // (high - low)

    def _expand(self, file: IO[bytes], codec: Codec) -> Iterator[bytes]:
        """gzip.open and its like would hide how much of the file each piece came from."""
        step = min(max(self.stored_bytes >> 12, 64), 1 << 16)
        decompressor, expanded, stored = codec.decompressor(), 0, 0
        while data := file.read(min(step, self.stored_bytes - stored)):
            stored += len(data)
            while True:
                if decompressor.eof:  # parallel compressors join several streams
                    if not (data := data.lstrip(b"\0")):
                        break
                    decompressor = codec.decompressor()
                piece = _decompress(decompressor, data, codec)
                expanded += len(piece)
                yield piece
                left = "unused_data" if decompressor.eof else "unconsumed_tail"
                data = getattr(decompressor, left, b"") or b""
                if not piece and not data:
                    break
            if expanded > self._expanded[-1]:
                self._expanded.append(expanded)
                self._stored.append(stored)
        if not decompressor.eof:
            raise InputError(f"it is truncated: its {codec.name} data breaks off")


def _decompress(decompressor: Any, data: bytes, codec: Codec) -> bytes:
    try:
        piece: bytes = decompressor.decompress(data, _PIECE_BYTES)
    except Exception as error:  # each decompressor has errors of its own
        raise InputError(f"its {codec.name} data is damaged: {error}") from None
    return piece


class _Pieces(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._left = filter(None, pieces), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        left = self._left or memoryview(next(self._pieces, b""))
        count = min(len(buffer), len(left))
        buffer[:count], self._left = left[:count], left[count:]
        return count


class Cursor:
    """Gives exactly the bytes asked for, or an error that says why not."""

    def __init__(self, file: IO[bytes], end: int) -> None:
        self.position = 0
        self._file, self._read, self._end = file, file.read, end

    def read(self, count: int) -> bytes:
        data = self._read(count)
        self.position += count
        if len(data) != count or self.position > self._end:
            raise self._overrun(self.position)
        return data

    def readline(self) -> bytes:
        line = self._file.readline(_LONGEST_LINE)
        if len(line) == _LONGEST_LINE:
            raise limits.exceeded(_LONGEST_LINE, "bytes in a line of text")
        self.position += len(line)
        if not line.endswith(b"\n") or self.position > self._end:
            raise self._overrun(self.position + 1)
        return line

    def require(self, count: int) -> None:
        """Refuse a length that cannot be right before anything is spent on it."""
        if self.position + count > self._end:
            raise self._overrun(self.position + count)

    def skip(self, count: int) -> None:
        self.require(count)
        if self._file.seekable():
            self._file.seek(count, io.SEEK_CUR)
            self.position += count
            return
        for done in range(0, count, _PIECE_BYTES):
            self.read(min(_PIECE_BYTES, count - done))

    def skip_rest(self) -> int:
        """Go to the end, which checks a compressed stream's checksum. Returns the bytes passed."""
        start = self.position
        if self._file.seekable():
            self.skip(self._end - start)
        else:
            while piece := self._read(_PIECE_BYTES):
                self.require(len(piece))
                self.position += len(piece)
        return self.position - start

    def _overrun(self, wanted: int) -> InputError:
        if self._file.seekable():
            return InputError(
                f"it is truncated or damaged: it describes at least {wanted:,} bytes, "
                f"but has {self._end:,}"
            )
        if wanted > self._end:
            return limits.exceeded(self._end, "bytes once expanded")
        return InputError("it is truncated or damaged: once expanded, it ends early")
