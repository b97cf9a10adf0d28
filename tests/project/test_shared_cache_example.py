"""The shared cache in examples/, with real worker processes."""

import importlib
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    return importlib.import_module("shared_cache")


@pytest.mark.filterwarnings("ignore:.*fork.*")
@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_each_worker_counts_every_buffer_once_as_shared(example, start_method):
    cache, reports = example.run(start_method, workers=2, reads=130)
    assert (cache.fills.value, cache.reads.value) == (3, 60)
    assert np.array_equal(cache.inputs, example.noisy_waves(256, 2)[0].astype("f4"))
    views = {f".{name}": getattr(cache, name).nbytes for name in cache.shapes}
    counters = 2 * 8
    assert len(reports) == 2
    for report in reports.values():
        assert report.exact
        assert report.by_kind["shared"] == sum(views.values()) + counters
        assert report.by_kind["heap"] < 50_000
        rows = {array.path: (array.held_bytes, array.kind) for array in report.arrays}
        assert rows.items() >= {path: (size, "shared") for path, size in views.items()}.items()


def test_the_usual_measures_fail_on_it(example):
    cache, _ = example.run(workers=0)
    assert sys.getsizeof(cache) < 100
    with pytest.raises(RuntimeError, match="inheritance"):
        pickle.dumps(cache)
    inputs, targets = cache.read(np.random.default_rng(0))
    assert inputs.shape == targets.shape == (3, 1024)
    assert 0 <= inputs.min() < inputs.max() <= 1
