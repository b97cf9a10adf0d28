"""What must be true of every report on a store."""

import json
import pickle

import numpy as np
import pytest

import memdig
from memdig._model.records import MAX_TREE_DEPTH


def nodes(node, depth=1):
    assert depth <= MAX_TREE_DEPTH
    sizes = [child.retained_bytes for child in node.children]
    assert sizes == sorted(sizes, reverse=True)
    assert sum(sizes) <= node.retained_bytes
    yield node
    for child in node.children:
        yield from nodes(child, depth + 1)


def scan(source, **options):
    """`memdig.scan`, with the report's invariants checked."""
    report = memdig.scan(source, **options)
    total, held = report.total_bytes, [array.held_bytes for array in report.arrays]
    assert total == report.root.retained_bytes == sum(report.by_kind.values())
    assert total == sum(report.by_type.values())
    assert report.array_bytes == report.root.array_bytes == sum(held)
    assert held == sorted(held, reverse=True)
    assert len(rows(report)) == len(held)
    assert set(rows(report)) <= {node.path for node in nodes(report.root)}
    assert json.loads(report.to_json())["total_bytes"] == total
    assert pickle.loads(pickle.dumps(report)).table() == report.table()
    return report


def rows(report):
    return {array.path: array for array in report.arrays}


def findings(report, code):
    return {finding.path: finding.message for finding in report.findings if finding.code == code}


def assert_stats(array, values):
    values = np.asarray(values)
    finite, stats = values[np.isfinite(values)].astype(float), array.stats
    expected = finite.min(), finite.max(), finite.mean(), finite.std()
    assert (stats.min, stats.max, stats.mean, stats.std) == pytest.approx(expected, rel=1e-12)
    assert (stats.nan_count, stats.inf_count) == (np.isnan(values).sum(), np.isinf(values).sum())
