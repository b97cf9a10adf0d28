"""NumPy's .npz archives: zip files of .npy members."""

import os
import zipfile
from dataclasses import replace

from .._base.errors import InputError
from .._base.progress import Progress
from .._model.records import ArrayInfo, Measurement, Storage
from . import npy
from .listing import Listing
from .request import Request
from .summary import Summary

_SUFFIX = ".npy"
_METHODS = {zipfile.ZIP_DEFLATED: "deflate", zipfile.ZIP_BZIP2: "bzip2", zipfile.ZIP_LZMA: "lzma"}


def measure(path: str, request: Request) -> Measurement:
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise InputError("it is a truncated or damaged .npz archive") from None
    listing = Listing("numpy.lib.npyio.NpzFile", "disk")
    members = [member for member in archive.infolist() if not member.is_dir()]
    with archive, Progress("Reading", sum(member.file_size for member in members)) as progress:
        for member in members:
            key = member.filename.removesuffix(_SUFFIX)
            if request.excludes(key):
                listing.skip(key)
            elif member.filename.endswith(_SUFFIX):
                listing.add_array(_row(archive, member, request, listing, progress))
            else:
                listing.add_part(key, "zipfile.ZipInfo", own_bytes=member.compress_size)
    return listing.measurement(os.path.getsize(path))


def _row(
    archive: zipfile.ZipFile,
    member: zipfile.ZipInfo,
    request: Request,
    listing: Listing,
    progress: Progress,
) -> ArrayInfo:
    key = member.filename.removesuffix(_SUFFIX)
    row = ArrayInfo(
        path=key,
        type="numpy.ndarray",
        shape=None,
        dtype=None,
        nbytes=None,
        held_bytes=member.compress_size,
        storage=Storage(stored_bytes=member.compress_size),
    )
    try:
        with archive.open(member) as stream:
            header = npy.read_header(stream, member.file_size)
            row = npy.describe(key, header, listing)
            if member.compress_type != zipfile.ZIP_STORED:
                method = _METHODS.get(member.compress_type, "compressed")
                storage = Storage(stored_bytes=member.compress_size, filters=(method,))
                row = replace(row, held_bytes=member.compress_size, storage=storage)
            summary = Summary(request, header.shape, header.dtype, bits_of=header.bits_of)
            summary.add_stream(stream.read, header.dtype, progress)
            return summary.apply(row)
    except Exception as error:  # each decompressor has errors of its own
        listing.note("unreadable", key, f"It cannot be read: {error}.")
        if row.nbytes is None:
            listing.note("estimate", key, "The size of its elements is unknown, and is left out.")
        return row
