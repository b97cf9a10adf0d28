"""What torch.save writes: a zip archive of a pickle and its storages, or the legacy format."""

import os

from ..._base.errors import InputError
from ..._base.progress import Progress
from ..request import Source
from .archives import Archive
from .parts import Extent, Part, has_arrays
from .pickled import parts_of
from .pickled.torch_ import COUNT_BYTES, declared_storages, load_legacy
from .pickled.unpickler import Unpickler
from .streams import Stream


def read(source: Source) -> Part:
    path, size = source.path, os.path.getsize(source.path)
    with open(path, "rb") as file:
        root = _read_archives(path) if file.read(2) == b"PK" else _read_legacy(path, size)
    root.file_bytes = size
    return root


def _read_legacy(path: str, size: int) -> Part:
    stream, storages = Stream(path, size), {}
    with stream.open() as cursor, Progress("Reading") as progress:
        unpickler = Unpickler(cursor, size, progress)
        value, keys = load_legacy(unpickler)
        declared = declared_storages(unpickler.objects)
        if sorted(keys) != sorted(declared):
            raise InputError("it is damaged: its storages are not those that its tensors refer to")
        for key in keys:
            count, nbytes = declared[key]
            if int.from_bytes(cursor.read(COUNT_BYTES), "little") != count:
                raise InputError(f"it is damaged: it gives two sizes for storage {key!r}")
            storages[key] = Extent(
                nbytes=nbytes, stored=nbytes, stream=stream, start=cursor.position, length=nbytes
            )
            cursor.skip(nbytes)
        extra = cursor.skip_rest()
    root = parts_of(value, unpickler, stream, size, storages)
    if extra:
        message = (
            f"{extra:,} bytes follow the tensors, perhaps more objects saved to the same file."
        )
        root.notes += (("trailing-data", message),)
    return root


def _read_archives(path: str) -> Part:
    """Archives can lie end to end, as in a `.distcp` file. A zip is read from its end."""
    parts, end = [], os.path.getsize(path)
    while end:
        archive = Archive(path, 0, end)
        if not 0 <= archive.lead_bytes < end:
            raise InputError("it is a truncated or damaged zip archive")
        parts.append(read_archive(archive))
        end = archive.lead_bytes
    if len(parts) == 1:
        return parts[0]
    members = [(f"<archive {at}>", part) for at, part in enumerate(reversed(parts))]
    return Part("archives", members=members)


def read_archive(archive: Archive) -> Part:
    if not archive.enter("data.pkl"):
        raise InputError("it is a zip archive without the data.pkl that torch.save writes")
    root = _read_pickle(archive, "data")
    if "constants.pkl" in archive.members:
        # Freezing turns a TorchScript module's weights into constants of its code.
        is_frozen = not has_arrays(root)
        for step, constant in _read_pickle(archive, "constants").members:
            is_weight = is_frozen and constant.array and "float" in constant.array.dtype
            constant.role = "parameters" if is_weight or (is_frozen and constant.members) else None
            root.members.append((f"<constant {step.strip('[]')}>", constant))
    archive.add_rest(root, known=(".py", ".debug_pkl"))
    return root


def _read_pickle(archive: Archive, name: str) -> Part:
    """Its storages are in the folder of the same name."""
    index = archive.members.pop(f"{name}.pkl")
    stream = archive.stream(index)
    with stream.open() as cursor, Progress("Reading") as progress:
        unpickler = Unpickler(cursor, index.compress_size, progress)
        value = unpickler.load()
        cursor.skip_rest()
    archive.verify(index)
    storages = {}
    for key, (_, nbytes) in declared_storages(unpickler.objects).items():
        storages[key] = take_storage(archive, f"{name}/", key)
        if storages[key].nbytes != nbytes:
            raise InputError(
                f"it is damaged: storage {key!r} should have {nbytes:,} bytes, "
                f"but has {storages[key].nbytes:,}"
            )
    return parts_of(value, unpickler, stream, cursor.position, storages)


def take_storage(archive: Archive, folder: str, key: str) -> Extent:
    if (member := archive.members.pop(folder + key, None)) is None:
        raise InputError(f"it is damaged: storage {key!r} is missing from the archive")
    order = archive.members.get("byteorder")
    return Extent(
        nbytes=member.file_size,
        stored=member.compress_size,
        stream=archive.stream(member),
        length=member.file_size,
        is_big_endian=order is not None and order.file_size == len("big"),
    )
