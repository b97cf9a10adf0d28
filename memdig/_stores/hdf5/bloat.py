"""The common reasons why an HDF5 file is larger than its data, as findings with their savings."""

import math
from collections import defaultdict

from ..._build.savings import MOST_PER_CODE, SMALLEST_SAVING, SMALLEST_SHARE
from ..._model.units import format_size
from ..listing import Listing
from .chunk_index import index_bytes
from .dataset import Dataset
from .walk import Overhead

_LEAST_PADDING_SHARE = 0.2
_GOOD_CHUNK_BYTES = 1 << 16

_OF_MANY = {
    "tiny-chunks": "have chunks so small that their index outweighs them",
    "chunk-padding": "have edge chunks that are mostly padding",
}


class Bloat:
    """Hears of each dataset, and then notes what is worth a mention."""

    def __init__(self, listing: Listing, file_bytes: int) -> None:
        self._listing, self._file_bytes = listing, file_bytes
        self._found: dict[str, list[tuple[int, str, str]]] = defaultdict(list)

    def add(self, path: str, dataset: Dataset, overhead: Overhead) -> None:
        if not dataset.chunks or not dataset.stored_bytes:
            return
        for code, (saving, message) in {
            "tiny-chunks": _tiny_chunks(dataset, overhead.index_bytes),
            "chunk-padding": _padding(dataset),
        }.items():
            if saving > 0:
                self._found[code].append((saving, path, message))

    def note_datasets(self) -> None:
        for code, found in self._found.items():
            if sum(saving for saving, *_ in found) < SMALLEST_SHARE * self._file_bytes:
                continue
            found.sort(key=lambda each: -each[0])
            alone = sum(saving >= SMALLEST_SAVING for saving, *_ in found[:MOST_PER_CODE])
            for saving, path, message in found[:alone]:
                self._listing.note(code, path, message, saving)
            if (together := sum(saving for saving, *_ in found[alone:])) >= SMALLEST_SAVING:
                _, path, message = found[alone]
                if others := len(found) - alone - 1:
                    message = f"This dataset and {others:,} more {_OF_MANY[code]}. {message}"
                self._listing.note(code, path, message, together)

    def note_unused(self, size: int) -> None:
        if size:
            message = (
                f"Nothing uses {size / self._file_bytes:.0%} of the file. HDF5 does not give back "
                "the space of deleted or rewritten datasets; `memdig shrink` does."
            )
            self._listing.note("unused-space", "", message, size)


def _tiny_chunks(dataset: Dataset, index: int) -> tuple[int, str]:
    if index <= dataset.stored_bytes:
        return 0, ""
    count, chunks = dataset.id.get_num_chunks(), dataset.chunks or ()
    fewer = count * dataset.bytes_of(chunks) // _GOOD_CHUNK_BYTES + 1
    if fewer >= count:
        return 0, ""
    return index - index_bytes(len(chunks), fewer), (
        f"Its {count:,} chunks of {chunks} hold {format_size(dataset.stored_bytes)}, and their "
        f"index takes {format_size(index)}. Give it chunks of {format_size(_GOOD_CHUNK_BYTES)} "
        "or more."
    )


def _padding(dataset: Dataset) -> tuple[int, str]:
    """Compression leaves next to nothing of padding, so only what is stored whole can have it."""
    chunks = dataset.chunks or ()
    is_lean = dataset.stored_bytes <= dataset.size * dataset.item_bytes
    if is_lean or not dataset.is_uncompressed:
        return 0, ""
    share = 1 - dataset.size / max(1, dataset.id.get_num_chunks() * math.prod(chunks))
    if share < _LEAST_PADDING_SHARE:
        return 0, ""
    return int(dataset.stored_bytes * share), (
        f"Chunks of {chunks} reach past its shape {dataset.shape} and are stored whole, so "
        f"{share:.0%} of it is padding. Choose chunks that divide the shape, or run "
        "`memdig shrink`."
    )
