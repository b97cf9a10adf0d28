"""Checking a saved report's JSON and making records of it. Unknown keys are ignored."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from .._model.process import ChildProcess, Growth, Peak, ProcessMemory, Run, Timeline
from .._model.records import (
    MAX_TREE_DEPTH,
    NO_ROLES,
    ROLES,
    ArrayInfo,
    Finding,
    FrozenDict,
    Measurement,
    Node,
    Stats,
    Storage,
    ranked_findings,
)
from .json_values import from_json_value

T = TypeVar("T")

_REQUIRED: Any = object()
_LARGEST = 10**300  # sizes are divided as floats


class Damage(Exception):
    """A saved report is not as it was written."""


def measurement_from(document: Any) -> Measurement:
    report = Measurement(
        total_bytes=_get(document, "total_bytes", _count),
        array_bytes=_get(document, "array_bytes", _count),
        logical_bytes=_get(document, "logical_bytes", _count),
        by_kind=_get(document, "by_kind", _sizes),
        by_type=_get(document, "by_type", _sizes, FrozenDict()),
        arrays=tuple(sorted(_get(document, "arrays", _each(_array)), key=lambda a: -a.held_bytes)),
        findings=_get(document, "findings", _each(_finding)),
        root=_get(document, "nodes", _tree),
        by_role=_get(document, "by_role", _roles, NO_ROLES),
        parameter_count=_get(document, "parameter_count", _count, None),
        process=_get(document, "process", _process, None),
    )
    _check_sums(report)
    return _with_stated_doubts(report, document)


def _check_sums(report: Measurement) -> None:
    held = sum(array.held_bytes for array in report.arrays)
    for name, total, parts, found in (
        ("total_bytes", report.total_bytes, "by_kind", sum(report.by_kind.values())),
        ("total_bytes", report.total_bytes, "nodes", report.root.retained_bytes),
        ("array_bytes", report.array_bytes, "arrays", held),
        ("array_bytes", report.array_bytes, "nodes", report.root.array_bytes),
    ):
        if total != found:
            raise Damage(f'"{name}" is {total}, but the sum of "{parts}" is {found}')
    if report.by_role and sum(report.by_role.values()) != report.total_bytes:
        raise Damage('"by_role" does not add up to "total_bytes"')
    if len({array.path for array in report.arrays}) < len(report.arrays):
        raise Damage('two "arrays" have the same path')


def _with_stated_doubts(report: Measurement, document: Any) -> Measurement:
    """Believe a file that calls itself inexact, even for a reason that this release lacks."""
    for name, code in (("complete", "unmeasured"), ("exact", "estimate")):
        if getattr(report, name) and not _get(document, name, _flag, True):
            doubt = Finding(code=code, path="", message=f"The saved report is not {name}.")
            report = replace(report, findings=ranked_findings([*report.findings, doubt]))
    return report


def _roles(named: Any) -> FrozenDict[str, int]:
    return FrozenDict(dict.fromkeys(ROLES, 0) | _sizes(named))


def _process(row: Any) -> ProcessMemory:
    process = ProcessMemory(
        rss_bytes=_get(row, "rss_bytes", _count),
        parts=_get(row, "parts", _sizes),
        cuda_allocated_bytes=_get(row, "cuda_allocated_bytes", _count, None),
        cuda_reserved_bytes=_get(row, "cuda_reserved_bytes", _count, None),
        children=_get(row, "children", _each(_child), ()),
        with_children_bytes=_get(row, "with_children_bytes", _count, None),
        peak=_get(row, "peak", _peak, None),
        run=_get(row, "run", _run, None),
    )
    if sum(process.parts.values()) != process.rss_bytes:
        raise Damage('has "parts" that do not add up to its "rss_bytes"')
    return process


def _child(row: Any) -> ChildProcess:
    return ChildProcess(
        pid=_get(row, "pid", _count),
        command=_get(row, "command", _text),
        rss_bytes=_get(row, "rss_bytes", _count, None),
        private_bytes=_get(row, "private_bytes", _count, None),
        peak=_get(row, "peak", _peak, None),
        was_killed=_get(row, "was_killed", _flag, False),
    )


def _peak(row: Any) -> Peak:
    return Peak(
        rss_bytes=_get(row, "rss_bytes", _count),
        seconds=_get(row, "seconds", _seconds),
        exact=_get(row, "exact", _flag, True),
        with_children_bytes=_get(row, "with_children_bytes", _count, None),
        **{key: _get(row, key, _text, None) for key in ("line", "function", "source", "inside")},
        rises=_get(row, "rises", _sizes, FrozenDict()),
        holders=_get(row, "holders", _each(_growth), ()),
        holders_rss_bytes=_get(row, "holders_rss_bytes", _count, None),
        holders_seconds=_get(row, "holders_seconds", _seconds, None),
    )


def _run(row: Any) -> Run:
    return Run(
        program=_get(row, "program", _text),
        seconds=_get(row, "seconds", _seconds),
        ending=_get(row, "ending", _text),
        status=_get(row, "status", _change, None),
        **{key: _get(row, key, _text, None) for key in ("signal", "exception", "limit_kind")},
        last_bytes=_get(row, "last_bytes", _count, 0),
        limit_bytes=_get(row, "limit_bytes", _count, None),
        notes=_get(row, "notes", _texts, ()),
        highs=_get(row, "highs", _counts, ()),
        highs_with_children=_get(row, "highs_with_children", _counts, ()),
        held=_get(row, "held", _timeline, None),
        growth=_get(row, "growth", _timeline, None),
    )


def _timeline(row: Any) -> Timeline:
    holders = _get(row, "holders", _object)
    timeline = Timeline(
        seconds=_get(row, "seconds", _each(_seconds)),
        rss_bytes=_get(row, "rss_bytes", _counts),
        holders=FrozenDict((path, _get(holders, path, _each(_change))) for path in holders),
        others=_get(row, "others", _each(_change)),
    )
    rows = (timeline.rss_bytes, timeline.others, *timeline.holders.values())
    if not timeline.seconds or any(len(sizes) != len(timeline.seconds) for sizes in rows):
        raise Damage('must have a size for each of its "seconds"')
    return timeline


def _growth(row: Any) -> Growth:
    return Growth(
        path=_get(row, "path", _text),
        delta_bytes=_get(row, "delta_bytes", _change),
        count=_get(row, "count", _count, 1),
        mostly_in=_get(row, "mostly_in", _text, ""),
    )


def _array(row: Any) -> ArrayInfo:
    return ArrayInfo(
        path=_get(row, "path", _text),
        aliases=_get(row, "aliases", _texts, ()),
        type=_get(row, "type", _text),
        shape=_get(row, "shape", _counts, None),
        dtype=_get(row, "dtype", _text, None),
        nbytes=_get(row, "nbytes", _count, None),
        held_bytes=_get(row, "held_bytes", _count),
        kind=_get(row, "kind", _text),
        is_view=_get(row, "is_view", _flag, False),
        belongs_to=_get(row, "belongs_to", _text, None),
        stats=_get(row, "stats", _stats, None),
        attrs=_get(row, "attrs", _attrs, None),
        value_counts=_get(row, "value_counts", _value_counts, None),
        storage=_get(row, "storage", _storage, None),
    )


def _stats(row: Any) -> Stats:
    return Stats(
        **{name: _get(row, name, _number, None) for name in ("min", "max", "mean", "std")},
        nan_count=_get(row, "nan_count", _count, 0),
        inf_count=_get(row, "inf_count", _count, 0),
    )


def _storage(row: Any) -> Storage:
    return Storage(
        stored_bytes=_get(row, "stored_bytes", _count, None),
        chunks=_get(row, "chunks", _counts, None),
        filters=_get(row, "filters", _texts, ()),
    )


def _finding(row: Any) -> Finding:
    return Finding(
        code=_get(row, "code", _text),
        path=_get(row, "path", _text),
        message=_get(row, "message", _text),
        saving_bytes=_get(row, "saving_bytes", _count, None),
    )


def _node(row: Any) -> tuple[int, Node]:
    return _get(row, "depth", _count), Node(
        path=_get(row, "path", _text),
        type=_get(row, "type", _text),
        retained_bytes=_get(row, "retained_bytes", _count),
        array_bytes=_get(row, "array_bytes", _count, 0),
        count=_get(row, "count", _count, 1),
        shared_by=_get(row, "shared_by", _texts, ()),
        omitted_count=_get(row, "omitted_count", _count, 0),
        omitted_bytes=_get(row, "omitted_bytes", _count, 0),
        attrs=_get(row, "attrs", _attrs, None),
        link=_get(row, "link", _text, None),
    )


def _tree(rows: Any) -> Node:
    """Each node follows its parent, so from the end its children are always ready."""
    ready: dict[int, list[Node]] = {}
    for depth, node in reversed(_each(_node)(rows)):
        if depth > MAX_TREE_DEPTH:
            raise Damage(f"is nested too deeply: over {MAX_TREE_DEPTH} levels")
        in_file_order = ready.pop(depth + 1, [])[::-1]
        children = sorted(in_file_order, key=lambda child: -child.retained_bytes)
        if any(level > depth for level in ready):
            raise Damage("skips a depth")
        ready.setdefault(depth, []).append(replace(node, children=tuple(children)))
    if list(ready) != [0] or len(ready[0]) != 1:
        raise Damage("must start with the one node of depth 0")
    return ready[0][0]


def _get(row: Any, key: str, read: Callable[[Any], T], default: Any = _REQUIRED) -> Any:
    value = _object(row).get(key)
    if value is None:
        if default is _REQUIRED:
            raise Damage(f'"{key}" is missing')
        return default
    try:
        return read(value)
    except Damage as damage:
        raise Damage(f'"{key}" {damage}') from None


def _each(read: Callable[[Any], T]) -> Callable[[Any], tuple[T, ...]]:
    def read_all(items: Any) -> tuple[T, ...]:
        if not isinstance(items, list):
            raise Damage("must be a list")
        done: list[T] = []
        for item in items:
            try:
                done.append(read(item))
            except Damage as damage:
                raise Damage(f"item {len(done) + 1}: {damage}") from None
        return tuple(done)

    return read_all


def _of_type(kind: type[T], described: str) -> Callable[[Any], T]:
    def read(value: Any) -> T:
        if not isinstance(value, kind):
            raise Damage(f"must be {described}")
        return value

    return read


def _count(value: Any) -> int:
    if type(value) is float and value.is_integer():  # as some tools rewrite large numbers
        value = int(value)
    if type(value) is not int or not 0 <= value < _LARGEST:
        raise Damage("must be a whole number from 0 up")
    return value


def _change(value: Any) -> int:
    return -_count(-value) if type(value) in (int, float) and value < 0 else _count(value)


def _seconds(value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value < _LARGEST:
        raise Damage("must be a number of seconds from 0 up")
    return float(value)


def _value(value: Any) -> Any:
    try:
        return from_json_value(value)
    except (ValueError, TypeError, OverflowError) as cause:
        raise Damage(f"has a value that cannot be read: {cause}") from None


def _number(value: Any) -> float:
    number = _value(value)
    if not isinstance(number, int | float):
        raise Damage("must be a number")
    return number


def _sizes(named: Any) -> FrozenDict[str, int]:
    sizes = ((name, _get(named, name, _count)) for name in _object(named))
    return FrozenDict(sorted(sizes, key=lambda item: -item[1]))


def _attrs(named: Any) -> FrozenDict[str, Any]:
    return FrozenDict((name, _value(value)) for name, value in _object(named).items())


def _value_counts(pairs: Any) -> FrozenDict[Any, int]:
    return FrozenDict((key, _count(count)) for key, count in _value({"map": pairs}).items())


_object = _of_type(dict, "an object")
_text = _of_type(str, "text")
_flag = _of_type(bool, "true or false")
_texts = _each(_text)
_counts = _each(_count)
