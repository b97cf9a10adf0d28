"""The chunk shape of a compressed dataset, and the order in which to fill its chunks."""

import itertools
import math
from collections.abc import Iterator, Sequence

from .._stores.hdf5.chunk_index import chunk_grid
from .._stores.hdf5.dataset import Box, Dataset
from .._stores.hdf5.regions import MOST_CHUNKS_A_READ, Regions, scaled
from .._values.stats import slabs

# What HDF5's default cache holds, so that a reader of single rows decodes each chunk once.
_TARGET_BYTES = 1 << 20
# A source's chunk shape suits its readers, so it is kept unless it is too small to compress or
# too large to hold.
_SMALLEST_KEPT_BYTES = 256
_LARGEST_KEPT_BYTES = 16 << 20


def choose_chunks(dataset: Dataset, regions: Regions) -> tuple[int, ...]:
    shape, old = dataset.shape or (), dataset.chunks
    limit = max(1, _TARGET_BYTES // dataset.item_bytes)
    if not old:
        return fit(shape, limit)
    if dataset.bytes_of(old) > _LARGEST_KEPT_BYTES:
        return fit([max(1, min(sides)) for sides in zip(old, shape, strict=True)], limit)
    if dataset.bytes_of(old) < _SMALLEST_KEPT_BYTES and regions.all_written and dataset.size:
        merged = zip(fit(chunk_grid(shape, old), MOST_CHUNKS_A_READ), old, shape, strict=True)
        return tuple(min(count * side, length) for count, side, length in merged)
    return old


def chunk_boxes(dataset: Dataset, regions: Regions, chunks: tuple[int, ...]) -> Iterator[Box]:
    """Boxes of whole new chunks that cover what is written, each chunk once."""
    shape, old = dataset.shape or (), dataset.chunks
    if chunks == old:
        yield from regions.whole_chunks()
    elif old and dataset.bytes_of(old) > _LARGEST_KEPT_BYTES:
        # One large chunk after another, because only one stays decoded.
        seen = set()
        for box in regions.whole_chunks():
            spans = zip(box, chunks, strict=True)
            for cell in itertools.product(
                *(range(s.start // n, -(-s.stop // n)) for s, n in spans)
            ):
                if cell not in seen:
                    seen.add(cell)
                    yield scaled(tuple(slice(at, at + 1) for at in cell), chunks, shape)
    elif regions.all_written:
        for cells in slabs(chunk_grid(shape, chunks), 1):
            yield scaled(cells, chunks, shape)


def fit(shape: Sequence[int], limit: int) -> tuple[int, ...]:
    """Whole rows where possible, at most `limit` elements, in sizes that leave little over."""
    row = math.prod(shape[1:])
    if row > limit:
        return (1, *fit(shape[1:], limit))
    pieces = -(-shape[0] // (limit // row))
    return (-(-shape[0] // pieces), *shape[1:])
