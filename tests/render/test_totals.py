"""The lines that stand under or over every view."""

import dataclasses

import numpy as np
import pytest
from report_samples import named_arrays, with_doubt

import memdig
from memdig._budgets.baseline import condensed
from memdig._model.process import ProcessMemory
from memdig._model.records import ROLES

VIEWS = ["__repr__", "table", "tree", "to_markdown", "to_html", "_repr_html_"]
every_view = pytest.mark.parametrize("view", VIEWS)


def trained(**roles):
    report = memdig.dig(np.zeros(sum(roles.values()), "u1"))
    roles["other"] = report.total_bytes - report.array_bytes
    by_role = {role: roles.get(role, 0) for role in ROLES}
    return dataclasses.replace(report, by_role=by_role, parameter_count=1024)


@every_view
def test_roles_and_narrower_parameters_are_shown(view):
    before, after = trained(parameters=4096), trained(parameters=4096, optimizer=8192)
    text = getattr(after, view)()
    assert "By role: parameters 4.0 KiB, optimizer 8.0 KiB, other" in text
    assert "1,024 parameters would take 2.0 KiB in 16 bits or 1.0 KiB in 8 bits" in text
    assert "By role: optimizer +8.0 KiB" in getattr(memdig.diff(before, after), view)()
    assert "By role" not in getattr(memdig.dig([]), view)()


def test_parameters_are_not_offered_the_width_that_they_have():
    assert "would take 1.0 KiB in 8 bits." in repr(trained(parameters=2048))
    assert "would take" not in repr(trained(parameters=1024))


def test_combined_roles_add_up():
    plain = memdig.dig([1.5])
    both = memdig.combine(
        {"a": trained(parameters=4096), "b": trained(parameters=2048), "c": plain}
    )
    assert (both.by_role["parameters"], both.parameter_count) == (6144, 2048)
    assert sum(both.by_role.values()) == both.total_bytes
    assert memdig.combine({"c": plain}).by_role == {}


@every_view
def test_a_process_is_shown(view):
    def snapshot(free):
        process = ProcessMemory(rss_bytes=1024 + free, parts={"code": 1024, "allocator-free": free})
        return dataclasses.replace(named_arrays(["x"]), process=process)

    assert "allocator-free 3.0 KiB" in getattr(snapshot(3072), view)()
    diff = memdig.diff(snapshot(1024), snapshot(3072))
    assert "allocator-free +2.0 KiB" in getattr(diff, view)()


@every_view
def test_a_files_size_is_not_called_about(view):
    live = with_doubt(named_arrays(["x"]), "estimate")
    stored = dataclasses.replace(live, by_kind={"disk": live.total_bytes})
    for make in (lambda report: report, lambda report: memdig.diff(report, report)):
        assert "Total about" in getattr(make(live), view)()
        assert "Total 2 B" in getattr(make(stored), view)()


def test_a_dtype_of_1000_fields_makes_no_wide_lines():
    def records(extra):
        return memdig.dig([np.zeros(3, [(f"field{at}", "f4") for at in range(1000 + extra)])])

    report = records(0)
    for shown in (report, memdig.diff(records(1), report), memdig.diff(memdig.dig([]), report)):
        for text in (repr(shown), shown.table(), shown.tree(), shown.to_markdown()):
            assert max(map(len, text.splitlines())) < 200
    assert "field999" in report.to_csv()


def test_a_change_in_the_middle_of_a_long_dtype_is_noted():
    def records(middle):
        return memdig.dig(
            [np.zeros(3, [(middle if n == 50 else f"f{n}", "f4") for n in range(99)])]
        )

    assert "other fields" in memdig.diff(records("old"), records("new")).table()


@pytest.mark.parametrize("view", ["__repr__", "to_html", "_repr_html_"])
def test_analysing_is_suggested_only_where_it_may_help(view):
    def suggests(data, **options):
        return "pass analyze=True" in getattr(memdig.dig(data, **options), view)()

    noise = np.random.default_rng(0).normal(size=200_000)
    assert suggests(noise)
    assert not suggests(noise, analyze=True)
    assert not suggests(noise[:99].copy())
    assert not suggests(noise.astype("S8"))
    baseline = memdig.Report._of(condensed(memdig.dig(list(noise.reshape(100, -1)))))
    assert "pass analyze=True" not in getattr(baseline, view)()


@every_view
def test_a_diff_gives_the_advice_that_came_with_the_growth(view):
    def pinning(count):
        return memdig.dig({f"k{at}": np.zeros(100_000)[:1] for at in range(count)})

    text = getattr(memdig.diff(pinning(1), pinning(2)), view)()
    assert text.count("pinned-buffer") == 1 and ".copy()" in text
    assert "pinned-buffer" not in getattr(memdig.diff(pinning(2), pinning(1)), view)()
