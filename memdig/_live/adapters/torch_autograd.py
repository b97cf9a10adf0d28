"""The operations of an autograd graph, and what they keep for the backward pass."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ..._introspect import classes
from ..._introspect.references import attribute_references
from .contents import Contents
from .torch_hooks import hooks_of

# What an operation's C++ object takes, on average, as measured with glibc's malloc.
_OPERATION_BYTES = 600
_OPAQUE_OPERATIONS = ("CopySlices", "CppFunction")
# An older torch gives a saved tensor only by running the user's hooks.
_SHOWS_SAVED = hasattr(torch._C._autograd.SavedTensor, "data")
_NOT_SHOWN = "This version of torch does not show what is saved for backward."


def autograd_adapter(cls: type) -> Callable[[Any], Contents] | None:
    """Each operation has a class of its own, with a getter for each tensor that it saves."""
    if classes.lookup(cls, "next_functions") is classes.MISSING:
        return None
    native = classes.namespace(classes.native_base(cls))
    return partial(_operation, [name for name in native if name.startswith("_raw_saved_")])


def describe_saved_tensor(saved: Any) -> Contents:
    """Checkpointing keeps its inputs in these."""
    if not _SHOWS_SAVED:
        return Contents(unmeasured=_NOT_SHOWN)
    return Contents(children=_kept_by(saved, ".data", ""), sealed=True)


def _kept_by(saved: Any, step: str, raw_step: str) -> list[tuple[str, object]]:
    """The tensor or what a hook packed it into, and the hook, whose closure may hold the data."""
    return [(step, saved.data), (f"{raw_step}.unpack_hook", saved.unpack_hook)]


def _operation(saved_names: list[str], node: Any) -> Contents:
    native = classes.namespace(classes.native_base(type(node)))
    children: list[tuple[str, object]] = []
    for name in saved_names if _SHOWS_SAVED else ():
        try:
            saved = native[name].__get__(node)  # `_saved_*` would fire the user's hooks
        except RuntimeError:  # freed by backward()
            continue
        step = ".saved_tensors" if name == "_raw_saved_tensors" else f".{name.removeprefix('_raw')}"
        if isinstance(saved, tuple):
            for at, each in enumerate(saved):
                children += _kept_by(each, f"{step}[{at}]", f".{name}[{at}]")
        else:
            children += _kept_by(saved, step, f".{name}")
    inputs = enumerate(native["next_functions"].__get__(node))
    children += [(f".next_functions[{at}][0]", earlier) for at, (earlier, _) in inputs]
    if "variable" in native:
        children.append((".variable", node.variable))
    is_opaque = classes.qualname(type(node)) in _OPAQUE_OPERATIONS
    return Contents(
        children=[*children, *attribute_references(node)],
        internals=[(f"<hooks {at}>", hooks) for at, hooks in enumerate(hooks_of(node))],
        overhead=_OPERATION_BYTES,
        sealed=True,
        estimate="It does not show the tensors that it saved for backward." if is_opaque else None,
        unmeasured=_NOT_SHOWN if saved_names and not _SHOWS_SAVED else None,
    )
