import numpy as np
import pytest
from report_samples import with_doubt

import memdig
from memdig.testing import BudgetError, assert_footprint


def test_paths_lead_from_a_dict_of_the_objects():
    objects = {"a": {"w": np.zeros(10)}, "it's": [np.zeros(30)], "bare": np.zeros(20)}
    report = memdig.combine({name: memdig.dig(obj) for name, obj in objects.items()})
    assert [eval(f"o{row.path}", {"o": objects}).size for row in report.arrays] == [30, 20, 10]
    assert report.total_bytes == sum(map(memdig.sizeof, objects.values()))
    assert (report.array_bytes, report.logical_bytes, report.exact) == (480, 480, True)


def test_sources_mix_and_the_result_saves(tmp_path):
    np.savez(tmp_path / "d.npz", x=np.zeros(100))
    stored, live = memdig.scan(tmp_path / "d.npz"), memdig.dig([np.zeros(5)])
    report = memdig.combine({"file": stored, 0: live})
    assert [row.path for row in report.arrays] == ["['file']/x", "['0'][0]"]
    assert report.by_kind == {"disk": stored.total_bytes, "heap": live.total_bytes}
    report.save(tmp_path / "r.json")
    assert memdig.load(tmp_path / "r.json") == report
    assert_footprint(report, paths={"['file']": stored.total_bytes})
    with pytest.raises(BudgetError, match="1 B over"):
        assert_footprint(report, paths={"['file']": stored.total_bytes - 1})


def test_doubts_carry_over():
    report = memdig.combine({"a": with_doubt(memdig.dig([]), "unmeasured"), "b": memdig.dig([])})
    assert not report.complete
    assert report.findings[0].path == "['a'].handle"


def test_a_mapping_that_two_reports_may_share_makes_the_sum_an_estimate(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros(1000))
    one = memdig.dig(np.load(tmp_path / "x.npy", mmap_mode="r"))
    assert memdig.combine({"a": one, "b": memdig.dig([])}).exact
    assert not memdig.combine({"a": one, "b": one}).exact


def test_combining_again_and_again_still_loads(tmp_path):
    report = first = memdig.dig([np.zeros(5)])
    for _ in range(80):
        report = memdig.combine({"a": report})
    report.save(tmp_path / "r.json")
    assert memdig.load(tmp_path / "r.json").total_bytes == first.total_bytes


def test_bad_arguments():
    report = memdig.dig([])
    for reports, cause in (
        ({}, "at least one"),
        ([report], "a dict of reports"),
        ({"a": np.zeros(1)}, "must be a Report"),
        ({None: report}, "name must be text"),
        ({1: report, "1": report}, "two reports are named"),
    ):
        with pytest.raises(memdig.MemdigError, match=cause):
            memdig.combine(reports)
