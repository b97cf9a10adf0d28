"""The storages that a torch pickle refers to, and the legacy format in which they follow it."""

import io
from collections.abc import Iterable
from typing import Any

from ...._base.errors import InputError
from ..dtypes import TENSOR_TYPES, TensorType
from ..parts import checked_counts
from ..streams import Cursor
from .reader import UNFAMILIAR
from .records import PERSISTENT_ID, Pickled, is_a, items_of, name_of
from .unpickler import Unpickler

LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
COUNT_BYTES = 8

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
        raise InputError(
            "a storage in it is damaged, or of a type that memdig does not know"
        ) from None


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
