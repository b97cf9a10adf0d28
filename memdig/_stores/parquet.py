"""Parquet: each column's bytes on disk, and what its metadata says that it takes in Arrow."""

import contextlib
import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .._base.errors import InputError
from .._base.progress import Progress
from .formats import cause
from .models.parts import Extent, Part, StoredArray, note_unexplained
from .parquet_footers import Chunk, Footers
from .plain import decode
from .request import Request, Source
from .summary import Summary

_TOLERANCE = 0.1
# read_table's batches have so many rows, and each has its own copy of a dictionary.
_BATCH_ROWS, _BATCH_BYTES = 1 << 17, 32 << 20
_PAGE_BYTES, _PAGE_HEADER_BYTES = 1 << 20, 30
_LENGTH_BYTES = 4  # before each string in a plain page, and for each offset in Arrow
_VIEW_BYTES = 16
_USUAL_TEXT_BYTES = 16
_ARROW_ERRORS = (pa.ArrowException, OSError, ValueError, LookupError, OverflowError, TypeError)


class _Size(NamedTuple):
    """A number that the metadata gives only within bounds."""

    least: float = 0
    likely: float = 0
    most: float = 0

    @classmethod
    def exactly(cls, size: float) -> "_Size":
        return cls(size, size, size)

    def plus(self, other: "_Size") -> "_Size":
        return _Size(*(a + b for a, b in zip(self, other, strict=True)))

    def times(self, factor: float) -> "_Size":
        return _Size(*(each * factor for each in self))

    def packed(self, bits: int) -> "_Size":
        """The bytes of this many values of so many bits."""
        return _Size(*(-(-each * bits // 8) for each in self))

    @property
    def is_close(self) -> bool:
        return self.most * (1 - _TOLERANCE) <= self.likely <= self.least * (1 + _TOLERANCE)


@dataclass
class _Column:
    type: Any
    rows: int = 0
    stored: int = 0
    loaded: _Size = field(default_factory=_Size)
    codecs: dict[str, None] = field(default_factory=dict)
    leaves: dict[str, range] = field(default_factory=dict)  # by file
    summary: Summary | None = None
    batch_rows: int = _BATCH_ROWS


# By name, type, and which it is of the columns with that name.
_Columns = dict[tuple[str, Any, int], _Column]


def read(source: Source) -> Part:
    return read_files({"": source.path}, source.request)


def read_files(paths: Mapping[str, str], request: Request) -> Part:
    """One table of all the files, which are given by their names within a folder."""
    columns: _Columns = {}
    root = Part("pyarrow.Table", file_bytes=sum(map(os.path.getsize, paths.values())))
    rows_by_file, unused = {}, 0
    with Footers() as footers, Progress("Listing", len(paths)) as progress:
        for name, path in paths.items():
            with _opened(name, path) as file:
                unused += _add_file(columns, name, file, footers.read(path), os.path.getsize(path))
                rows_by_file[name] = file.metadata.num_rows
                if request.attrs and root.attrs is None:
                    entries = (file.metadata.metadata or {}).items()
                    root.attrs = {decode(key): decode(value) for key, value in entries}
            progress.advance()
    if request.analyze or request.sample:
        wanted = [each for key, each in columns.items() if not request.excludes(f"[{key[0]!r}]")]
        _read_values(wanted, paths, request)
    root.members = [(f"[{key[0]!r}]", _part(column)) for key, column in columns.items()]
    names = {key[0] for key in columns}
    root.members += [(f"[{k!r}]", _part(c)) for k, c in _partitions(rows_by_file) if k not in names]
    note_unexplained(root, [(root, unused)])
    return root


@contextlib.contextmanager
def _opened(name: str, path: str) -> Iterator[Any]:
    where = f"in this directory, {name}: " if name else ""
    with open(path, "rb") as stream:
        head = stream.read(4)
        stream.seek(max(os.path.getsize(path) - 4, len(head)))
        if head == b"PARE":
            raise InputError(f"{where}it is encrypted")
        if head != b"PAR1":
            raise InputError(f"{where}it is in a format that memdig does not know: not Parquet")
        if stream.read() != head:
            raise InputError(f"{where}it is truncated or damaged: it has no Parquet footer")
    try:
        with pa.OSFile(path) as source:
            yield pq.ParquetFile(source, buffer_size=_PAGE_BYTES, pre_buffer=False)
    except (InputError, ChildProcessError) as error:
        raise InputError(f"{where}{error}") from None
    except pa.ArrowNotImplementedError as error:
        raise InputError(f"{where}this version of pyarrow cannot read it: {error}") from None
    except _ARROW_ERRORS as error:
        raise InputError(f"{where}it is damaged: {cause(error)[:200]}") from None


def _add_file(columns: _Columns, name: str, file: Any, groups: list[list[Chunk]], size: int) -> int:
    """Returns the bytes that are neither a column's nor what describes it."""
    metadata, first, repeats = file.metadata, 0, Counter[str]()
    lengths = [metadata.row_group(at).num_rows for at in range(metadata.num_row_groups)]
    left, described = size - metadata.serialized_size, 0
    for each in file.schema_arrow:
        repeats[each.name] += 1
        column = columns.setdefault((each.name, each.type, repeats[each.name]), _Column(each.type))
        leaves = column.leaves[name] = range(first, first := first + _leaf_count(each.type))
        for group, rows in zip(groups, lengths, strict=True):
            chunks = [group[at] for at in leaves]
            for chunk in chunks:
                if min(chunk.stored, rows, chunk.values, left := left - chunk.stored) < 0:
                    raise InputError("it is damaged: its columns claim more bytes than it has")
                column.stored += chunk.stored
                column.codecs[chunk.codec] = None
                # A page index takes far less than its pages.
                described += chunk.filter_bytes + chunk.stored // 10 + 1024
            column.rows += rows
            column.loaded = column.loaded.plus(_loaded(each.type, _Size.exactly(rows), chunks))
    return max(left - described, 0)


def _leaf_count(kind: Any) -> int:
    kind = getattr(kind, "storage_type", kind)
    return sum(_leaf_count(kind.field(at).type) for at in range(kind.num_fields)) or 1


def _loaded(kind: Any, count: _Size, chunks: list[Chunk]) -> _Size:
    """What `count` values of an Arrow type take. `chunks` has its leaves."""
    kind, first = getattr(kind, "storage_type", kind), chunks[0]
    if pa.types.is_null(kind):
        return _Size()
    # A column has a bitmap only if it has nulls.
    size = _Size(0, 0, 0 if first.nulls == 0 else count.packed(1).most)
    if first.nulls and not kind.num_fields:
        size = count.packed(1)
    if pa.types.is_struct(kind):
        for at in range(kind.num_fields):
            inner = kind.field(at).type
            own, chunks = chunks[: _leaf_count(inner)], chunks[_leaf_count(inner) :]
            size = size.plus(_loaded(inner, count, own))
        return size
    if pa.types.is_fixed_size_list(kind):
        return size.plus(_loaded(kind.value_type, count.times(kind.list_size), chunks))
    width = 2 * _LENGTH_BYTES if str(kind).startswith("large") else _LENGTH_BYTES
    if kind.num_fields:  # a list or a map
        inner = kind.field(0).type
        offsets = count.times(width * (2 if "list_view<" in str(kind)[:16] else 1))
        return size.plus(offsets).plus(_loaded(inner, _items(inner, count, chunks), chunks))
    if pa.types.is_dictionary(kind):
        entries = _Size(0, max(first.expanded - first.values, 0), first.expanded)
        return size.plus(count.packed(kind.bit_width)).plus(entries)
    if str(kind).endswith("_view"):
        return size.plus(count.times(_VIEW_BYTES)).plus(_text(first)._replace(least=0))
    if str(kind).endswith(("string", "binary")):
        return size.plus(count.times(width)).plus(_text(first))
    return size.plus(count.packed(kind.bit_width))


def _items(kind: Any, lists: _Size, chunks: list[Chunk]) -> _Size:
    """How many items the lists have. A leaf has a value for each, and a null for an empty list."""
    values, nulls = chunks[0].values, chunks[0].nulls
    while pa.types.is_struct(kind := getattr(kind, "storage_type", kind)):
        kind = kind.field(0).type
    if kind.num_fields:  # lists of lists, whose number is not kept
        return _Size(0, (lists.likely * values) ** 0.5, values)
    empty = min(lists.most, values if nulls is None else nulls)
    return _Size(values - empty, values - (0 if nulls is None else empty), values)


def _text(chunk: Chunk) -> _Size:
    """The bytes of all the strings together."""
    count = chunk.values - (chunk.nulls or 0)
    lengths = chunk.extreme_lengths
    if not count or len(lengths) == 1:
        return _Size.exactly(count * sum(lengths))
    pages = 1 + max(chunk.expanded // _PAGE_BYTES, chunk.values // 20_000)
    headers = pages * (_PAGE_HEADER_BYTES + sum(lengths))
    plain = max(chunk.expanded - headers - _LENGTH_BYTES * count, 0)
    encodings = set(chunk.encodings) - {"RLE", "BIT_PACKED"}
    levels = 0 if chunk.nulls == 0 else chunk.values / 4
    if encodings == {"PLAIN"}:
        most = chunk.expanded - (0 if chunk.nulls is None else _LENGTH_BYTES * count)
        return _Size(max(plain - headers - levels, 0), max(plain - levels / 2, 0), max(most, 0))
    # A dictionary or a shared prefix stands for any amount of text.
    typical = count * (sum(lengths) / 2 if lengths else _USUAL_TEXT_BYTES)
    return _Size(0, max(plain, typical), float("inf"))


def _read_values(columns: list[_Column], paths: Mapping[str, str], request: Request) -> None:
    for column in columns:
        row_bytes = int(column.loaded.likely) // max(column.rows, 1)
        if row_bytes and not pa.types.is_dictionary(column.type):
            column.batch_rows = min(_BATCH_BYTES // row_bytes + 1, _BATCH_ROWS)
        column.loaded, kind = _Size(), column.type
        is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_()
        is_text = pa.types.is_string(kind) or pa.types.is_large_string(kind)
        if is_number or is_text:
            dtype = np.dtype(kind.to_pandas_dtype() if is_number else object)
            column.summary = Summary(request, (column.rows,), dtype, text=is_text)
    with Progress("Reading", sum(column.rows for column in columns)) as progress:
        for name, path in paths.items():
            with _opened(name, path) as file:
                for column in (each for each in columns if name in each.leaves):
                    for values in _batches(file, column.leaves[name], column.batch_rows):
                        column.loaded = column.loaded.plus(_Size.exactly(values.nbytes))
                        if column.summary is not None and column.summary.wanted:
                            column.summary.add(values.drop_null().to_numpy(zero_copy_only=False))
                        progress.advance(len(values))


def _batches(file: Any, leaves: range, rows: int) -> Iterator[Any]:
    """By number, since a name with a dot in it would select other columns too."""
    for group in range(file.metadata.num_row_groups):
        for batch in file.reader.iter_batches(rows, [group], list(leaves), False):
            yield batch.column(0)


def _partitions(rows_by_file: Mapping[str, int]) -> Iterator[tuple[str, _Column]]:
    """A folder such as `year=2024` is a column when loaded, though no file has it."""
    values: dict[str, set[str]] = defaultdict(set)
    for name in rows_by_file:
        for key, equals, value in (s.partition("=") for s in posixpath.dirname(name).split("/")):
            if equals:
                values[unquote(key)].add(unquote(value))
    rows = sum(rows_by_file.values())
    for key, found in values.items():
        is_number = all(value.lstrip("-").isdecimal() for value in found)
        entries = sum(_LENGTH_BYTES + (0 if is_number else len(v.encode())) for v in found)
        loaded = _Size.exactly(_LENGTH_BYTES * rows + entries * len(rows_by_file))
        kind = pa.dictionary(pa.int32(), pa.int32() if is_number else pa.string())
        yield key, _Column(kind, rows, loaded=loaded)


def _part(column: _Column) -> Part:
    nbytes = round(column.loaded.likely)
    array = StoredArray(
        type="pyarrow.ChunkedArray",
        shape=(column.rows,),
        dtype=str(column.type),
        nbytes=nbytes,
        extents=(Extent(nbytes=nbytes, stored=column.stored),),
        filters=tuple(codec for codec in column.codecs if codec != "uncompressed"),
        summary=column.summary,
    )
    part = Part(array.type, array=array)
    if not column.loaded.is_close:
        message = (
            "The file's metadata does not tell what it takes when loaded; --analyze reads it. "
            "Its bytes on disk are exact."
        )
        part.notes = (("estimate", message),)
    return part
