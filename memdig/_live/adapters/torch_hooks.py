"""Finds the hooks on an autograd operation, which torch has no way to list.

An operation has C++ vectors of hooks, and a hook written in Python is a vtable and a dict of
functions. Where these lie is learnt from operations made for the purpose.
"""

import functools
from itertools import pairwise
from typing import Any

import torch

from ..._introspect import classes
from ..._introspect.memory import OBJECT_HEADER, WORD, object_at, try_words, word_at
from .torch_values import untouched

_WORDS_SEARCHED = 48
_MOST_HOOKS = 500


class _Layout:
    """Offsets that were found on one operation with a hook of every kind."""

    def __init__(self, output: Any) -> None:
        node = output.grad_fn
        handles = output.register_hook(id), node.register_hook(id), node.register_prehook(id)
        dicts = {id(handle.hooks_dict_ref()) for handle in handles}
        self.vtables: set[int] = set()
        # The offset of the pointer to the C++ operation, and those of the vectors in that.
        self.vectors: list[tuple[int, int]] = []
        for field in range(
            OBJECT_HEADER, classes.basic_size(classes.native_base(type(node))), WORD
        ):
            words = try_words(word_at(id(node) + field), _WORDS_SEARCHED) or []
            for at, (start, stop) in enumerate(pairwise(words)):
                pointer = try_words(start, 1) if stop - start == WORD else None
                if (hook := pointer and try_words(pointer[0], 2)) and hook[1] in dicts:
                    self.vtables.add(hook[0])
                    self.vectors.append((field, at * WORD))
            if len(self.vectors) == len(handles):
                return
            self.vectors.clear()


class _Probe(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, tensor: Any) -> Any:
        return tensor + 1


@functools.cache
def _layout(in_python: bool) -> _Layout:
    with untouched(), torch.inference_mode(False), torch.enable_grad():
        leaf = torch.ones(1, requires_grad=True, device="cpu")
        return _Layout(_Probe.apply(leaf) if in_python else leaf.neg())


def hooks_of(node: Any) -> list[object]:
    """Each dict of functions that is called before or after the operation."""
    layout = _layout(classes.is_a(node, torch._C._FunctionBase))
    found = []
    for field, offset in layout.vectors:
        operation = word_at(id(node) + field)
        start, stop = word_at(operation + offset), word_at(operation + offset + WORD)
        if 0 < (count := (stop - start) // WORD) <= _MOST_HOOKS:
            # Another thread may be adding one, which moves the vector.
            for hook in try_words(start, count) or ():
                if (try_words(hook, 1) or [0])[0] in layout.vtables:
                    found.append(object_at(hook + WORD))
    return found
