"""What torch.export.save writes: a zip archive of a graph, its tensors and JSON that names them.

torch can read one only by loading all of it, which runs any pickles in it.
"""

import json
import re
from typing import Any

from ..._base.errors import InputError
from ..request import Source
from .archives import Archive
from .dtypes import TENSOR_TYPES
from .parts import Extent, Part
from .pickled.reader import UNFAMILIAR, Contradiction
from .pickled.torch_ import tensor_over
from .roles import STATE_DICT
from .torch_file import read_archive, take_storage

_CONFIG = re.compile(r"(data/(?:weights|constants)/)(.+)_(?:weights|constants)_config\.json")
# Before 2.9, a state dict was one torch.save archive.
_SAVED_WHOLE = re.compile(
    r"data/(?:weights|constants)/.+\.pt|serialized_(state_dict|constants)\.pt"
)
_INPUTS = re.compile(r"data/sample_inputs/.+\.pt|serialized_example_inputs\.pt")
_DTYPES = {
    1: "uint8", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 6: "float16", 7: "float32",
    8: "float64", 9: "complex32", 10: "complex64", 11: "complex128", 12: "bool", 13: "bfloat16",
    28: "uint16", 29: "float8_e4m3fn", 30: "float8_e5m2", 31: "float8_e4m3fnuz",
    32: "float8_e5m2fnuz", 33: "float8_e8m0fnu", 34: "uint32", 35: "uint64",
}  # fmt: skip


def read(source: Source) -> Part:
    archive = Archive(source.path)
    archive.enter("archive_format")
    root = Part("torch.export.ExportedProgram", file_bytes=archive.size, has_bare_names=True)
    configs = list(filter(None, map(_CONFIG.fullmatch, archive.members)))
    has_several = len({config[2] for config in configs}) > 1
    storages: dict[str, Extent] = {}
    for config in configs:
        folder, program = config.groups()
        text = archive.content(archive.members.pop(config[0]))
        try:
            for name, entry in json.loads(text)["config"].items():
                if (part := _payload(archive, folder, entry, storages)) is not None:
                    part.role = "parameters" if entry["is_param"] else "buffers"
                    root.members.append((f"{program}/{name}" if has_several else name, part))
        except InputError:
            raise
        except Contradiction as error:
            raise InputError(f"a tensor in it is damaged: {error}") from None
        except UNFAMILIAR:
            raise InputError(
                f"its {config[0]} is laid out in a way that memdig does not know"
            ) from None
    for name in list(archive.members):
        if _SAVED_WHOLE.fullmatch(name) and (saved := _saved_by_torch(archive, name)):
            root.role = STATE_DICT
            root.members += [(step.strip("[]'"), part) for step, part in saved.members]
        elif _INPUTS.fullmatch(name) and (saved := _saved_by_torch(archive, name)):
            saved.role = "other"
            root.members.append(("<example inputs>", saved))
    archive.add_rest(root, known=(".json",))
    return root


def _payload(archive: Archive, folder: str, entry: Any, storages: dict[str, Extent]) -> Part | None:
    """None for an object that is no tensor, which stays among the archive's other files."""
    name, meta = folder + entry["path_name"], entry["tensor_meta"]
    if entry["use_pickle"] or meta is None:
        return _saved_by_torch(archive, name)
    if meta["dtype"] not in _DTYPES:
        raise InputError(f"it has a tensor of type {meta['dtype']}, which memdig does not know")
    if name not in storages:
        storages[name] = take_storage(archive, folder, entry["path_name"])
    shape, strides = ([each["as_int"] for each in meta[key]] for key in ("sizes", "strides"))
    dtype, offset = TENSOR_TYPES[_DTYPES[meta["dtype"]]], meta["storage_offset"]["as_int"]
    # The weights of a model that was exported with fake tensors are saved as empty files.
    extent = storages[name] if storages[name].nbytes else None
    array = tensor_over(extent, dtype, offset, shape, strides)
    return Part(array.type, array=array)


def _saved_by_torch(archive: Archive, name: str) -> Part | None:
    """Take a member out, if it is an archive that can be read where it lies."""
    if name not in archive.members:
        return None
    stream = archive.stream(archive.members[name])
    with stream.open() as cursor:
        if stream.codec is not None or stream.stored_bytes < 2 or cursor.read(2) != b"PK":
            return None
    del archive.members[name]
    return read_archive(Archive(archive.path, stream.start, stream.stored_bytes))
