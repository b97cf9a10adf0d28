"""The measurement of an HDF5 file."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import h5py

from ..._base.errors import InputError
from ..._base.progress import Progress
from ..._model.records import ArrayInfo, Measurement, Storage
from ..listing import ROOT, Listing
from ..plain import decode
from ..request import Request
from ..summary import Summary
from . import types
from .attributes import read_attributes
from .bloat import Bloat
from .dataset import Dataset
from .files import HDF5_ERRORS, locate, open_file, reason
from .heaps import GlobalHeaps
from .interrupts import interruptible
from .obstacles import obstacle
from .places import Places
from .regions import pieces
from .unused_space import unused_bytes
from .walk import Entry, address, is_broken, walk


def measure(path: str, request: Request) -> Measurement:
    with interruptible(), open_file(path) as file:
        try:
            scan = _Scan(file, request)
        except HDF5_ERRORS as error:
            raise InputError(f"its root group is damaged: {reason(error)}") from None
        return scan.listing().measurement(os.path.getsize(path))


class _Scan:
    def __init__(self, file: h5py.File, request: Request) -> None:
        self._file, self._request = file, request
        self._listing = Listing("h5py.File", "disk")
        self._bloat = Bloat(self._listing, os.path.getsize(file.filename))
        self._has_seen_all = True
        self._places = Places(file.id)
        self._paths = {address(self._places.open(b"")): "/"}
        self._entries = self._list_entries()
        self._heaps = GlobalHeaps(file, self._places, self._entries)

    def listing(self) -> Listing:
        if self._request.attrs:
            self._listing.root.attrs = self._attrs(b"")
        rows = self._rows()
        self._bloat.note_datasets()
        if self._has_seen_all:
            self._note_unused(sum(row.held_bytes for row in rows.values()))
        groups = {b"": ROOT}
        for entry in self._entries:
            parent = groups[entry.parent]
            if entry.name in rows and entry.kind == "dataset":
                self._listing.add_array(rows[entry.name], parent)
            elif entry.kind in ("group", "type"):
                kind = "h5py.Group" if entry.kind == "group" else "h5py.Datatype"
                attrs = self._attrs(entry.name)
                groups[entry.name] = self._listing.add_part(entry.path, kind, parent, attrs=attrs)
            elif entry.kind in ("hard", "soft", "external"):
                kind = f"h5py.{entry.kind.title()}Link"
                self._listing.add_part(entry.path, kind, parent, link=self._link_text(entry))
        return self._listing

    def _list_entries(self) -> list[Entry]:
        def skips(path: str) -> bool:
            if excluded := self._request.excludes(path):
                self._listing.skip(path)
                self._has_seen_all = False
            return excluded

        entries = []
        with Progress("Listing") as progress:
            for entry in walk(self._places, skips=skips):
                progress.advance()
                if entry.kind == "unreadable":
                    self._note_lost(entry.path, entry.problem)
                    continue
                if entry.address is not None:
                    self._paths[entry.address] = entry.path
                entries.append(entry)
        return entries

    def _rows(self) -> dict[bytes, ArrayInfo]:
        aliases = defaultdict(list)
        for entry in self._entries:
            if entry.kind == "hard":
                aliases[entry.target].append(entry.path)
        datasets = [entry for entry in self._entries if entry.kind == "dataset"]
        rows, readable = {}, []
        with Progress("Measuring", len(datasets)) as progress:
            for entry in datasets:
                progress.advance()
                try:
                    dataset = Dataset(*self._places.of(entry.name))
                    rows[entry.name] = self._row(entry, dataset, tuple(aliases[entry.name]))
                    if problem := obstacle(self._file, dataset):
                        self._note_unreadable(entry.path, problem)
                    else:
                        readable.append(entry.name)
                    self._bloat.add(entry.path, dataset, entry.overhead)
                except HDF5_ERRORS as error:
                    self._note_lost(entry.path, reason(error))
        if self._request.analyze or self._request.sample:
            with Progress("Reading", sum(rows[name].nbytes or 0 for name in readable)) as progress:
                for name in readable:
                    rows[name] = self._summarised(name, rows[name], progress)
        return rows

    def _row(self, entry: Entry, dataset: Dataset, aliases: tuple[str, ...]) -> ArrayInfo:
        stored = dataset.stored_bytes
        if dataset.size and dataset.element.has_variable_length:
            message = (
                "Its sizes are lower bounds: HDF5 keeps variable-length data apart, "
                "so that counts under 'other'. The file's total is exact."
            )
            self._listing.note("estimate", entry.path, message)
        if dataset.is_external or dataset.is_virtual:
            code = "virtual" if dataset.is_virtual else "external"
            where = "in other datasets" if dataset.is_virtual else "outside this file"
            self._listing.note(code, entry.path, f"Its values are stored {where}.")
        return ArrayInfo(
            path=entry.path,
            aliases=aliases,
            type="h5py.Dataset",
            shape=dataset.shape,
            dtype=dataset.element.name,
            nbytes=dataset.size * dataset.element.loaded_bytes,
            held_bytes=0 if dataset.is_external else stored,
            attrs=self._attrs(entry.name),
            storage=Storage(
                stored_bytes=stored, chunks=dataset.chunks, filters=dataset.filter_names
            ),
        )

    def _summarised(self, name: bytes, row: ArrayInfo, progress: Progress) -> ArrayInfo:
        left = row.nbytes or 0
        try:
            dataset = Dataset(*self._places.of(name))
            dtype = types.value_type(dataset.type)
            if dtype is None:
                self._note_unreadable(row.path, f"numpy has no type for {row.dtype}")
                return row
            is_text = types.is_variable_text(dataset.type)
            summary = Summary(self._request, dataset.shape or (), dtype, text=is_text)
            if summary.wanted:
                self._heaps.require_sound(dataset.type)
            for piece, repeats in pieces(dataset, dtype) if summary.wanted else ():
                summary.add(piece, repeats=repeats)
                progress.advance(piece.nbytes)
                left -= piece.nbytes
                if not summary.wanted:
                    break
            return summary.apply(row)
        except HDF5_ERRORS as error:
            self._note_unreadable(row.path, reason(error))
            return row
        finally:
            progress.advance(left)

    def _attrs(self, name: bytes) -> Mapping[str, Any] | None:
        if not self._request.attrs:
            return None
        try:
            return read_attributes(self._places, name, self._paths, self._heaps)
        except HDF5_ERRORS as error:
            message = f"Its attributes cannot be read: {reason(error)}."
            self._listing.note("unreadable", decode(name), message)
            return None

    def _link_text(self, link: Entry) -> str:
        text, broken = decode(link.target) or "/", False
        if link.kind == "soft":
            broken = is_broken(self._places, link)
        elif link.kind == "external":
            text = f"{decode(link.file)}:{text}"
            broken = locate(link.file, self._file.filename, "HDF5_EXT_PREFIX") is None
        if not broken:
            return text
        self._listing.note("broken-link", link.path, f"It leads to {text}, which is not there.")
        return f"{text} (broken)"

    def _note_unreadable(self, path: str, problem: str) -> None:
        self._listing.note("unreadable", path, f"Its values cannot be read: {problem}.")

    def _note_unused(self, value_bytes: int) -> None:
        with contextlib.suppress(*HDF5_ERRORS):  # damage leaves the question open
            size = unused_bytes(self._file, self._places, self._entries, self._heaps, value_bytes)
            self._bloat.note_unused(size)

    def _note_lost(self, path: str, problem: str) -> None:
        self._has_seen_all = False
        message = f"It cannot be opened, so the arrays listed may not be all: {problem}."
        self._listing.note("unmeasured", path, message)
