import importlib.metadata
import json
import re

import pytest

import memdig

TEST = """
import os
import numpy as np

def model():
    size = int(os.environ.get("SIZE", 100_000))
    return {{"weights": np.zeros(size), "bias": np.zeros(10)}}

def test_model(footprint):
    footprint.check({arguments})
"""


@pytest.fixture
def project(pytester, monkeypatch):
    """Writes a test module, and returns a function that runs pytest with a model of some size."""
    # Only this plugin: loading every installed one would take most of the time.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile(test_model=TEST.format(arguments='model(), "model"'))

    def run(*flags, size=100_000):
        monkeypatch.setenv("SIZE", str(size))
        return pytester.runpytest_inprocess("-p", "memdig._pytest.plugin", *flags)

    memdig.dig([])  # pytester forgets the modules that a run imports, and numpy's load only once
    return run


def baseline(pytester, name="model"):
    return pytester.path / "footprints" / "test_model" / f"{name}.json"


def test_it_is_active_on_install_and_imports_nothing_until_used(pytester):
    pytester.makepyfile("""
        import sys
        def test_imports(pytestconfig):
            assert pytestconfig.getoption("memdig_update") is False
            loaded = {name for name in sys.modules if name.startswith(("memdig", "numpy"))}
            inside = ("_version", "_pickles", "_pytest", "_pytest.plugin")
            assert loaded == {"memdig", *(f"memdig.{name}" for name in inside)}
    """)
    others = set(importlib.metadata.entry_points(group="pytest11").names) - {"memdig"}
    result = pytester.runpytest_subprocess(*(f"-pno:{name}" for name in others))
    result.assert_outcomes(passed=1)
    result.stdout.no_fnmatch_line("*memdig footprints*")


def test_a_missing_baseline_fails_and_says_how_to_make_it(project, pytester):
    result = project()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*no baseline*--memdig-update*footprints/test_model/model.json*"])
    assert not baseline(pytester).exists()


def test_growth_fails_with_the_path_and_leaves_the_baseline(project, pytester):
    project("--memdig-update").assert_outcomes(passed=1)
    recorded = baseline(pytester).read_bytes()
    project(size=104_900).assert_outcomes(passed=1)
    result = project(size=105_100)
    result.assert_outcomes(failed=1)
    result.stdout.re_match_lines(
        [r"E +\['weights'\] .* \+39\.8 KiB", ".*memdig footprints", "test_model::model .*too large"]
    )
    assert baseline(pytester).read_bytes() == recorded


def test_a_stale_baseline_is_pointed_out(project):
    project("--memdig-update")
    result = project(size=10)
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["*much smaller: update it"])


def test_allowed_growth_from_the_configuration_and_the_call(project, pytester):
    project("--memdig-update")
    pytester.makepyprojecttoml('[tool.pytest.ini_options]\nmemdig_max_growth = "50%"')
    project(size=149_000).assert_outcomes(passed=1)
    project(size=151_000).assert_outcomes(failed=1)
    pytester.makepyfile(test_model=TEST.format(arguments='model(), "model", max_growth="80 B"'))
    project(size=100_010).assert_outcomes(passed=1)
    project(size=100_011).assert_outcomes(failed=1)


def test_a_bare_number_is_refused_even_when_updating(project, pytester):
    result = project("--memdig-update", "-o", "memdig_max_growth=5")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["E *memdig_max_growth*ambiguous*"])
    assert not baseline(pytester).exists()


def test_the_default_spares_objects_but_not_arrays(project, pytester):
    source = """
        import os, numpy as np
        def test_model(footprint):
            size = int(os.environ["SIZE"])
            footprint.check([[f"{n:0{size % 1000}}" for n in range(2000)], np.zeros(size)], "m")
    """
    pytester.makepyfile(test_model=source)
    project("--memdig-update", size=1005)
    project(size=1013).assert_outcomes(passed=1)  # strings in 3.11 are 8 bytes over those in 3.12
    project(size=1030).assert_outcomes(failed=1)
    project(size=3005).assert_outcomes(failed=1)


def test_a_baseline_is_small_sorted_and_repeatable(project, pytester):
    source = """
        import os, numpy as np
        def test_model(footprint):
            obj = {f"key{n}": np.zeros(n) for n in range(300)}
            obj["trees"] = [{"nodes": np.zeros(100), "o": object()} for _ in range(2000)]
            if os.environ["SIZE"] == "1":
                obj["cache"] = np.zeros(50_000)
            footprint.check(obj, "model")
    """
    pytester.makepyfile(test_model=source)
    project("--memdig-update")
    text = baseline(pytester).read_text()
    document = json.loads(text)
    paths = [row["path"] for row in document["arrays"]]
    assert len(text) < 16_000
    assert (list(document), paths) == (sorted(document), sorted(paths))
    assert not re.search(r"0x|20\d\d-", text)
    project("--memdig-update").stdout.fnmatch_lines(["test_model::model*unchanged"])
    assert baseline(pytester).read_text() == text

    rows = [line for line in project(size=1).outlines if re.match(r"E +[\[(<]", line)]
    assert rows[0].split()[1:5] == ["['cache']", "-", "390.6", "KiB"]
    assert len(rows) == 2  # and the few bytes of its header and key


def test_a_damaged_baseline_fails_until_updated(project, pytester):
    project("--memdig-update")
    baseline(pytester).write_text(baseline(pytester).read_text()[:200])
    project().stdout.fnmatch_lines(["E *truncated*--memdig-update*", "*1 failed*"])
    project("--memdig-update").assert_outcomes(passed=1)
    project().assert_outcomes(passed=1)


def test_incomplete_reports_are_neither_recorded_nor_passed_in_silence(project, pytester):
    source = """
        import dataclasses, os, memdig
        def test_model(footprint):
            report, size = memdig.dig([]), os.environ["SIZE"]
            if size != "0":
                doubt = memdig.Finding(code="unmeasured", path=".h", message="At 0x7f0012345678.")
                report = dataclasses.replace(report, findings=(doubt,))
            footprint.check(report, "model", allow_incomplete=size == "2")
    """
    pytester.makepyfile(test_model=source)
    warn = ("-W", "always::memdig.InexactWarning")
    project("--memdig-update", *warn, size=1).assert_outcomes(failed=1)
    assert not baseline(pytester).exists()
    project("--memdig-update", *warn, size=2).assert_outcomes(passed=1)
    assert "12345678" not in baseline(pytester).read_text()
    project(*warn, size=1).assert_outcomes(failed=1)
    result = project(*warn, size=0)
    result.assert_outcomes(passed=1, warnings=1)
    result.stdout.fnmatch_lines(["test_model::model*ok, baseline incomplete"])


def test_any_name_and_each_case_get_a_file_of_their_own(project, pytester):
    source = """
        import numpy as np, pytest
        @pytest.mark.parametrize("size", [10, 10_000])
        def test_cases(footprint, size):
            footprint.check(np.zeros(size), "model")
        def test_names(footprint):
            for at, name in enumerate(["../../up", "a/b", "a_b", "a:b", "nul", "模型", "x" * 400]):
                footprint.check(np.zeros(1000 * at), name)
    """
    pytester.makepyfile(test_model=source)
    assert project("--memdig-update").ret == project().ret == 0
    files = list(pytester.path.rglob("*.json"))
    assert [file.parent for file in files] == [baseline(pytester).parent] * 9
    assert memdig.load(baseline(pytester, "model[10]")).array_bytes == 80


@pytest.mark.parametrize("name", ["out/report.md", "summary", "report.HTML"])
def test_the_report_has_the_changes(project, pytester, name):
    project("--memdig-update")
    project(f"--memdig-report={name}", size=200_000).assert_outcomes(failed=1)
    text = (pytester.path / name).read_text()
    assert text.startswith("<!DOCTYPE html>" if name.endswith("HTML") else "## Memory footprints")
    for expected in ("test_model::model", "too large", "['weights']", "+781.3 KiB"):
        assert expected in text


def test_a_report_says_when_nothing_was_checked(project, pytester):
    for name in ("r.md", "r.html"):
        project(f"--memdig-report={name}", "-k", "nothing")
        assert "No footprints were checked." in (pytester.path / name).read_text()


def test_a_report_that_cannot_be_written_fails_the_run(project):
    result = project("--memdig-update", "--memdig-report=footprints")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["ERROR: cannot write*"])


def test_under_xdist(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile(
        test_model="""
        import numpy as np, pytest
        @pytest.mark.parametrize("size", range(1000, 7000, 1000))
        def test_cases(footprint, size):
            footprint.check(np.zeros(size), "model")
        def test_one(footprint):
            footprint.check(np.zeros(1), "twice")
        def test_two(footprint):
            footprint.check(np.zeros(2), "twice")
        """
    )
    flags = ("-p", "xdist", "-p", "memdig._pytest.plugin", "-n", "2", "--memdig-report=r.md")
    result = pytester.runpytest_subprocess(*flags, "--memdig-update")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["ERROR: *test_one and *test_two wrote different sizes*"])
    result = pytester.runpytest_subprocess(*flags, "-k", "cases")
    result.assert_outcomes(passed=6)
    assert len([line for line in result.outlines if re.match("test_model::.* ok", line)]) == 6
    assert (pytester.path / "r.md").read_text().count("| ok |") == 6


TWO_TESTS = """
import os, numpy as np
class TestOne:
    def test_one(self, footprint):
        footprint.check(np.zeros(int(os.environ["SIZE"])), "model")
def test_two(footprint):
    footprint.check(np.zeros(int(os.environ["SIZE"])), "{name}")
"""


def test_another_test_s_baseline_is_not_overwritten_by_a_later_run(project, pytester):
    pytester.makepyfile(test_model=TWO_TESTS.format(name="model"))
    project("--memdig-update", "-k", "test_one", size=10).assert_outcomes(passed=1)
    recorded = baseline(pytester).read_bytes()
    result = project("--memdig-update", "-k", "test_two", size=20)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["E *another size, written by TestOne::test_one*", "*name taken"])
    project("--memdig-update", "-k", "test_two", size=10).assert_outcomes(passed=1)
    assert baseline(pytester).read_bytes() == recorded
    assert project("--memdig-update", size=30).ret == 0  # they may share it on purpose

    pytester.makepyfile(test_model=TEST.format(arguments='model(), "model"'))
    project("--memdig-update").assert_outcomes(passed=1)  # its writer is gone


def test_names_that_differ_only_in_case_are_refused(project, pytester):
    pytester.makepyfile(test_model=TWO_TESTS.format(name="Model"))
    for selection in ((), ("-k", "test_two")):
        result = project("--memdig-update", *selection)
        result.stdout.fnmatch_lines(["E *Model.json differs only in case from model.json*"])
        assert [file.name for file in pytester.path.rglob("*.json")] == ["model.json"]


def test_a_move_between_kinds_is_not_called_too_large(project, pytester):
    source = """
        import os, numpy as np
        def test_model(footprint):
            np.save("w.npy", np.zeros(100_000))
            mapped = np.load("w.npy", mmap_mode="r")
            footprint.check(mapped if os.environ["SIZE"] == "0" else mapped[:50_000].copy(), "m")
    """
    pytester.makepyfile(test_model=source)
    project("--memdig-update", size=0)
    result = project(size=1)
    result.stdout.fnmatch_lines(["E *while mapped memory shrank*", "*moved from mapped to heap"])
    result.stdout.no_fnmatch_line("*too large*")


def test_github_s_step_summary_is_appended_to_and_other_files_are_overwritten(
    project, pytester, monkeypatch
):
    summary, other = pytester.path / "summary", pytester.path / "other.md"
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    for file in (summary, other):
        file.write_text("Coverage: 91%")
        project("--memdig-update", f"--memdig-report={file.name}")
        project(f"--memdig-report={file}")
    assert summary.read_text().startswith("Coverage: 91%\n\n## Memory footprints\n")
    assert summary.read_text().count("## Memory footprints") == 2
    assert other.read_text().count("## Memory footprints") == 1 > other.read_text().count("91%")


@pytest.mark.parametrize("room", [0, 30, 100, 400])
def test_the_step_summary_stays_under_github_s_limit(project, pytester, monkeypatch, room):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary := pytester.path / "summary"))
    summary.write_text(earlier := "x" * (2**20 - 1 - room))
    result = project("--memdig-update", f"--memdig-report={summary}")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["Wrote *as much as fits in 1 MiB"])
    text = summary.read_text("utf-8")
    assert summary.stat().st_size < 2**20 and text.startswith(earlier)
    assert ("The rest is left out" in text) == (room >= 100)
    assert ("test_model::model" in text) == (room == 400)


@pytest.mark.linux
def test_peaks_and_leaks_are_in_the_summary_also_under_xdist(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile(
        test_model="""
        import numpy as np
        from memdig.testing import assert_no_leak, assert_peak
        def test_clean():
            assert_no_leak(lambda: np.ones(100_000))
        def test_leaky():
            kept = []
            assert_no_leak(lambda: kept.append(np.ones(2**17)))
        def test_peak():
            for size in (10, 50 * 2**20, 10):
                with assert_peak("100 MiB"):
                    np.ones(size, "u1")
        """
    )
    flags = ("-p", "xdist", "-p", "memdig._pytest.plugin", "-n", "2", "--memdig-report=r.md")
    result = pytester.runpytest_subprocess(*flags)
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.re_match_lines(
        [
            r"E .*<variable kept>\[\*\] ×10",
            r"test_model::test_clean, line 4 +leak .* 64\.0 KiB +ok",
            r"test_model::test_leaky, line 7 +leak +10\.0 MiB .* leaks",
            r"test_model::test_peak, line 10 +peak +(49|50)\.\d MiB +100\.0 MiB +ok",
        ]
    )
    assert "| **leaks** |" in (pytester.path / "r.md").read_text("utf-8")
