"""Python's functions and builtin methods."""

from inspect import CO_NESTED
from itertools import compress
from operator import attrgetter
from types import FunctionType

import numpy as np

from ..._runtime.cpython import classes, fields
from ..._runtime.cpython.instances import instance_dict
from ..._runtime.cpython.references import attribute_references
from ..._runtime.memory import addresses_of, reference_counts
from .batch import Batch


def describe_functions(batch: Batch) -> None:
    """Their code and globals are the program's, unless nothing else holds them."""
    for name in ("__closure__", "__defaults__", "__kwdefaults__"):
        batch.children(f".{name}", list(map(attrgetter(name), batch.objects)))
    named = [
        (place, step, value)
        for place, function in enumerate(batch.objects)
        if instance_dict(function)
        for step, value in attribute_references(function)
    ]
    if named:
        places, steps, values = zip(*named, strict=True)
        batch.children(steps, values, places)
    flags = np.array(list(map(attrgetter("__code__.co_flags"), batch.objects)))
    if len(nested := np.flatnonzero(flags & CO_NESTED)):
        _follow_own_notes(batch.subset(nested))


def _follow_own_notes(batch: Batch) -> None:
    """Each run of an inner `def` makes its annotations anew, and may have its own name and text.

    What a function shares with another, or with its class, is left to `walk.adoption`.
    """
    addresses, everywhere = addresses_of(batch.objects), np.arange(len(batch.objects))
    notes = {".__doc__": (everywhere, list(map(attrgetter("__doc__"), batch.objects)))}
    if "<annotate>" in fields.NOTES:  # each such function is given a name of its own
        notes[".__qualname__"] = everywhere, list(map(attrgetter("__qualname__"), batch.objects))
    for step in fields.NOTES:
        places = np.flatnonzero(fields.note_addresses(addresses, step))
        notes[step] = places, fields.function_notes(addresses[places], step)
    for step, (places, found) in notes.items():
        is_own = reference_counts(found) == 1
        if step == "<annotate>":
            is_own[is_own] = [not _sees_class(note) for note in compress(found, is_own)]
        batch.internals(step, list(compress(found, is_own)), places[is_own])


def _sees_class(annotate: object) -> bool:
    """A method's lazy annotations keep the whole namespace of its class."""
    return type(annotate) is FunctionType and "__classdict__" in annotate.__code__.co_freevars


def describe_builtins(batch: Batch) -> None:
    owners = list(map(attrgetter("__self__"), batch.objects))
    types = {id(cls): cls for cls in map(type, owners)}
    call_records = {key for key, cls in types.items() if _is_call_record(cls)}
    batch.children(".__self__", [None if id(type(o)) in call_records else o for o in owners])


def _is_call_record(cls: type) -> bool:
    name = classes.qualname(cls)
    return name == "PyCapsule" or name.startswith("pybind11_detail_function_record")
