"""Takes in the classes, modules, code and globals that only the walked objects keep alive.

The walker stops at such things, since nearly all belong to the program. Those that the program has
no name for are put to trial deletion, as the garbage collector does it: an object that has more
references than the walked objects and its fellows account for is held from outside, and so is all
that it leads to.
"""

import enum
import gc
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from inspect import CO_NESTED
from itertools import compress
from operator import attrgetter
from types import (
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    ModuleType,
)
from typing import Any

import numpy as np

from ..._runtime.cpython import classes, fields, instances, interpreter, published
from ..._runtime.cpython.references import named_references
from ..._runtime.memory import reference_counts
from ..kernels.codes import ARRAY, DESCRIBED, FIELDS, LATE, OUTSIDE, STEP, Nodes
from ..kernels.vectors import CHUNK, as_nodes, where
from .plans import CYTHON_FUNCTION, facts_about
from .scope import PROGRAM_TYPES
from .sizes import nodes_by_type
from .state import WalkState

# A class defined in a function is some kB of code. Below this, or a byte for each object walked,
# it is not worth a second pass over them all.
_NEGLIGIBLE_BYTES = 8 * 1024
_PARTS_OF_CLASSES = {
    *PROGRAM_TYPES,
    *("builtin_function_or_method", "function", "mappingproxy", "_abc._abc_data"),
    *("_collections._tuplegetter", "collections._tuplegetter"),
}
_UNDECIDED = (
    "A free-threaded Python does not count references to classes, modules and code. Some that hold "
    "data may be this object's alone, and are not counted."
)
ById = dict[int, Any]


def adopt(state: WalkState, visit_waiting: Callable[[], object]) -> None:
    if not state.planner.may_have_met_code:
        return
    owned, first, first_new = _owned(state), 0, len(state.objects)
    while owned and first < len(state.objects):
        types, count = as_nodes(state.walker.types()), len(state.objects)
        for node, step, target in _unwalked_references(state, types, first):
            if id(target) in owned:
                state.link(node, [(step, target)], LATE)
        for node in (first + where(types[first:] == OUTSIDE)).tolist():
            if id(state.objects[node]) in owned:
                _take_in(state, node, owned)
        first = count
        visit_waiting()
    # The walker counts every string. The names in generated code are shared with the program's.
    for node, obj in enumerate(state.objects[first_new:], first_new):
        if type(obj) is str and id(obj) in state.planner.program.held:
            state.overheads.append((node, -sys.getsizeof(obj)))


def _owned(state: WalkState) -> set[int]:
    """The ids of the unwalked objects that would go with the walked ones."""
    types = as_nodes(state.walker.types())
    tried = _candidates(state, types)
    negligible = max(_NEGLIGIBLE_BYTES, state.walker.count())
    if _is_negligible(tried.values(), negligible):
        return set()
    ours = Counter(map(id, state.type_table.classes))
    ours.update(state.addresses(where(types == OUTSIDE)).tolist())
    counted = where(types != OUTSIDE)
    batches = (state.pick(counted[at : at + CHUNK]) for at in range(0, len(counted), CHUNK))
    outside, uncounted = held_from_outside(tried, batches, ours)
    if not _is_negligible(map(tried.get, uncounted - outside), negligible):
        state.planner.program.undecided.append(_UNDECIDED)
    state.planner.program.held |= outside | uncounted
    owned = tried.keys() - outside - uncounted
    return set() if _is_negligible(map(tried.get, owned), negligible) else owned


def _candidates(state: WalkState, types: Nodes) -> ById:
    starts = state.pick(where(types == OUTSIDE))
    starts += (target for _, _, target in _unwalked_references(state, types, 0))
    excluded = set(map(id, state.scope.exclude_objects))
    return closure(starts, partial(_unclaimed, state, types, excluded))


def _unwalked_references(
    state: WalkState, types: Nodes, first: int
) -> Iterator[tuple[int, str, object]]:
    """What functions and instances, from this node on, may own but the walk does not follow."""
    table, program = state.type_table, state.planner.program
    numbers = [number for number, facts in enumerate(table.facts) if facts.is_unpublished]
    for number, nodes in zip(numbers, nodes_by_type(types, numbers), strict=True):
        if len(nodes) and nodes[0] >= first:  # an edge from each would slow the naming of all
            yield int(nodes[0]), ".__class__", table.classes[number]
    if (number := table.number_of(FunctionType)) < 0:
        return
    are_programs: dict[int, bool] = {}
    nodes = first + where(types[first:] == number)
    yield from _shared_notes(state, nodes)
    for node in nodes.tolist():
        function = state.objects[node]
        if (key := id(function.__globals__)) not in are_programs:
            are_programs[key] = program.is_globals(function.__globals__)
        if not are_programs[key]:
            yield node, ".__globals__", function.__globals__
        elif not _is_generated(function):
            continue
        yield node, ".__code__", function.__code__
        yield from ((node, step, part) for step, part in _notes_of(function))


def _shared_notes(state: WalkState, nodes: Nodes) -> Iterator[tuple[int, str, object]]:
    """Inner functions' annotations that were not walked, such as those that a wrapper has too."""
    functions = state.addresses(nodes)
    for step in fields.NOTES:
        addresses = fields.note_addresses(functions, step)
        at = where(addresses)
        at = at[state.find(addresses[at]) < 0]
        notes = fields.function_notes(functions[at], step)
        for node, note in zip(nodes[at].tolist(), notes, strict=True):
            if state.objects[node].__code__.co_flags & CO_NESTED:
                yield node, step, note


def _notes_of(function: FunctionType) -> Iterator[tuple[str, object]]:
    """Its names, documentation and annotations. Asking for the last would build them."""
    # By name, since mypy forgets `__builtins__` when it reads its cache.
    known = attrgetter("__globals__", "__code__", "__builtins__")(function)
    walked = (function.__closure__, function.__defaults__, function.__kwdefaults__)
    skipped = {id(instances.instance_dict(function)), *map(id, known + walked)}
    notes = [part for part in gc.get_referents(function) if id(part) not in skipped]
    return ((f"<ref {position}>", part) for position, part in enumerate(notes))


def _is_generated(function: FunctionType) -> bool:
    has_no_file = function.__code__.co_filename.startswith("<")
    return has_no_file and not published.is_published_function(function)


def _unclaimed(state: WalkState, types: Nodes, excluded: set[int], met: list[Any]) -> list[Any]:
    """Those that are neither counted already, nor left out, nor the program's by name."""
    held = state.planner.program.held
    met = [
        o for o in met if id(o) not in held and id(o) not in excluded and _may_be_owned(state, o)
    ]
    if not met:
        return met
    nodes = state.find(np.fromiter(map(id, met), np.int64, len(met)))
    is_new = (nodes < 0) | (types[nodes] == OUTSIDE)
    return [obj for obj, is_so in zip(met, is_new.tolist(), strict=True) if is_so]


def _may_be_owned(state: WalkState, obj: Any) -> bool:
    cls, program = type(obj), state.planner.program
    if cls is str or cls is tuple or cls is CodeType:
        return not state.scope.excludes(cls)
    if cls is dict:
        return not program.is_globals(obj)
    if state.scope.excludes(cls):
        return False
    if cls is FunctionType:
        return not published.is_published_function(obj)
    if not state.scope.stops_at_type(facts := facts_about(cls)):
        return True
    if classes.inherits(cls, type):
        return not published.is_published_class(obj)
    if classes.inherits(cls, ModuleType):
        return not program.is_imported(obj)
    if cls is MemberDescriptorType or cls is GetSetDescriptorType:
        return not published.is_published_class(obj.__objclass__)
    if "logging.Logger" in facts.lineage:
        return not published.is_published_logger(obj)
    if CYTHON_FUNCTION in facts.lineage:
        return "<" in obj.__qualname__
    return classes.inherits(cls, enum.Enum) and facts.is_unpublished


def _is_negligible(objects: Iterable[object], most: int) -> bool:
    for obj in objects:
        facts = facts_about(type(obj))
        may_hold_more = facts.mode & (ARRAY | DESCRIBED) or facts.may_hide_memory
        most -= facts.own_bytes(obj)
        if most < 0 or (may_hold_more and facts.name not in _PARTS_OF_CLASSES):
            return False
    return True


def _take_in(state: WalkState, node: int, owned: set[int]) -> None:
    obj = state.objects[node]
    facts = facts_about(cls := type(obj))
    as_part = replace(facts, mode=DESCRIBED, may_hide_memory=False, is_unpublished=False)
    state.retyped.append((node, state.type_table.number_once(cls, as_part)))
    extra = classes.bookkeeping_bytes(obj) if classes.inherits(cls, type) else 0
    state.overheads.append((node, facts.own_bytes(obj) + extra))
    named = named_references(obj)
    state.link(node, [*named, (".__class__", cls)] if id(cls) in owned else named, STEP)


def referents(objects: Sequence[object]) -> list[Any]:
    """Every reference that these objects hold, with repeats."""
    found = gc.get_referents(*objects)
    kinds = list(map(id, map(type, objects)))
    for kind, cls in dict(zip(kinds, map(type, objects), strict=True)).items():
        if facts_about(cls).mode & FIELDS:
            hidden = fields.hidden_from_collector(cls).values()
            for obj in compress(objects, map(kind.__eq__, kinds)):
                found += fields.values(obj, hidden)
    return found


def closure(starts: list[Any], only_new: Callable[[list[Any]], Iterable[Any]]) -> ById:
    """All that the starts lead to, through the objects that `only_new` lets by."""
    found: ById = {}
    refused: set[int] = set()
    level = starts
    while level:
        fresh = dict(zip(map(id, level), level, strict=True))
        met = [obj for key, obj in fresh.items() if key not in found and key not in refused]
        passed = list(only_new(met))
        refused.update(fresh)
        found.update(zip(map(id, passed), passed, strict=True))
        level = referents(passed)
    return found


def held_from_outside(
    tried: ById, walked: Iterable[list[Any]], explained: Counter[int]
) -> tuple[set[int], set[int]]:
    """The ids of the tried objects that would outlive the walked ones, and of those that might.

    The walked ones come in batches. `explained` counts memdig's own references, other than those
    from `tried`. The caller must hold no more.
    """
    for batch in walked:
        _count_references(batch, tried, explained)
    for start in range(0, len(keys := list(tried)), CHUNK):
        _count_references([tried[key] for key in keys[start : start + CHUNK]], tried, explained)
    counts = reference_counts(list(tried.values())) - 1

    def reached(is_start: Any) -> set[int]:
        starts = list(compress(tried.values(), is_start))
        return set(closure(starts, lambda met: [obj for obj in met if id(obj) in tried]))

    is_deferred = counts > interpreter.DEFERRED_COUNT
    is_held = counts > np.array([explained[key] for key in keys], np.int64)
    return reached(is_held & ~is_deferred), reached(is_deferred)


def _count_references(sources: list[Any], tried: ById, explained: Counter[int]) -> None:
    explained.update(filter(tried.__contains__, map(id, referents(sources))))
