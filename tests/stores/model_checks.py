"""What must be true of every report on a model file."""

import os
import pickle
import subprocess
import sys

import memdig
from memdig._budgets.path_bounds import bounds_under
from memdig._model.paths import PathPattern
from memdig._model.records import MAX_TREE_DEPTH
from memdig._saved.reader import parse_saved


def nodes(node, depth=1):
    assert depth <= MAX_TREE_DEPTH
    sizes = [child.retained_bytes for child in node.children]
    assert sizes == sorted(sizes, reverse=True)
    assert 0 <= sum(sizes) + node.omitted_bytes <= node.retained_bytes
    assert sum(child.array_bytes for child in node.children) <= node.array_bytes
    yield node
    for child in node.children:
        yield from nodes(child, depth + 1)


def check_sums(report):
    total, held = report.total_bytes, [array.held_bytes for array in report.arrays]
    assert total == report.root.retained_bytes == sum(report.by_type.values())
    assert report.by_kind == {"disk": total}
    assert not report.by_role or sum(report.by_role.values()) == total
    assert report.array_bytes == report.root.array_bytes == sum(held)
    assert held == sorted(held, reverse=True)
    assert min(held, default=0) >= 0
    assert len({array.path for array in report.arrays}) == len(held)
    assert list(nodes(report.root))


def scan(source, **options):
    """`memdig.scan`, with the report's invariants checked."""
    report = memdig.scan(source, **options)
    check_sums(report)
    assert os.path.isdir(source) or report.total_bytes == os.path.getsize(source)
    assert parse_saved(report.to_json(), "it").root == report.root
    assert pickle.loads(pickle.dumps(report)).tree() == report.tree()
    return report


def dump(value, name="model.pkl", protocol=5):
    with open(name, "wb") as stream:
        pickle.dump(value, stream, protocol)
    return name


def forms(report):
    """The shape, dtype and bytes at each path that leads to an array."""
    return {
        path: (row.shape, row.dtype, row.nbytes)
        for row in report.arrays
        for path in (row.path, *row.aliases)
    }


def tensor_form(tensor):
    return tuple(tensor.shape), str(tensor.dtype).removeprefix("torch."), tensor.nbytes


def tree_of(report):
    return {node.path: node for node in nodes(report.root)}


def savings(report):
    return {(f.code, f.path): f.saving_bytes for f in report.findings if f.saving_bytes}


def bytes_under(report, pattern):
    bounds = bounds_under(report, PathPattern(pattern))
    return (bounds.least, bounds.most) if bounds.matched is not False else None


def assert_survives_damage(samples, rounds=40):
    fuzzer = os.path.join(os.path.dirname(__file__), "fuzz_models.py")
    done = subprocess.run([sys.executable, fuzzer, "0", str(rounds), *samples], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-3000:]
