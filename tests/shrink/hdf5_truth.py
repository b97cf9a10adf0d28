"""An HDF5 file's whole content, read through h5py alone, in a form that `==` compares."""

import h5py
import numpy as np
from h5py import h5a


def content(path):
    with h5py.File(path) as file:
        with open(path, "rb") as stream:
            found = {"user block": stream.read(file.userblock_size)}
        first_paths, queue = {file["/"].id: "/"}, [file["/"]]
        objects = {"/": file["/"]}
        while queue:
            group = queue.pop(0)
            found[group.name, "members"] = list(group)
            for name in group:
                path, link = (group.name, name), group.id.links.get_info(_encoded(name))
                if link.type != h5py.h5l.TYPE_HARD:
                    found[path] = link.type, link.cset, group.id.links.get_val(_encoded(name))
                    continue
                member = group[name]
                identity = h5py.h5o.get_info(member.id).addr
                if member == file["/"] or identity in first_paths:
                    found[path] = "same as", first_paths.get(identity, "/")
                    continue
                first_paths[identity], objects[path] = path, member
                queue += [member] if isinstance(member, h5py.Group) else []
        reader = _Reader(file, first_paths)
        return found | {path: reader.describe(member) for path, member in objects.items()}


def _encoded(name):
    return name if isinstance(name, bytes) else name.encode()


class _Reader:
    def __init__(self, file, first_paths):
        self.file, self.first_paths = file, first_paths

    def describe(self, member):
        found = {
            "comment": self.file.id.get_comment(_encoded(member.name)),
            "order": list(member.attrs),
        }
        for name in member.attrs:
            stored = h5a.open(member.id, _encoded(name))
            value = self.read(member.attrs, name)
            found["@", name] = self.type(stored.get_type()), stored.shape, value
        if isinstance(member, h5py.Datatype):
            found["type"] = self.type(member.id)
        if isinstance(member, h5py.Dataset):
            found["type"] = self.type(member.id.get_type())
            found["shape"] = member.shape, member.maxshape
            found["values"] = self.read(member, ())
            if member.id.get_create_plist().fill_value_defined() == 2:
                found["fill"] = self.plain(member.fillvalue)
        return found

    def type(self, type_id):
        name = type_id.committed() and self.path_of(type_id)
        return _Type(type_id.encode()), name

    def path_of(self, object_id):
        return self.first_paths.get(h5py.h5o.get_info(object_id).addr, "root or unnamed")

    def read(self, container, key):
        try:
            return self.plain(container[key])
        except (OSError, TypeError):
            return "unreadable"

    def plain(self, value):
        if isinstance(value, h5py.Reference):
            if not value:
                return "null"
            target = self.file[value]
            is_region = isinstance(value, h5py.RegionReference)
            return self.path_of(target.id), is_region and self.plain(target[value])
        if not isinstance(value, np.ndarray | np.generic):
            return repr(value)
        if value.dtype.names:
            return [self.plain(value[name]) for name in value.dtype.names]
        if value.dtype.hasobject:
            return [self.plain(cell) for cell in value.flat]
        return value.shape, value.tobytes()


class _Type:
    """Equal if HDF5 says so and h5py reads them alike, whichever format version holds them."""

    def __init__(self, encoded):
        self.id = h5py.h5t.decode(encoded)

    def __eq__(self, other):
        return self.id == other.id and repr(self) == repr(other)

    def __repr__(self):
        if isinstance(self.id, h5py.h5t.TypeStringID):
            return f"text {self.id.get_cset()} {self.id.get_strpad()}"
        return f"class {self.id.get_class()}, {self.id.get_size()} bytes"
