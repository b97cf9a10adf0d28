import json
import pickle
from pathlib import Path

import pytest

import memdig
from memdig.testing import assert_footprint

RELEASED = Path(__file__).with_name("released_2")


def released(name):
    return pickle.loads((RELEASED / f"{name}.pickle").read_bytes())


def is_within(old, new):
    """Whether a JSON value is all in another, which may have further keys."""
    if isinstance(old, dict):
        return all(key in new and is_within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return old == new


def paths(node):
    return [node.path, *(path for child in node.children for path in paths(child))]


@pytest.mark.parametrize("name", ["snapshot", "model_file", "training"])
def test_a_report_opens_whole(name, tmp_path):
    report, saved = released(name), RELEASED / f"{name}.json"
    assert report == memdig.load(saved)
    assert repr(report) == repr(memdig.load(saved))
    report.save(tmp_path / "again.json")
    assert is_within(*(json.loads(file.read_bytes()) for file in (saved, tmp_path / "again.json")))


def test_a_watch_s_results_and_holders_open():
    diff, [grown], _ = released("growth")
    assert (grown.path, grown.count) == ("__main__.kept[*]", 5)
    assert sum(diff.after.process.parts.values()) == diff.after.process.rss_bytes
    assert "__main__.kept" in repr(diff)
    assert released("holders").paths == ("__main__.kept[0]",)
    assert "__main__.kept[0]" in repr(released("holders"))


def test_the_paths_are_still_those_of_the_release(tmp_path):
    pytest.importorskip("torch")
    from saved.released_2.results import checkpoint, training

    fresh = {"training": memdig.dig(training()), "model_file": memdig.scan(checkpoint(tmp_path))}
    for name, report in fresh.items():
        assert [row.path for row in report.arrays] == [row.path for row in released(name).arrays]
        assert report.by_role == pytest.approx(dict(released(name).by_role), rel=0.05)
    assert paths(fresh["model_file"].root) == paths(released("model_file").root)

    baseline = memdig.load(RELEASED / "baseline.json")
    assert_footprint(baseline, "1 MB", paths={"['optimiser']": "1 MB"})
    assert [c.path for c in memdig.diff(baseline, fresh["training"]).changes if c.is_array] == []
