"""Lining tensors up by name, across the ways in which formats and wrappers spell a path.

`h.0.weight` in a safetensors file is `['model']['h.0.weight']` in a checkpoint, `.h[0].weight` in
a module, and `.base_model.model.h[0].base_layer.weight` in that module under PEFT.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import dropwhile

from .._model.records import ArrayInfo

_PIECE = re.compile(r"""[^.\[\]<>/'"]+""")
_FILE = re.compile(
    r"(?<![^/])[^/\[]*\."
    r"(?:safetensors|bin|pth?|pt2|ckpt|onnx|onnx_data|data|pb|gguf|keras|pkl|joblib)(?=[/\[])"
    r"|(?<![^/])([^/]+)(?=/\1$)"  # ONNX may keep each tensor in a file of its name
)
# What a checkpoint calls its model, or a wrapper the model in it.
_OUTER = {"model", "module", "base_model", "net", "state_dict", "model_state_dict", "weights"}
# These can come at any depth: from PEFT, torch.compile, FSDP, checkpointing and TorchScript.
_INNER = {"base_layer", "original_module", "_orig_mod", "_modules", "_parameters", "_buffers"}
_INNER |= {"_fsdp_wrapped_module", "_checkpoint_wrapped_module", "__dict__"}
_TENSOR_TYPES = ("Tensor", "Parameter", "TensorProto", "Variable")
_LONGEST_PREFIX = 8
_MOST_PREFIXES = 100

Name = tuple[str, ...]
_Index = dict[Name, list[ArrayInfo]]


def line_up(old: Sequence[ArrayInfo], new: Sequence[ArrayInfo]) -> dict[str, str]:
    """For rows that only one report has, the new path of each old one that is the same tensor."""
    if not (old and new):
        return {}
    # Other arrays count only against a file, where the format decides how a name is spelled.
    if "disk" not in (old[0].kind, new[0].kind):
        old, new = list(filter(_is_tensor, old)), list(filter(_is_tensor, new))
    moves: dict[str, str] = {}
    _match(_index(old, bare=False), _index(new, bare=False), moves)
    if not any(map(_is_tensor, (*old, *new))):
        return moves
    before, after = _index(old, bare=True), _index(new, bare=True)
    _match(before, after, moves)
    before, after = _without(before, moves.keys()), _without(after, moves.values())
    for prefix in _wrappers(after, before):
        _match(before, _under(after, prefix), moves)
    for prefix in _wrappers(before, after):
        _match(_under(before, prefix), after, moves)
    return moves


def _is_tensor(row: ArrayInfo) -> bool:
    return row.type.endswith(_TENSOR_TYPES)


def _index(rows: Iterable[ArrayInfo], *, bare: bool) -> _Index:
    """By each of their names. A `bare` name is without the known wrappers, and the file's name."""
    index: _Index = defaultdict(list)
    for row in rows:
        for path in (row.path, *row.aliases):
            is_in_file = bare and row.kind == "disk"
            pieces = _PIECE.findall(_FILE.sub("", path, count=1) if is_in_file else path)
            name = tuple(_unwrapped(pieces) if bare else pieces)
            if name and not (index[name] and index[name][-1] is row):
                index[name].append(row)
    return index


def _unwrapped(pieces: list[str]) -> Iterable[str]:
    # PEFT saves `lora_A.default.weight` without the adapter's name.
    pairs = zip(["", *pieces], pieces, strict=False)
    kept = (b for a, b in pairs if b not in _INNER and not (b == "default" and a[:5] == "lora_"))
    return dropwhile(_OUTER.__contains__, kept)


def _match(before: _Index, after: _Index, moves: dict[str, str]) -> None:
    """Where rows share a name, those of one shape and dtype go together first."""
    taken = set(moves.values())
    for name in filter(after.__contains__, before):
        for is_strict in (True, False):
            waiting: dict[object, list[str]] = defaultdict(list)
            for now in reversed(after[name]):
                if now.path not in taken:
                    waiting[is_strict and (now.shape, now.dtype)].append(now.path)
            for was in before[name]:
                if was.path not in moves and (
                    alike := waiting[is_strict and (was.shape, was.dtype)]
                ):
                    moves[was.path] = alike.pop()
                    taken.add(moves[was.path])


def _wrappers(wrapped: _Index, plain: _Index) -> list[Name]:
    """The prefixes, such as `bert`, under which most tensors have a name from the other report."""
    hits, sizes = Counter[Name](), Counter[Name]()
    for name in wrapped:
        for at in range(1, min(len(name), _LONGEST_PREFIX + 1)):
            sizes[name[:at]] += 1
            if name[at:] in plain:
                hits[name[:at]] += 1
    # One tensor that is called `weight` in both is no sign of anything.
    fewest = min(2, max(len(wrapped), len(plain)))
    ranked = hits.most_common(_MOST_PREFIXES)
    return [p for p, count in ranked if count >= fewest and 2 * count >= min(sizes[p], len(plain))]


def _under(index: _Index, prefix: Name) -> _Index:
    at = len(prefix)
    return {name[at:]: rows for name, rows in index.items() if name[:at] == prefix}


def _without(index: _Index, paths: Iterable[str]) -> _Index:
    gone = set(paths)
    left = {name: [row for row in rows if row.path not in gone] for name, rows in index.items()}
    return {name: rows for name, rows in left.items() if rows}
