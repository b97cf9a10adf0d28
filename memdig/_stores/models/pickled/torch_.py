"""torch's storages, tensors and modules."""

import io
import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ...._base.errors import InputError
from ...._runtime.cpython.references import is_name
from ..dtypes import TENSOR_TYPES, TensorType
from ..parts import Extent, Part, StoredArray, View, checked_counts
from ..streams import Cursor
from .reader import UNFAMILIAR, ArrayReader, Contradiction, Describer, Reader, add_state, describe
from .records import PERSISTENT_ID, Blob, Pickled, entries_of, is_a, is_object, items_of, name_of
from .unpickler import Unpickler

LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
COUNT_BYTES = 8

_UTILS = "torch._utils._rebuild_"
_FROM_BYTES = "torch.storage._load_from_bytes"
_SUBCLASSES = ("torch._tensor._rebuild_from_type_v2", "torch._tensor._rebuild_from_type")
_REGISTRIES = {"_parameters": "parameters", "_buffers": "buffers", "_modules": None}
_STORAGE_TYPES = {
    "Double": "float64", "Float": "float32", "Half": "float16", "BFloat16": "bfloat16",
    "Long": "int64", "Int": "int32", "Short": "int16", "Char": "int8", "Byte": "uint8",
    "Bool": "bool", "ComplexDouble": "complex128", "ComplexFloat": "complex64",
    "QInt8": "qint8", "QUInt8": "quint8", "QInt32": "qint32", "QUInt4x2": "quint4x2",
    "QUInt2x4": "quint2x4", "Untyped": "uint8",
}  # fmt: skip

Declared = tuple[str, TensorType, int]


def declared_storage(value: Any) -> Declared | None:
    """The key, element type and length of the storage that a persistent id stands for."""
    if not is_a(value, PERSISTENT_ID) or type(value.state) is not tuple:
        return None
    if value.state[:1] != ("storage",):
        return None
    try:
        _, cls, key, _, count, *_ = value.state
        name = name_of(cls).rpartition(".")[2].removesuffix("Storage").lstrip("_")
        if type(key) not in (str, int):
            raise TypeError(key)
        return str(key), TENSOR_TYPES[_STORAGE_TYPES[name]], checked_counts([count])[0]
    except UNFAMILIAR:
        raise InputError("it has a kind of storage that memdig does not know") from None


def declared_storages(objects: Iterable[Pickled]) -> dict[str, tuple[int, int]]:
    """The length and the bytes of each storage."""
    found: dict[str, tuple[int, int]] = {}
    for key, dtype, count in filter(None, map(declared_storage, objects)):
        sizes = count, count * dtype.numpy.itemsize
        if found.setdefault(key, sizes)[1] != sizes[1]:
            raise InputError(f"it is damaged: it gives two sizes for storage {key!r}")
    return found


def load_legacy(unpickler: Unpickler) -> tuple[Any, list[str]]:
    """The saved value, and the keys of the storages in the order in which they follow."""
    magic, _version, _system, value, keys = (unpickler.load() for _ in range(5))
    if magic != LEGACY_MAGIC or not is_a(keys, "list"):
        raise InputError("it is damaged: it is not laid out as torch.save does it")
    return value, [str(key) for key in items_of(keys) if type(key) in (str, int)]


def embedded_storage(head: bytes) -> tuple[Declared, int]:
    """The storage in a legacy file that starts with `head`, and where its data starts.

    A tensor that is pickled without torch.save has such a file for its storage.
    """
    cursor = Cursor(io.BytesIO(head), len(head))
    declared = declared_storage(load_legacy(Unpickler(cursor, len(head)))[0])
    if declared is None:
        raise ValueError("its storage is missing")
    return declared, cursor.position + COUNT_BYTES


def _storage(reader: Reader, pickled: Pickled) -> StoredArray | None:
    if pickled.name == _FROM_BYTES:
        dtype, extent = _embedded(reader, pickled)
    elif (declared := declared_storage(pickled)) is None:
        return None
    elif reader.storages is None:
        raise InputError("it is only the index of a torch file, and the tensors' data is not in it")
    else:
        dtype, extent = declared[1], reader.storages[declared[0]]
    shape = (extent.nbytes // dtype.numpy.itemsize,)
    return replace(tensor_over(extent, dtype, 0, shape, (1,)), type="torch.storage.TypedStorage")


def _embedded(reader: Reader, pickled: Pickled) -> tuple[TensorType, Extent]:
    (file,) = items_of(pickled.args)
    head = file.head if type(file) is Blob else file
    is_text = type(file) is Blob and file.is_text
    if is_text:
        head = head.decode("utf-8", "ignore").encode("latin-1")
    (_, dtype, count), lead = embedded_storage(head)
    nbytes = count * dtype.numpy.itemsize
    if type(file) is not Blob:
        return dtype, reader.data(file[lead:], pickled, nbytes)
    if is_text:
        lead = len(head[:lead].decode("latin-1").encode())
    if file.extent is None:
        file.start, file.length, file.head = file.start + lead, file.length - lead, b""
    return dtype, reader.data(file, pickled, nbytes)


def tensor_over(
    extent: Extent | None, dtype: TensorType, offset: int, shape: Any, strides: Any
) -> StoredArray:
    """Offset and strides count elements. A tensor on the meta device has no extent."""
    size, shape = dtype.numpy.itemsize, checked_counts(shape)
    bare = StoredArray(
        type="torch.Tensor",
        shape=shape,
        dtype=dtype.name,
        nbytes=math.prod(shape) * size,
        extents=(),
        is_tensor=True,
    )
    if extent is None:
        return bare
    if len(strides) != len(shape):
        raise Contradiction("its shape and its strides differ in length")
    view = View(
        extent=extent,
        shape=shape,
        strides=tuple(stride * size for stride in checked_counts(strides)),
        dtype=dtype.numpy.newbyteorder(">") if extent.is_big_endian else dtype.numpy,
        offset=checked_counts([offset])[0] * size,
        bits_of=dtype.bits_of,
    )
    is_packed = dtype.name in ("quint4x2", "quint2x4")  # their shape counts parts of bytes
    if view.span and view.offset + view.span > extent.nbytes and not is_packed:
        needs = view.offset + view.span
        raise Contradiction(f"it needs {needs:,} bytes, but its storage has {extent.nbytes:,}")
    return replace(bare, extents=(extent,), view=None if is_packed else view)


def _required(reader: Reader, value: Any) -> StoredArray:
    if (array := reader.array(value)) is None:
        raise ValueError("its data is missing")
    return array


def _dtype(named: Any) -> TensorType:
    name = name_of(named).removeprefix("torch.")
    if name not in TENSOR_TYPES:
        raise InputError(f"it has a tensor of dtype {name!r}, which memdig does not know")
    return TENSOR_TYPES[name]


def _tensor(reader: Reader, pickled: Pickled) -> StoredArray:
    storage, offset, shape, strides, *rest = items_of(pickled.args)
    whole = _required(reader, storage)
    dtype = _dtype(rest[2]) if pickled.name.endswith("v3") else TENSOR_TYPES[whole.dtype]
    return tensor_over(whole.extents[0], dtype, offset, items_of(shape), items_of(strides))


def _parameter(reader: Reader, pickled: Pickled) -> StoredArray | None:
    data = reader.array(items_of(pickled.args)[0])
    return data and replace(data, type="torch.nn.parameter.Parameter")


def _subclass(reader: Reader, pickled: Pickled) -> StoredArray | None:
    function, cls, args, _ = items_of(pickled.args)
    data = reader.array(Pickled(name_of(function), args=args, holder=pickled))
    return data and replace(data, type=name_of(cls))


def _from_device(reader: Reader, pickled: Pickled) -> StoredArray:
    data = _required(reader, items_of(pickled.args)[0])
    return replace(data, type="torch.Tensor", is_tensor=True)


def _meta(reader: Reader, pickled: Pickled) -> StoredArray:
    named, sides, *_ = items_of(pickled.args)
    return tensor_over(None, _dtype(named), 0, items_of(sides), ())


def _sparse(reader: Reader, pickled: Pickled) -> StoredArray:
    layout, data = items_of(pickled.args)
    name = items_of(layout.args)[0].removeprefix("torch.")
    count = 2 if name == "sparse_coo" else 3
    arrays = [_required(reader, value) for value in items_of(data)[:count]]
    return replace(
        arrays[-1],
        shape=checked_counts(items_of(items_of(data)[count])),
        dtype=f"{arrays[-1].dtype} {name}",
        nbytes=sum(array.nbytes for array in arrays),
        extents=tuple(dict.fromkeys(extent for array in arrays for extent in array.extents)),
        view=None,
    )


def _describe_tensor(reader: Reader, pickled: Pickled, part: Part) -> None:
    args = items_of(pickled.args)
    if pickled.name in _SUBCLASSES:
        part.type = name_of(args[1])
    elif part.array is None:
        if pickled.name == PERSISTENT_ID:
            return
        describe(reader, pickled, part)
    if pickled.name in (*_SUBCLASSES, f"{_UTILS}parameter_with_state"):
        add_state(reader, part, args[3])
    elif pickled.name == f"{_UTILS}qtensor" and len(items_of(args[4])) == 4:
        reader.add(part, ".q_per_channel_scales()", items_of(args[4])[1])
        reader.add(part, ".q_per_channel_zero_points()", items_of(args[4])[2])
    if part.type.endswith(".Parameter"):
        part.role = "parameters"


def is_module(pickled: Pickled) -> bool:
    keys = pickled.state.keys if type(pickled.state) is Pickled else ()
    return all(registry in keys for registry in _REGISTRIES)


def describe_module(reader: Reader, pickled: Pickled, part: Part) -> None:
    state = entries_of(pickled.state)
    is_dict = pickled.name.endswith((".ModuleDict", ".ParameterDict"))
    for registry, role in _REGISTRIES.items():
        for at, (name, value) in enumerate(entries_of(state[registry]).items()):
            if not is_object(value):
                continue
            if is_dict:
                step = f"[{name!r}]"
            elif is_name(name):
                step = f".{name}"
            else:
                step = f"[{at}]" if name.isdigit() else f".{registry}[{name!r}]"
            part.members.append((step, member := reader.part(value)))
            member.role = member.role or role
    add_state(reader, part, pickled.state, without=_REGISTRIES)


ARRAYS: dict[str, ArrayReader] = {
    PERSISTENT_ID: _storage,
    _FROM_BYTES: _storage,
    **{_UTILS + name: _tensor for name in ("tensor", "tensor_v2", "tensor_v3", "qtensor")},
    **{_UTILS + name: _parameter for name in ("parameter", "parameter_with_state")},
    **{f"{_UTILS}device_tensor_from_{name}": _from_device for name in ("cpu_tensor", "numpy")},
    f"{_UTILS}meta_tensor_no_storage": _meta,
    f"{_UTILS}sparse_tensor": _sparse,
    **dict.fromkeys(_SUBCLASSES, _subclass),
}
DESCRIBERS: dict[str, Describer] = dict.fromkeys(ARRAYS, _describe_tensor)
