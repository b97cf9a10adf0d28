"""Every link in an HDF5 file, shortest paths first, following only hard links."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

from h5py import h5l, h5o

from ..plain import decode
from .files import HDF5_ERRORS, reason
from .places import Places

Kind = Literal["group", "dataset", "type", "hard", "soft", "external", "unreadable"]

_OBJECT_KINDS: dict[int, Kind] = {
    h5o.TYPE_GROUP: "group",
    h5o.TYPE_DATASET: "dataset",
    h5o.TYPE_NAMED_DATATYPE: "type",
}
_MOST_SOFT_HOPS = 16  # HDF5's own limit


class Overhead(NamedTuple):
    """The bytes that describe an object. `index_bytes` is the part that finds chunks or links."""

    total_bytes: int = 0
    index_bytes: int = 0

    @classmethod
    def of(cls, info: Any) -> "Overhead":
        own, attributes = info.meta_size.obj, info.meta_size.attr
        rest = info.hdr.space.total + own.heap_size + attributes.index_size + attributes.heap_size
        return cls(own.index_size + rest, own.index_size)


class Entry(NamedTuple):
    """A link. The first hard link to an object has the object's kind, and later ones are "hard".

    `name` is the whole path as HDF5 stores it. `target` is the first name of a "hard" link's
    object, or the path that a "soft" link, or an "external" one into `file`, leads to.
    """

    kind: Kind
    name: bytes
    utf8: bool = False
    address: int | None = None
    overhead: Overhead = Overhead()
    target: bytes = b""
    file: str = ""
    problem: str = ""

    @property
    def path(self) -> str:
        return decode(self.name)

    @property
    def parent(self) -> bytes:
        return self.name.rpartition(b"/")[0]


def address(object_id: Any) -> int:
    """What identifies an open object within its file."""
    return int(h5o.get_info(object_id).addr)


def walk(
    places: Places, *, skips: Callable[[str], bool] | None = None, creation_order: bool = False
) -> Iterator[Entry]:
    """Yield the links below the root, whose name is b"". Each group's come in order of name."""
    first_names = {address(places.open(b"")): b""}
    groups = deque([b""])
    while groups:
        parent = groups.popleft()
        try:
            group = places.open(parent)
            links = _links(group, creation_order)
        except HDF5_ERRORS as error:
            yield Entry(kind="unreadable", name=parent, problem=reason(error))
            continue
        for link in links:
            name = parent + b"/" + link
            if skips and skips(decode(name)):
                continue
            try:
                entry = _entry(group, link, name, first_names)
            except HDF5_ERRORS as error:
                entry = Entry(kind="unreadable", name=name, problem=reason(error))
            if entry.kind == "group":
                groups.append(name)
            yield entry


def is_broken(places: Places, link: Entry) -> bool:
    """Whether a soft link leads nowhere. One that leads out of the file is not looked into."""
    here, first_step = places.of(link.name)
    steps, hops = deque([first_step]), 0
    try:
        while steps:
            if (step := steps.popleft()) in (b"", b"."):
                continue
            link_type = here.links.get_info(step).type
            if link_type == h5l.TYPE_HARD:
                here = h5o.open(here, step)
            elif link_type != h5l.TYPE_SOFT:
                return False
            elif (hops := hops + 1) > _MOST_SOFT_HOPS:
                return True
            else:
                target = here.links.get_val(step)
                steps.extendleft(reversed(target.split(b"/")))
                here = places.open(b"") if target.startswith(b"/") else here
    except (*HDF5_ERRORS, AttributeError):  # only groups have `links`
        return True
    return False


def _links(group: Any, creation_order: bool) -> list[bytes]:
    names: list[bytes] = []
    group.links.iterate(names.append)
    if creation_order and group.get_create_plist().get_link_creation_order():
        return sorted(names, key=lambda name: group.links.get_info(name).corder)
    return sorted(names)


def _entry(group: Any, link: bytes, name: bytes, first_names: dict[int, bytes]) -> Entry:
    info = group.links.get_info(link)
    utf8 = bool(info.cset)
    if info.type == h5l.TYPE_SOFT:
        return Entry("soft", name, utf8, target=group.links.get_val(link))
    if info.type == h5l.TYPE_EXTERNAL:
        file, target = group.links.get_val(link)
        return Entry("external", name, utf8, target=target, file=os.fsdecode(file))
    if info.type != h5l.TYPE_HARD:
        return Entry("unreadable", name, problem="it is a user-defined kind of link")
    if info.u in first_names:  # for a hard link, `u` is the address
        return Entry("hard", name, utf8, target=first_names[info.u])
    found = h5o.get_info(group, link)
    kind = _OBJECT_KINDS[found.type]
    first_names[info.u] = name
    return Entry(kind, name, utf8, info.u, Overhead.of(found))
