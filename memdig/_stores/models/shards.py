"""A model that is saved in several files, with an index that says which tensor is in which."""

import json
import posixpath
import re
from collections.abc import Iterable, Mapping

from ..._base.errors import InputError
from . import limits
from .folder_files import File
from .parts import Part

_INDEX = re.compile(r".*\.(safetensors|bin)\.index(\.\w+)?\.json")
_NUMBERED = re.compile(r"(.*)-[0-9]{5}-of-([0-9]{5})(\.safetensors|\.bin)")


def is_index(file: File) -> bool:
    return bool(_INDEX.fullmatch(file.name)) and not file.is_hidden


def tensors_by_shard(index: File) -> dict[str, list[str]]:
    """The shards' names are from the top of the folder."""
    if index.size > limits.HEADER_BYTES:
        raise limits.exceeded(limits.HEADER_BYTES, "bytes")
    shards: dict[str, list[str]] = {}
    try:
        with open(index.path, "rb") as stream:
            for tensor, shard in json.load(stream)["weight_map"].items():
                name = posixpath.normpath(posixpath.join(posixpath.dirname(index.name), shard))
                shards.setdefault(name, []).append(tensor)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise InputError('it is damaged: it is not JSON with a valid "weight_map"') from None
    if not shards:
        raise InputError("it is an index that names no shard")
    return dict(sorted(shards.items()))


def numbered_sets(names: Iterable[str]) -> dict[str, dict[str, list[str]]]:
    """Shards that have no index, by the name that one file of them all would have."""
    matches = (_NUMBERED.fullmatch(name) for name in names)
    return {
        stem + suffix: {f"{stem}-{at + 1:05}-of-{count}{suffix}": [] for at in range(int(count))}
        for stem, count, suffix in sorted({match.groups() for match in matches if match})
    }


def joined(shards: Mapping[str, Part], tensors: Mapping[str, list[str]]) -> Part:
    """One part for the members of all the shards, which must agree with the index."""
    first = next(iter(shards.values()))
    whole = Part(first.type, has_bare_names=first.has_bare_names, attrs=first.attrs)
    homes: dict[str, str] = {}
    for name, shard in shards.items():
        for step, member in shard.members:
            if member.array is not None and homes.setdefault(step, name) != name:
                raise InputError(f"{step} is in two shards, {homes[step]} and {name}")
            whole.members.append((step, member))
        whole.notes += shard.notes
    for name, shard in shards.items():
        for tensor in tensors[name]:
            if homes.get(tensor if shard.has_bare_names else f"[{tensor!r}]") != name:
                raise InputError(f"the index puts {tensor!r} in {name}, which does not have it")
    return whole
