"""Opticks NGPU logs: one row for each GPU allocation, with its location packed into integers."""

import os
from collections import Counter

import numpy as np

from .._base.errors import InputError
from .._model.records import ArrayInfo, Measurement
from . import npy
from .listing import ROOT, Listing
from .plain import decode
from .request import Request


def measure(path: str, request: Request) -> Measurement:
    listing = Listing("opticks.NGPU", "device")
    groups: dict[str, int] = {}
    for location, size in _sizes_by_location(path).items():
        if request.excludes(location):
            continue
        parent = ROOT
        for group in (location.rsplit("/", 2)[0], location.rsplit("/", 1)[0]):
            if group and group not in groups:
                groups[group] = listing.add_part(group, "opticks.Group", parent)
            parent = groups.get(group, ROOT)
        row = ArrayInfo(
            path=location,
            type="opticks.Allocation",
            shape=None,
            dtype=None,
            nbytes=size,
            held_bytes=size,
        )
        listing.add_array(row, parent)
    return listing.measurement()


def _sizes_by_location(path: str) -> Counter[str]:
    with open(path, "rb") as stream:
        header = npy.read_header(stream, os.fstat(stream.fileno()).st_size)
        dtype, shape = header.dtype, header.shape
        if (dtype.kind, dtype.itemsize) != ("u", 8) or shape[1:] != (4,):
            raise InputError(
                f"an NGPU log is uint64 of shape (N, 4), but this is {dtype} of shape {shape}"
            )
        rows = np.frombuffer(stream.read(header.nbytes), dtype)
    sizes: Counter[str] = Counter()
    for *names, size in rows.reshape(shape, order="F" if header.fortran_order else "C").tolist():
        sizes["/".join(map(_unpack, names))] += size
    return sizes


def _unpack(packed: int) -> str:
    return decode(packed.to_bytes(8, "little").replace(b"\0", b""))
