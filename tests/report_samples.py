"""Reports that the tests of several outputs share."""

import dataclasses
import functools

import numpy as np
import pytest

import memdig

# Markup, formulas and terminal codes, as a user's keys and names might hold them.
AWKWARD_NAMES = [
    "</script><script>document.title='broken'</script>",
    "<img src=x onerror=\"document.title='broken'\">",
    "<!--<script>",
    "a|b\\|c",
    "`` `ticks`",
    "**bold** [link](x) @someone #1 www.example.com &amp; $x$",
    "=1+1",
    "+1",
    "-1",
    " @SUM(A1)",
    'comma, and "quote"',
    "naïve 模型",
]
CONTROL_NAME = "two\nlines\r\x1b[31m\u202e\udc80"


def named_arrays(names, findings=()):
    """A store whose arrays are named, and typed, exactly as given."""
    arrays = tuple(
        memdig.ArrayInfo(
            path=name, type=name, shape=(size,), dtype=name, nbytes=size, held_bytes=size
        )
        for name, size in zip(names, range(2 * len(names), 0, -1), strict=False)
    )
    nodes = tuple(
        memdig.Node(path=a.path, type=a.type, retained_bytes=a.nbytes, array_bytes=a.nbytes)
        for a in arrays[:100]
    )
    total = sum(array.nbytes for array in arrays)
    root = memdig.Node(
        path="",
        type="store",
        retained_bytes=total,
        array_bytes=total,
        children=nodes,
        omitted_count=len(arrays) - len(nodes),
        omitted_bytes=total - sum(node.retained_bytes for node in nodes),
    )
    return memdig.Report(
        total_bytes=total,
        array_bytes=total,
        logical_bytes=total,
        by_kind={"heap": total},
        by_type={"store": total},
        arrays=arrays,
        findings=tuple(findings),
        root=root,
    )


def awkward_report():
    names = [*AWKWARD_NAMES, CONTROL_NAME]
    findings = [memdig.Finding(code="estimate", path=name, message=name) for name in names]
    return named_arrays(names, findings)


def with_doubt(report, code):
    doubt = memdig.Finding(code=code, path=".handle", message="Its memory is behind a handle.")
    return dataclasses.replace(report, findings=(doubt, *report.findings))


@functools.cache
def forests():
    """Reports of a forest with 50 trees and then 100, and the bytes of the new trees' arrays."""
    ensemble = pytest.importorskip("sklearn.ensemble")
    random = np.random.default_rng(0)
    data = random.normal(size=(600, 4)), random.integers(2, size=600)
    forest = ensemble.RandomForestClassifier(50, warm_start=True, random_state=0)
    before = memdig.dig(forest.fit(*data))
    after = memdig.dig(forest.set_params(n_estimators=100).fit(*data))
    states = [tree.tree_.__getstate__() for tree in forest.estimators_[50:]]
    return before, after, sum(state["nodes"].nbytes + state["values"].nbytes for state in states)
