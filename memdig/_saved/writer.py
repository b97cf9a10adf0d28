"""Reports and diffs as strict, ASCII-only JSON, with one row a line so that git can diff it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from .._model.diff_records import Change, Comparison
from .._model.records import ArrayInfo, Measurement, Node, doubts
from .json_values import REPORT_FORMAT, REPORT_VERSION, to_json_value

_Object = dict[str, Any]


def report_json(report: Measurement, *, by_path: bool = False) -> str:
    """With `by_path`, rows and keys are in alphabetical order, so a change moves no lines."""
    arrays = sorted(report.arrays, key=lambda array: array.path) if by_path else report.arrays
    document = {
        "format": REPORT_FORMAT,
        "version": REPORT_VERSION,
        **_totals(report),
        "by_type": report.by_type,
        "findings": [asdict(finding) for finding in report.findings],
        "arrays": [_array(array) for array in arrays],
        "nodes": list(_nodes(report.root, 0, by_path)),
    }
    if report.parameter_count is not None:
        document["parameter_count"] = report.parameter_count
    if report.process is not None:
        document["process"] = asdict(report.process)
    return _lay_out(document, sort_keys=by_path)


def diff_json(diff: Comparison, rows: Sequence[Change]) -> str:
    before, after = (
        {**_totals(side), "findings": [asdict(finding) for finding in doubts(side.findings)]}
        for side in (diff.before, diff.after)
    )
    document = {
        "format": "memdig-diff",
        "version": 1,
        "delta_bytes": diff.delta_bytes,
        "complete": diff.complete,
        "exact": diff.exact,
        "before": before,
        "after": after,
        "changes": [{**vars(row), "delta_bytes": row.delta_bytes} for row in rows],
    }
    return _lay_out(document, sort_keys=False)


def _totals(report: Measurement) -> _Object:
    names = ("total_bytes", "array_bytes", "logical_bytes", "by_kind", "complete", "exact")
    totals = {name: getattr(report, name) for name in names}
    return totals | {"by_role": report.by_role} if report.by_role else totals


def _array(array: ArrayInfo) -> _Object:
    row: _Object = {
        "path": array.path,
        "type": array.type,
        "shape": array.shape,
        "dtype": array.dtype,
        "nbytes": array.nbytes,
        "held_bytes": array.held_bytes,
        "kind": array.kind,
    }
    if array.is_view:
        row["is_view"] = True
    if array.aliases:
        row["aliases"] = array.aliases
    if array.belongs_to is not None:
        row["belongs_to"] = array.belongs_to
    if array.stats is not None:
        row["stats"] = _values(vars(array.stats))
    if array.storage is not None:
        row["storage"] = vars(array.storage)
    if array.attrs is not None:
        row["attrs"] = _values(array.attrs)
    if array.value_counts is not None:
        row["value_counts"] = [to_json_value(pair) for pair in array.value_counts.items()]
    return row


def _nodes(node: Node, depth: int, by_path: bool) -> Iterator[_Object]:
    row: _Object = {"depth": depth, "path": node.path, "type": node.type}
    row["retained_bytes"] = node.retained_bytes
    for name in ("array_bytes", "shared_by", "omitted_count", "omitted_bytes"):
        if value := getattr(node, name):
            row[name] = value
    if node.count != 1:
        row["count"] = node.count
    if node.link is not None:
        row["link"] = node.link
    if node.attrs is not None:
        row["attrs"] = _values(node.attrs)
    yield row
    children = sorted(node.children, key=lambda c: (c.path, c.type)) if by_path else node.children
    for child in children:
        yield from _nodes(child, depth + 1, by_path)


def _values(named: Mapping[str, Any]) -> _Object:
    return {str(name): to_json_value(value) for name, value in named.items()}


def _lay_out(document: _Object, *, sort_keys: bool) -> str:
    encode = json.JSONEncoder(allow_nan=False, sort_keys=sort_keys, default=to_json_value).encode
    entries = []
    for key in sorted(document) if sort_keys else document:
        value = document[key]
        if isinstance(value, list) and value:
            text = "[\n  " + ",\n  ".join(map(encode, value)) + "\n ]"
        else:
            text = encode(value)
        entries.append(f' "{key}": {text}')
    return "{\n" + ",\n".join(entries) + "\n}\n"
