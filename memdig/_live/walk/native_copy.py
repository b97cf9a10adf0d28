"""Has a sealed copy destroy a walk's handles, and gives each its size and its verdict."""

import sys
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from types import ModuleType

import numpy as np

from ..._runtime import pointers
from ..._runtime.cpython import classes, instances, published
from .. import adapters
from ..adapters.contents import BORROWED
from ..adapters.formula import Measurable
from ..handles import kinds
from ..handles.measure import Measured, NoCopy, measure
from ..kernels.codes import Mask, Nodes, Sizes
from ..kernels.vectors import as_nodes, as_sizes, positions_in, sum_by, where
from .native import EXACT, Group, Handles, Verdict
from .plans import facts_about
from .scope import Scope
from .state import WalkState
from .walk import walk

_SHARED: Verdict = "estimate", "Some of what it holds outlived it, so others may share that."
_BY_RESIDENT: Verdict = (
    "estimate",
    "Its library has an allocator of its own, so it counts the fall in resident memory.",
)
_IN_POOL = "its library has an allocator of its own, which keeps freed memory"
_NOTHING = "destroying it freed next to nothing"
_UNWEIGHED = "it holds Python objects that the sealed copy could not size"

_MOST_ORDERED, _DEEPEST = 200, 8
_SMALLEST_BLOCK, _FEW_NAMES = 16 * 1024, 1024


def measured(handles: Handles, groups: list[Group]) -> list[Group]:
    state = handles.state
    _add_helpers(handles, groups)
    owned = _add_owners(handles, groups)
    nodes, credited = _in_order(handles, groups)
    place_of = np.full(len(handles.sizes), -1, np.int32)
    place_of[nodes] = np.arange(len(nodes))
    none = np.zeros(0, np.int64)
    owners, *columns = map(np.concatenate, zip((none,) * 3, *handles.pointers, strict=True))
    is_used = place_of[owners] >= 0
    targets = kinds.Pointers(place_of[owners[is_used]], *(each[is_used] for each in columns))
    starts, lengths = _borrowed_blocks(state, place_of >= 0)
    try:
        found = measure(
            state.addresses(nodes),
            handles.types[nodes],
            targets,
            starts + lengths // 2,
            lambda addresses: handles.find(addresses) < 0,
            _Weigher(handles, place_of >= 0),
            despite_mpi=state.scope.native,
        )
    except NoCopy as refusal:
        return [group.unsettled(str(refusal)) for group in groups]
    judge = _Judge(handles, found, nodes, credited, place_of)
    judge.leave_out(starts[found.is_block_freed], lengths[found.is_block_freed])
    judge.settle_pointers(owned, targets)
    return judge.judged(groups)


def _add_helpers(handles: Handles, groups: list[Group]) -> None:
    """A handle can borrow from a native object that shows no pointer, such as a pool of blocks."""
    table, nodes = handles.state.type_table, np.concatenate([group.nodes for group in groups])
    is_native = [
        facts.may_hide_memory and kinds.has_unknown_struct(cls)
        for cls, facts in zip(table.classes, table.facts, strict=True)
    ]
    is_spare = np.array(is_native)[handles.types]
    is_spare[nodes] = is_spare[handles.sized] = False
    for node in nodes.tolist() if is_spare.any() else ():
        for held in handles.referents(node):
            if is_spare[held]:
                handles.parts.setdefault(held, node)


def _add_owners(handles: Handles, groups: list[Group]) -> dict[int, list[int]]:
    """The objects whose `__del__` or finalizer may free what handles point to, with those."""
    state, table = handles.state, handles.state.type_table
    is_pointer = {node: bool(group.proof) for group in groups for node in group.nodes.tolist()}
    has_pointers, owned = any(group.proof for group in groups), {}
    for number, (cls, facts) in enumerate(zip(table.classes, table.facts, strict=True)):
        if not facts.is_users_class or issubclass(cls, type | ModuleType):
            continue
        if not (has_del := kinds.has_destructor(cls)) and not has_pointers:
            continue
        nodes = where(handles.types == number)
        if not has_del:
            nodes = nodes[list(map(bool, map(weakref.getweakrefcount, state.pick(nodes))))]
        for owner in nodes.tolist():
            referents = (node for node in handles.referents(owner) if node in is_pointer)
            if held := [node for node in referents if has_del or is_pointer[node]]:
                owned[owner] = held
                if owner not in is_pointer:
                    handles.parts.setdefault(owner, held[0])
    return owned


def _in_order(handles: Handles, groups: list[Group]) -> tuple[Nodes, Nodes]:
    """The nodes to destroy, each before those it refers to, and the handle that each counts for."""
    nodes = np.concatenate([group.nodes for group in groups])
    parts = np.array(list(handles.parts.items()), np.int32).reshape(-1, 2)
    parts = parts[np.isin(parts[:, 1], nodes)]
    credited = np.append(nodes, parts[:, 1])
    nodes, firsts = np.unique(np.append(nodes, parts[:, 0]), return_index=True)
    types, above = handles.types[nodes], set()
    depths = np.zeros(len(handles.state.type_table.facts), np.int32)
    for number in np.unique(types).tolist():
        alike = nodes[types == number]
        for node in alike[:_MOST_ORDERED].tolist():
            places = positions_in(nodes, np.array(handles.referents(node), np.int32))
            above |= {(number, below) for below in types[places[places >= 0]].tolist()}
        # SQLite closes a database only after its statements, which the connection itself holds.
        if handles.state.type_table.facts[number].name == "sqlite3.Statement":
            depths[number] = -2 * _DEEPEST
    for _ in range(_DEEPEST):
        for holder, held in sorted(above):
            if holder != held and (held, holder) not in above and depths[held] >= 0:
                depths[held] = max(depths[held], depths[holder] + 1)
    order = np.lexsort((nodes, types, depths[types]))
    return nodes[order], credited[firsts][order]


def _borrowed_blocks(state: WalkState, is_destroyed: Mask) -> tuple[Sizes, Sizes]:
    """Memory that is counted already, and that a handle may own: as under an array over it."""
    claims = state.claims
    addresses, sizes = as_sizes(claims.addresses), as_sizes(claims.sizes)
    may_go = as_nodes(claims.kinds) == claims.kind_numbers.get(BORROWED, -1)
    may_go |= is_destroyed[as_nodes(claims.nodes)]
    may_go &= (addresses != 0) & (sizes >= _SMALLEST_BLOCK)
    return addresses[may_go], sizes[may_go]


class _Weigher:
    """In the sealed copy: sizes the Python objects that only outlived a handle, and are new.

    It takes no reference to what is destroyed, whose count may by now be the allocator's data.
    """

    def __init__(self, handles: Handles, is_destroyed: Mask) -> None:
        self._handles, self._is_destroyed = handles, is_destroyed
        self._seen: list[object] = []
        facts_about(np.ndarray)  # the copy can import no adapter

    def __call__(self, new: list[object], kept: list[object]) -> tuple[int, list[int]] | None:
        state = self._handles.state
        size = sum(sys.getsizeof(obj) for obj in new if type(obj) in (str, int, float))
        size *= size > _FEW_NAMES  # the interpreter's cache of methods drops a few names at random
        leaves = (str, int, float, ModuleType)
        if not (new := [obj for obj in new if not issubclass(type(obj), leaves)]):
            return size, []
        if not self._seen:
            self._seen = state.pick(where(~self._is_destroyed))
            self._seen += [*state.scope.exclude_objects, *_library_state()]
        scope = Scope(exclude_types=state.scope.exclude_types, exclude_objects=self._seen + kept)
        try:
            walked = walk(new, scope, keep_edges=False)
        except Exception:  # it needed something that the seal forbids
            return None
        # No copy can be made of the copy, so each handle is in doubt.
        doubted = {
            doubt.node
            for doubt in walked.doubts
            if isinstance(doubt.reason, Measurable)
            and not kinds.is_bare_pointer(type(walked.objects[doubt.node]))
        }
        self._seen += (obj for node, obj in enumerate(walked.objects) if node not in doubted)
        if any(d.code == "unmeasured" and d.node not in doubted for d in walked.doubts):
            return None
        size += int(walked.sizes.sum()) - sys.getsizeof(new)
        return size, [id(walked.objects[node]) for node in sorted(doubted)]


def _is_ctypes_pointer(cls: type) -> bool:
    """With no destructor of its own."""
    return classes.library(classes.native_base(cls)) == "_ctypes" and not kinds.has_destructor(cls)


def _library_state() -> Iterator[object]:
    """What libraries have a global name for, such as a default registry or SWIG's tables."""
    for name in list(sys.modules):
        names = published.globals_of(name)
        if published.is_installed(name) or (name != "__main__" and "__file__" not in names):
            yield from names.values()


class _Judge:
    """Turns what the copies showed of each destroyed object into each handle's size and verdict."""

    def __init__(
        self, handles: Handles, measured: Measured, nodes: Nodes, credited: Nodes, place_of: Nodes
    ) -> None:
        self._handles, self._measured, self._place_of = handles, measured, place_of
        self._credited = place_of[credited]
        malloc, python, arrow, unmapped, discarded, files = measured.freed.T
        structs = np.array(
            [
                classes.basic_size(cls) + instances.header_bytes(cls)
                for cls in handles.state.type_table.classes
            ]
        )[handles.types[nodes]] + [handles.inline.get(node, 0) for node in nodes.tolist()]
        # Such as its attributes, which are in its size already.
        counted = (handles.sizes[nodes] - measured.is_kept * structs).clip(0)
        freed = (malloc + python + arrow - counted).clip(0) + unmapped + discarded
        self._freed, self._files = self._summed(freed), self._summed(files)
        self._has_unmapped = self._summed(unmapped) > 0
        self._has_discarded = self._summed(discarded) > 0
        self._is_shared = self._summed(measured.is_shared) > 0
        table = handles.state.type_table
        is_ctypes = np.array([_is_ctypes_pointer(cls) for cls in table.classes])
        self._frees = (malloc > 0) | (freed + files > _FEW_NAMES)
        self._frees &= ~is_ctypes[handles.types[nodes]]  # only an owner frees what they point to
        self._is_settled = self._frees

    def leave_out(self, starts: Sizes, lengths: Sizes) -> None:
        """These ranges were freed, and are counted elsewhere."""
        end = 0
        for start, length in sorted(zip(starts.tolist(), lengths.tolist(), strict=True)):
            new, end = max(start + length - max(start, end), 0), max(end, start + length)
            largest = self._freed.argmax()
            self._freed[largest] -= min(new, self._freed[largest])

    def settle_pointers(self, owned: dict[int, list[int]], targets: kinds.Pointers) -> None:
        """A bare pointer is explained if it or its owner freed memory, or one like it did."""
        place_of = self._place_of
        frees = self._summed(self._frees) > 0
        for owner, held in owned.items():
            frees[place_of[held]] |= self._frees[place_of[owner]]
        is_alias = np.isin(targets.targets, targets.targets[frees[targets.places]])
        frees[targets.places[is_alias]] = True
        self._is_settled = frees

    def judged(self, groups: list[Group]) -> list[Group]:
        libraries = [classes.library(self._handles.class_of(group)) for group in groups]
        by_library: Counter[str] = Counter()
        for library, group in zip(libraries, groups, strict=True):
            by_library[library] += int(self._freed[self._place_of[group.nodes]].sum())
        judged: list[Group] = []
        for library, group in zip(libraries, groups, strict=True):
            is_kept = group.is_by_formula and 2 * by_library[library] < group.sizes.sum()
            judged += [group] if is_kept else self._judge(group)
        return judged

    def _judge(self, group: Group) -> Iterator[Group]:
        measured, places = self._measured, self._place_of[group.nodes]
        cls = self._handles.class_of(group)
        freed, files = self._freed[places], self._files[places]
        if files.any():
            none = np.zeros(np.count_nonzero(files), np.int64)
            self._handles.state.claims.extend(
                group.nodes[files > 0], none, files[files > 0], "mapped"
            )
        in_pool = measured.is_in_pool[places] | self._has_discarded[places] | self._has_pool(cls)
        is_unproven = freed + files < group.proof
        if group.proof == 1:
            is_described = adapters.find(cls) is not None
            is_unproven = ~self._is_settled[places]
            is_unproven &= is_described | measured.has_native_target[places]
        causes = [
            *((np.isin(places, some), why) for why, some in self._failures().items()),
            (measured.is_unweighed[places], _UNWEIGHED),
            (in_pool & (not self._returns_pages(cls)), _IN_POOL),
            (is_unproven, _NOTHING),
        ]
        is_left = np.ones(len(places), bool)
        # What was freed is still the least that they hold.
        at_least = replace(group, sizes=np.maximum(group.sizes, freed))
        for is_so, why in causes:
            yield at_least.only(is_left & is_so).unsettled(why)
            is_left &= ~is_so
        for is_so, verdict in (
            (in_pool | self._has_unmapped[places], _BY_RESIDENT),
            (self._is_shared[places], _SHARED),
            (is_left, EXACT),
        ):
            yield replace(group, sizes=freed, verdict=verdict).only(is_left & is_so)
            is_left = is_left & ~is_so

    def _has_pool(self, cls: type) -> bool:
        """A Rust library has one allocator, and its classes' tables of methods show which."""
        table = pointers.allocated_table(classes.native_base(cls))
        return bool(table) and self._handles.space.kinds(np.array([table]))[0] != pointers.ALLOCATED

    def _returns_pages(self, cls: type) -> bool:
        """A class that names no module is taken to be of the library that wraps it."""
        is_nameless = classes.library(cls) == "builtins"
        wrappers = self._handles.state.type_table.classes if is_nameless else [cls]
        return any(map(adapters.returns_pages, wrappers))

    def _failures(self) -> dict[str, list[int]]:
        """A part's failure is its handle's only if that freed nothing itself."""
        found = defaultdict(list)
        for place, why in self._measured.failures.items():
            handle = int(self._credited[place])
            if handle == place or not self._frees[handle]:
                found[why].append(handle)
        return found

    def _summed(self, column: Sizes | Mask) -> Sizes:
        return sum_by(self._credited, column.astype(np.int64), len(self._credited))
