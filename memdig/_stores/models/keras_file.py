"""Keras 3's `.keras`: a zip archive of a model's configuration and an HDF5 file of its weights."""

import contextlib
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from typing import IO

import h5py

from ..._base.errors import InputError
from ..hdf5.dataset import Dataset
from ..hdf5.files import HDF5_ERRORS, reason
from ..hdf5.interrupts import interruptible
from ..hdf5.places import Places
from ..hdf5.walk import walk
from ..request import Source
from .archives import Archive, Window
from .dtypes import packed_tensor
from .parts import Extent, Part, note_unexplained
from .streams import Stream

_WEIGHTS = "model.weights.h5"
_BLOCK_BYTES = 1 << 20
# Weights are saved by number, under the name of their layer's class. This many at the end are
# statistics, and are not trained.
_STATISTICS = {"batch_normalization": 2, "normalization": 3}
_VARIABLE = re.compile(r".*/([a-z_]+?)(?:_[0-9]+)?/vars/([0-9]{1,9})")
_HEADER_BYTES = 4096  # more than HDF5 needs to describe one object


def read(source: Source) -> Part:
    archive = Archive(source.path)
    archive.enter(_WEIGHTS)
    if (member := archive.members.pop(_WEIGHTS, None)) is None:
        raise InputError(f"it is a zip archive without the {_WEIGHTS} that Keras writes")
    stream, root = archive.stream(member), Part("keras.Model", file_bytes=archive.size)
    with _seekable(stream, member.file_size) as weights:
        try:
            with interruptible(), h5py.File(weights, "r") as file:
                _add_weights(root, Places(file.id), stream, member.file_size)
        except InputError:
            raise
        except HDF5_ERRORS as error:
            raise InputError(f"its {_WEIGHTS} is damaged: {reason(error)}") from None
    archive.add_rest(root, known=(".json", ".txt"))
    return root


@contextlib.contextmanager
def _seekable(stream: Stream, size: int) -> Iterator[IO[bytes] | Window]:
    """Keras does not compress its archives, but a tool that repacks one may."""
    if stream.codec is None:
        with open(stream.path, "rb") as file:
            yield Window(file, stream.start, size)
        return
    with tempfile.TemporaryFile() as copy, stream.open() as cursor:
        for done in range(0, size, _BLOCK_BYTES):
            copy.write(cursor.read(min(_BLOCK_BYTES, size - done)))
        yield copy


def _add_weights(root: Part, places: Places, stream: Stream, size: int) -> None:
    entries = list(walk(places))
    counts = Counter(entry.parent for entry in entries)
    groups, left = {b"": root}, size
    for entry in entries:
        if entry.kind == "unreadable":
            raise InputError(f"its {_WEIGHTS} is damaged at {entry.path}: {entry.problem}")
        if entry.kind == "group":
            part = groups[entry.name] = Part("h5py.Group")
        elif entry.kind == "dataset":
            dataset = Dataset(*places.of(entry.name))
            part = _tensor(dataset, stream, size)
            part.role = _role(entry.path, counts[entry.parent])
            if (left := left - dataset.stored_bytes) < 0:
                raise InputError(f"its {_WEIGHTS} is damaged: it claims more bytes than it has")
        else:
            continue
        groups[entry.parent].members.append(("/" + entry.path.rpartition("/")[2], part))
    note_unexplained(root, [(root, max(left - _HEADER_BYTES * (len(entries) + 1), 0))])


def _tensor(dataset: Dataset, stream: Stream, size: int) -> Part:
    nbytes, stored = dataset.size * dataset.element.loaded_bytes, dataset.stored_bytes
    extent = Extent(nbytes=nbytes, stored=stored * stream.stored_bytes // size)
    start, dtype = dataset.id.get_offset(), dataset.element.name
    if start is not None and stored == nbytes and start + nbytes <= size:
        extent.stream, extent.start, extent.length = stream, start, nbytes
        extent.stored = stream.cost(start, nbytes)
    # bfloat16 is the one type that Keras saves as raw bytes.
    dtype = "bfloat16" if dtype == "|V2" else dtype
    return packed_tensor("keras.Variable", dataset.shape or (), dtype, extent)


def _role(path: str, siblings: int) -> str:
    if re.search(r"/\w*optimizer/", path):
        return "optimizer"
    if re.search(r"/\w*metrics/", path):
        return "other"
    variable = _VARIABLE.fullmatch(path)
    if variable and siblings - int(variable[2]) <= _STATISTICS.get(variable[1], 0):
        return "buffers"
    return "parameters"
