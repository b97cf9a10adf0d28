"""Reads Parquet footers in a process of its own, which runs this file as a script.

pyarrow does not catch its C++ errors when it is asked about a column chunk, so one flipped bit in a
footer aborts the process that asks.
"""

import contextlib
import pickle
import subprocess
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple


class Chunk(NamedTuple):
    """What a footer says of one leaf of a column in one row group."""

    stored: int
    expanded: int
    filter_bytes: int
    values: int
    nulls: int | None
    codec: str
    encodings: tuple[str, ...]
    extreme_lengths: tuple[int, ...]  # of the least and the greatest text, or of the only one


class Footers:
    """A context in which `read` can be called for many files."""

    def __enter__(self) -> "Footers":
        if not sys.executable or getattr(sys, "frozen", False):
            raise ChildProcessError("reading Parquet needs a Python interpreter to start")
        command = [sys.executable, "-P", __file__]
        pipe = subprocess.PIPE
        child: Any = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe)
        self._child = child
        pickle.dump(sys.path, child.stdin)
        return self

    def __exit__(self, *exception: object) -> None:
        self._child.kill()
        with contextlib.suppress(OSError):
            self._child.__exit__(None, None, None)

    def read(self, path: str) -> list[list[Chunk]]:
        """The chunks of each row group. Raises ValueError for a damaged footer."""
        try:
            pickle.dump(path, self._child.stdin)
            self._child.stdin.flush()
            answer = pickle.load(self._child.stdout)
        except (EOFError, OSError, pickle.PickleError):
            lines = self._child.stderr.read().decode(errors="replace").strip().splitlines()
            if not any("ParquetException" in line for line in lines):
                why = lines[-1] if lines else f"status {self._child.wait()}"
                raise ChildProcessError(f"the process that read its footer ended: {why}") from None
            answer = lines[-1].split("what():")[-1].strip()
        if isinstance(answer, str):
            raise ValueError(answer)
        return [[Chunk(*fields) for fields in group] for group in answer]


def _chunks(metadata: Any) -> Iterator[list[tuple[Any, ...]]]:
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        yield [tuple(_chunk(group.column(at))) for at in range(metadata.num_columns)]


def _chunk(chunk: Any) -> Chunk:
    known, nulls, extremes = chunk.statistics, None, set()
    if known is not None and known.has_min_max and chunk.physical_type == "BYTE_ARRAY":
        extremes = {known.min_raw, known.max_raw}
    if known is not None and known.has_null_count:
        nulls = min(max(known.null_count, 0), chunk.num_values)
    return Chunk(
        stored=chunk.total_compressed_size,
        expanded=max(chunk.total_uncompressed_size, 0),
        filter_bytes=getattr(chunk, "bloom_filter_length", 0) or 0,
        values=chunk.num_values,
        nulls=nulls,
        codec=chunk.compression.lower(),
        encodings=chunk.encodings,
        extreme_lengths=tuple(map(len, extremes)),
    )


def _serve() -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.path[:] = pickle.load(sys.stdin.buffer)
    import pyarrow as pa
    import pyarrow.parquet as pq

    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        answer: object
        try:
            with pa.OSFile(pickle.load(sys.stdin.buffer)) as file:
                answer = list(_chunks(pq.read_metadata(file)))
        except Exception as error:
            answer = str(error)
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.flush()


if __name__ == "__main__":
    _serve()
