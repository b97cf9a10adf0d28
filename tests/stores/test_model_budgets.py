"""A path budget on a file means what it means on the loaded object."""

import types

import numpy as np
import pytest
from stores.model_checks import bytes_under, dump, scan

import memdig
from memdig.testing import BudgetError, assert_footprint


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def model():
    shared = types.SimpleNamespace(table=np.ones(50_000), words=[f"{at:500}" for at in range(900)])
    root = types.SimpleNamespace(encoder={"emb": shared}, decoder={"emb": shared})
    root.layers = [
        types.SimpleNamespace(w=np.ones(10_000 + 5_000 * at), log="x" * 30_000 + str(at), up=root)
        for at in range(8)
    ]
    root.tied = root.layers[2].w
    root.many = {f"key {at}": np.ones(2_000) for at in range(300)}
    return root


EXACT = [
    *(".encoder", ".decoder", ".decoder['emb'].table", ".decoder['emb'].words", "*.table"),
    *(".layers", ".layers[*]", ".layers[*].w", ".layers[*].log", ".layers[3].w", ".tied"),
    *(".many", ".many['key 299']", ".many['key 2*']", "*['emb'].words[*]"),
]
BOUNDED = [".layers[3]", ".layers[3].log", ".decoder['emb'].words[7]"]


@pytest.mark.parametrize("pattern", EXACT + BOUNDED)
def test_against_the_loaded_object(pattern):
    least, most = bytes_under(scan(dump(model())), pattern)
    assert_footprint(model(), paths={pattern: int(1.2 * most)})  # objects have headers in memory
    with pytest.raises(BudgetError, match="over the limit"):
        assert_footprint(model(), paths={pattern: max(least - 1, 0)})
    if pattern in EXACT:
        assert least == most


def test_a_pattern_that_matches_nothing_fails():
    report = scan(dump(model()))
    for pattern in (".layer", ".layers[*].typo", ".decoder['emb'].typo"):
        with pytest.raises(BudgetError, match="matches nothing"):
            assert_footprint(report, paths={pattern: "1 GB"})


def test_many_ways_to_one_part_are_one_line():
    source = {"data": np.ones(1000)}
    report = scan(dump({"source": source, "trees": [{"source": source} for _ in range(9)]}))
    assert repr(report).count("->") == 1
    assert bytes_under(report, "['trees'][*]['source']") == bytes_under(report, "['source']")
    assert 8000 <= bytes_under(report, "['trees'][3]['source']['data']")[1] < 8200
    assert bytes_under(report, "['trees'][3]['typo']") is None


def test_in_a_combined_report():
    report = scan(dump(model()))
    both = memdig.combine({"a": report, "b": report})
    assert bytes_under(both, "['b'].decoder") == bytes_under(report, ".decoder")
