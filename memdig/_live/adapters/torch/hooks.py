"""Finds the Python objects on an autograd operation that torch has no harmless way to list.

An operation has C++ vectors of hooks, and a hook written in Python is a vtable followed by its
Python objects. Where these lie is learnt from operations made for the purpose.
"""

import ctypes
import functools
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import torch

from ...._runtime.cpython import classes
from ...._runtime.memory import OBJECT_HEADER, WORD, object_at, try_words, word_at
from .values import untouched

_OPERATION_WORDS, _SAVED_WORDS = 48, 16
_MOST_HOOKS = 500


@contextmanager
def _probe() -> Iterator[Any]:
    """A leaf whose operations are recorded, whatever mode the user's code is in."""
    with untouched(), torch.inference_mode(False), torch.enable_grad():
        yield torch.ones(1, requires_grad=True, device="cpu")


class _InPython(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, tensor: Any) -> Any:
        return tensor + 1


class _Layout:
    """Offsets that were found on one operation with a hook of every kind. None may be found."""

    def __init__(self, output: Any) -> None:
        node = output.grad_fn
        handles = output.register_hook(id), node.register_hook(id), node.register_prehook(id)
        dicts = {id(handle.hooks_dict_ref()) for handle in handles}
        self.field = 0  # of the Python object, which points to the C++ one
        self.vectors: dict[int, int] = {}  # by offset, the vtable of the hooks in each
        self.metadata: list[int] = []
        size = classes.basic_size(classes.native_base(type(node)))
        for field in range(OBJECT_HEADER, size, WORD):
            words = try_words(operation := word_at(id(node) + field), _OPERATION_WORDS) or []
            if len(vectors := _vectors_in(words, dicts)) == len(handles):
                self.field, self.vectors = field, vectors
                made = id(node.metadata)
                after = try_words(operation, _OPERATION_WORDS) or words
                self.metadata = [
                    at * WORD
                    for at, (was, now) in enumerate(zip(words, after, strict=True))
                    if (not was or torch.is_anomaly_enabled())  # which makes it at once
                    and made in (try_words(now, _SAVED_WORDS) or ())
                ]
                return


def _vectors_in(words: list[int], dicts: set[int]) -> dict[int, int]:
    found = {}
    for at, (start, stop) in enumerate(pairwise(words)):
        pointer = try_words(start, 1) if stop - start == WORD else None
        if (hook := pointer and try_words(pointer[0], 2)) and hook[1] in dicts:
            found[at * WORD] = hook[0]
    return found


@functools.cache
def _layout(in_python: bool) -> _Layout:
    with _probe() as leaf:
        return _Layout(_InPython.apply(leaf) if in_python else leaf.neg())


def attached_to(node: Any) -> list[tuple[str, object]]:
    """Each dict of functions that is called before or after an operation, and its metadata."""
    layout = _layout(classes.is_a(node, torch._C._FunctionBase))
    operation = word_at(id(node) + layout.field)
    found: list[tuple[str, object]] = []
    for offset, vtable in layout.vectors.items():
        start, stop = word_at(operation + offset), word_at(operation + offset + WORD)
        if 0 < (count := (stop - start) // WORD) <= _MOST_HOOKS:
            # Another thread may be adding one, which moves the vector.
            for hook in try_words(start, count) or ():
                if try_words(hook, 1) == [vtable]:
                    found.append((f"<hooks {len(found)}>", object_at(hook + WORD)))
    if any(word_at(operation + offset) for offset in layout.metadata):  # asking would make it
        found.append((".metadata", node.metadata))
    return found


@functools.cache
def saved_hooks_layout() -> tuple[int, int] | None:
    """Where a C++ saved tensor points to its hooks, and their vtable."""
    hooks = (lambda tensor: None), (lambda packed: None)
    with _probe() as leaf, torch.autograd.graph.saved_tensors_hooks(*hooks):
        output = leaf.sin()
    saved = output.grad_fn._raw_saved_self
    for at, word in enumerate(try_words(word_at(id(saved) + OBJECT_HEADER), _SAVED_WORDS) or ()):
        if (fields := try_words(word, 4)) and fields[1:] == [*map(id, hooks), id(None)]:
            return at * WORD, fields[0]
    return None


def saved_hooks(saved: Any) -> list[Any]:
    """The hooks that packed a saved tensor and will unpack it, and what it was packed into."""
    if (layout := saved_hooks_layout()) is None:
        return []
    offset, vtable = layout
    field = word_at(id(saved) + OBJECT_HEADER) + offset
    if not (hooks := word_at(field)) or try_words(hooks, 1) != [vtable]:
        return []
    # Each is taken in one step, since backward() in another thread may free the hooks.
    objects = ctypes.POINTER(ctypes.py_object).from_address(field)
    try:
        return [objects[1], objects[2], objects[3]]
    except ValueError:
        return []
