import dataclasses

import numpy as np
import pytest

import memdig
from memdig._budgets.baseline import condensed
from memdig._cli import main
from memdig.testing import BudgetError, assert_footprint

pytestmark = pytest.mark.filterwarnings("ignore::memdig.InexactWarning")


def unmeasured_at(*paths, message="It has a handle.", size=10):
    findings = tuple(memdig.Finding(code="unmeasured", path=p, message=message) for p in paths)
    return dataclasses.replace(memdig.dig(np.zeros(size)), findings=findings)


@pytest.mark.parametrize(
    "allowed", [[".tokenizer"], ".tokenizer", (" .tokenizer\n",), {"*._handle"}, [".x", ".tok*"]]
)
def test_one_known_handle_is_allowed_and_a_new_one_fails(allowed):
    assert_footprint(unmeasured_at(".tokenizer._handle"), "1 MB", allow_incomplete=allowed)
    with pytest.raises(BudgetError, match=r"incomplete outside .* At \.index: It has a handle"):
        assert_footprint(
            unmeasured_at(".tokenizer._handle", ".index"), "1 MB", allow_incomplete=allowed
        )


@pytest.mark.parametrize("allowed", [False, None, 0, [], "", [""], [".token"]])
def test_what_allows_nothing(allowed):
    with pytest.raises(BudgetError, match="incomplete"):
        assert_footprint(unmeasured_at(".tokenizer"), "1 MB", allow_incomplete=allowed)


@pytest.mark.parametrize("allowed", [b".a", [1], [True]])
def test_a_pattern_is_text(allowed):
    with pytest.raises(TypeError, match="pattern"):
        assert_footprint([], "1 MB", allow_incomplete=allowed)


def test_the_failure_names_each_way_out():
    with pytest.raises(BudgetError) as caught:
        assert_footprint(unmeasured_at(".a", ".b"), "1 MB", allow_incomplete=[".a"])
    for way in ("allow_incomplete=['.a', '.b']", "allow_incomplete=True"):
        assert way in str(caught.value)


def test_a_released_finding_that_stands_for_unnamed_others_is_not_allowed_by_its_path():
    report = unmeasured_at(".a", message="T: It has a handle. The same goes for 1,200 more.")
    with pytest.raises(BudgetError, match="incomplete"):
        assert_footprint(report, "1 MB", allow_incomplete=[".a"])
    assert_footprint(report, "1 MB", allow_incomplete=["*"])


def test_a_baseline_forgets_no_place():
    paths = [f".known.h{at}" for at in range(9)]
    for extra, passes in (([], True), ([".new"], False)):
        baseline = memdig.Report._of(condensed(unmeasured_at(*paths, *extra)))
        if passes:
            assert_footprint(baseline, "1 MB", allow_incomplete=[".known"])
        else:
            with pytest.raises(BudgetError, match="incomplete"):
                assert_footprint(baseline, "1 MB", allow_incomplete=[".known"])


def test_on_the_command_line(tmp_path, capsys):
    unmeasured_at("['a b']", ".index").save(file := tmp_path / "r.json")
    line = ["check", str(file), "--max", "1MB", "--allow-incomplete-at", ".index"]
    assert main(line) == 1
    assert "--allow-incomplete-at '['\"'\"'a b'\"'\"']'" in capsys.readouterr().out
    assert main([*line, "--allow-incomplete-at", "['a b']"]) == 0
    assert main([*line, "--allow-incomplete"]) == 0


def test_growth_over_an_incomplete_baseline_says_how_to_upgrade(tmp_path, capsys):
    unmeasured_at(".booster").save(old := tmp_path / "old.json")
    unmeasured_at(size=10_000).save(new := tmp_path / "new.json")
    assert main(["check", str(new), "--baseline", str(old)]) == 1
    said = capsys.readouterr().out
    assert "The baseline left out memory" in said and f"memdig show TARGET -o {old}" in said


SERVICE = """
import ctypes
def pointers(count):
    return [ctypes.c_void_p(4096) for _ in range(count)]
service = {"known": pointers(10), "new": pointers(1)}
"""


def test_a_live_handle_is_not_hidden_behind_its_like(tmp_path, capsys):
    exec(SERVICE, names := {})
    for subject in (names["service"], memdig.dig(names["service"])):
        assert_footprint(subject, "1 GB", allow_incomplete=["['known']", "['new'][0]"])
        with pytest.raises(BudgetError, match=r"At \['new'\]\[0\]: .* could not be measured"):
            assert_footprint(subject, "1 GB", allow_incomplete=["['known']"])
    (script := tmp_path / "service.py").write_text(SERVICE)
    assert main(["check", f"{script}:service", "--max", "1GB"]) == 1
    assert "--allow-incomplete" in capsys.readouterr().out.splitlines()[1]
