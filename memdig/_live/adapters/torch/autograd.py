"""The operations of an autograd graph, and what they keep for the backward pass."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from operator import attrgetter
from typing import Any

import torch

from ...._runtime.cpython import classes
from ...._runtime.cpython.references import attribute_references
from ..contents import Contents
from .hooks import attached_to, saved_hooks, saved_hooks_layout
from .threads import read_saved

# What an operation's C++ object takes, and each saved tensor in it, on average with glibc's malloc.
_OPERATION_BYTES, _SAVED_BYTES = 530, 110
_SPLITTING_OPERATIONS, _OUTPUT_BYTES, _INLINE_OUTPUTS = ("Split", "Unbind", "UnsafeSplit"), 96, 2
_OPAQUE_OPERATIONS = ("CopySlices", "CppFunction")
_FREED_BY_BACKWARD = ("already been freed", "second time")
# An older torch gives a saved tensor only by unpacking it, which runs any hooks of the user's.
_SHOWS_SAVED = hasattr(torch._C._autograd.SavedTensor, "data")


def autograd_adapter(cls: type) -> Callable[[Any], Contents] | None:
    """Each operation has a class of its own, with a getter for each tensor that it saves."""
    if classes.lookup(cls, "next_functions") is classes.MISSING:
        return None
    native = classes.namespace(classes.native_base(cls))
    return partial(_operation, [name for name in native if name.startswith("_raw_saved_")])


def describe_saved_tensor(saved: Any) -> Contents:
    """Checkpointing keeps its inputs in these."""
    if not _SHOWS_SAVED:
        return Contents(unmeasured="This version of torch does not show what is in it.")
    return Contents(children=[(".data", saved.data), *_hooks_on(saved, "")], sealed=True)


def _operation(saved_names: list[str], node: Any) -> Contents:
    native = classes.namespace(classes.native_base(type(node)))
    children: list[tuple[str, object]] = []
    unmeasured = None
    for name in saved_names:
        try:
            children += _saved_as(name, node, native)
        except RuntimeError as error:
            if not any(text in str(error) for text in _FREED_BY_BACKWARD):
                unmeasured = (
                    f"What it saved for backward cannot be read: {str(error).partition(':')[0]}."
                )
    inputs = enumerate(native["next_functions"].__get__(node))
    children += [(f".next_functions[{at}][0]", earlier) for at, (earlier, _) in inputs]
    if "variable" in native:
        children.append((".variable", node.variable))
    is_opaque = classes.qualname(type(node)) in _OPAQUE_OPERATIONS
    return Contents(
        children=[*children, *attribute_references(node)],
        internals=attached_to(node),
        overhead=_OPERATION_BYTES + len(saved_names) * _SAVED_BYTES + _outputs_bytes(node),
        sealed=True,
        estimate="It does not show the tensors that it saved for backward." if is_opaque else None,
        unmeasured=unmeasured,
    )


def _outputs_bytes(node: Any) -> int:
    """An operation describes each of its outputs, and one that splits can have thousands."""
    if not classes.qualname(type(node)).startswith(_SPLITTING_OPERATIONS):
        return 0
    room, count = _INLINE_OUTPUTS, len(getattr(node, "_input_metadata", ()))
    while room < count:
        room = 2 * room + 1
    return room * _OUTPUT_BYTES


def _saved_as(name: str, node: Any, native: Mapping[str, Any]) -> Iterator[tuple[str, object]]:
    """What an operation saved under one name, or what hooks packed that into, and the hooks."""
    public = "saved_tensors" if name == "_raw_saved_tensors" else name.removeprefix("_raw")
    saved = _listed(native[name].__get__(node))
    if _SHOWS_SAVED:
        kept = read_saved(map(attrgetter("data"), [each for _, each in saved]))
    elif any(hooks := [saved_hooks(each) for _, each in saved]):
        kept = [found[-1] if found else None for found in hooks]
    elif saved_hooks_layout() is None:
        raise RuntimeError("this version of torch does not show it")
    else:  # with no hooks for this getter to fire
        getter = native[public if public in native else name.removeprefix("_raw")]
        [unpacked] = read_saved(map(getter.__get__, [node]))
        kept = [tensor for _, tensor in _listed(unpacked)]
    for (index, each), data in zip(saved, kept, strict=True):
        yield f".{public}{index}", data
        yield from _hooks_on(each, f".{name}{index}")


def _listed(one_or_many: Any) -> list[tuple[str, Any]]:
    if isinstance(one_or_many, tuple):
        return [(f"[{at}]", each) for at, each in enumerate(one_or_many)]
    return [("", one_or_many)]


def _hooks_on(saved: Any, step: str) -> list[tuple[str, object]]:
    """Their closures may hold the data, as under checkpointing."""
    if _SHOWS_SAVED and saved.unpack_hook is None:
        return []
    pack, unpack, _ = saved_hooks(saved) or (None, getattr(saved, "unpack_hook", None), None)
    return [(f"{step}.unpack_hook", unpack), (f"{step}<pack hook>", pack)]
