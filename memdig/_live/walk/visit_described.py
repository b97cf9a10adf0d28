"""Walks on from objects that have an adapter."""

from types import ModuleType
from typing import Any

from ..._introspect import classes, instances
from ..._introspect.references import attribute_references, is_name, named_references
from ..adapters.contents import Contents
from ..kernels.codes import BACKING, FREE, LATE, STEP
from .labels import Label
from .plans import facts_about
from .result import Doubt
from .state import Claim, WalkState

_NOTHING_HIDDEN = Contents()


def visit(state: WalkState, node: int) -> None:
    obj = state.objects[node]
    contents = _describe(obj)
    named: list[tuple[str, Any]] = list(contents.children)  # type: ignore[arg-type]
    internals: list[tuple[str, Any]] = list(contents.internals)  # type: ignore[arg-type]
    if obj is contents:
        state.retyped.append((node, state.type_table.number_made_up(contents.type or "part")))
    elif not contents.sealed:
        given = {id(child) for _, child in named + internals} | set(map(id, contents.backing))
        named += [pair for pair in named_references(obj) if id(pair[1]) not in given]
    if data := state.type_table.class_data.get(id(type(obj))):
        named += class_references(obj, data)

    state.link(node, [pair for pair in named if pair[0] and pair[1] is not None], STEP)
    state.link(node, [pair for pair in named if not pair[0]], FREE)
    for prefix, items in (contents.indexed or {}).items():
        label = state.labels.number(Label(f"{prefix}[", "]", folds=True))
        state.link_items(node, items, STEP, label)  # type: ignore[arg-type]
    backing = [part for part in contents.backing if part is not None]
    steps = ["<backing>"] if len(backing) == 1 else map("<backing {}>".format, range(len(backing)))
    state.link(node, list(zip(steps, backing, strict=True)), BACKING)
    state.link(node, [pair for pair in internals if pair[1] is not None], LATE)

    state.claims += (Claim(node, *buffer) for buffer in contents.buffers if buffer[1])
    if contents.overhead:
        state.overheads.append((node, contents.overhead))
    if contents.unmeasured is not None:
        state.doubts.append(Doubt(node, "unmeasured", contents.unmeasured))
    if contents.estimate is not None:
        state.doubts.append(Doubt(node, "estimate", contents.estimate))
    if contents.shape is not None:
        state.described_rows[node] = contents


def _describe(obj: object) -> Contents:
    describe = facts_about(type(obj)).describe
    if describe is None:
        return _NOTHING_HIDDEN
    try:
        contents = describe(obj)
    except MemoryError:
        raise
    except Exception as error:
        return Contents(unmeasured=f"Its adapter failed with {type(error).__name__}: {error}")
    if not classes.is_a(contents, Contents):
        returned = classes.dotted_name(type(contents))
        return Contents(unmeasured=f"Its adapter returned {returned}, not memdig.Contents.")
    return contents


def class_references(obj: object, data: dict[str, object]) -> list[tuple[str, object]]:
    """The steps from an instance to its class's data."""
    own = instances.attributes(obj)
    return [
        (f".__class__{_class_step(name)}" if name in own else _class_step(name), value)
        for name, value in data.items()
    ]


def _class_step(name: str) -> str:
    return f".{name}" if is_name(name) else f"<attribute {name}>"


def visit_program_root(state: WalkState) -> None:
    """The walk stops at modules, classes and the like, unless one is what the user asked about."""
    root = state.objects[0]
    if classes.is_a(root, type):
        data = classes.data_attributes(root)
        state.link(0, [(_class_step(name), value) for name, value in data.items()], STEP)
    elif classes.is_a(root, ModuleType):
        state.link(0, [p for p in attribute_references(root) if not p[0].startswith(".__")], STEP)
    else:
        state.link(0, named_references(root), STEP)
