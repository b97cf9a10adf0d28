"""What is shown first points at the right thing."""

import dataclasses
import json
import warnings

import numpy as np
import pytest
from report_samples import named_arrays

import memdig
from memdig._cli import main
from memdig._model.process import Run


@pytest.mark.parametrize(
    ("name", "method"), [("r.html", "to_html"), ("R.HTM", "to_html"), ("r.csv", "to_csv")]
)
def test_saving_under_another_formats_name_writes_json_and_warns(tmp_path, name, method):
    report = memdig.dig([np.zeros(9)])
    with pytest.warns(UserWarning, match=method) as caught:
        report.save(tmp_path / name)
    assert caught[0].filename == __file__
    assert json.loads((tmp_path / name).read_text())["total_bytes"] == report.total_bytes


def test_saving_as_json_does_not_warn(tmp_path):
    with warnings.catch_warnings(action="error"):
        memdig.dig([]).save(tmp_path / "r.html.json")
    assert memdig.load(tmp_path / "r.html.json").total_bytes


def rows(text):
    return [" ".join(line.split()) for line in text.split("\n\n")[0].splitlines()[2:]]


@pytest.mark.parametrize("command", ["show", "diff"])
def test_top_makes_a_tree_shorter(tmp_path, capsys, command):
    def records(count):
        return {name: [{"x": np.zeros(9000), "y": [name]}] * count for name in "abcdefg"}

    files = [str(tmp_path / name) for name in ("before.json", "after.json")]
    memdig.dig({}).save(files[0])
    memdig.dig([[[records(3), np.zeros(9000)], np.zeros(9000)], np.zeros(9000)]).save(files[1])

    def lines(*flags):
        targets = files if command == "diff" else files[1:]
        assert main([command, *targets, "--format", "tree", *flags]) == 0
        return capsys.readouterr().out.splitlines()

    usual = lines()
    assert len(lines("--top", "1")) < len(usual)
    assert len(lines("--top", "4")) <= len(usual) < len(lines("--top", "all"))
    assert lines("--top", "8") == usual


@pytest.mark.parametrize("keys", [range(10), [f"part {at}" for at in range(10)]])
def test_a_diff_shows_growth_and_shrinkage_that_cancel_out(keys):
    def state(first, second):
        return {key: np.zeros(first if at % 2 else second) for at, key in enumerate(keys)}

    diff = memdig.diff(memdig.dig(state(1000, 6000)), memdig.dig(state(6120, 1000)))
    grew, shrank = rows(repr(diff))
    assert grew.startswith("[*] ×5 ") and "+200.0 KiB (1000,) → (6120,)" in grew
    assert shrank.startswith("[*] ×5 ") and "-195.3 KiB (6000,) → (1000,)" in shrank
    for view in (diff.tree(), diff.to_markdown(), diff._repr_html_(), diff.to_html()):
        assert "+200.0 KiB" in view and "-195.3 KiB" in view


def test_a_diff_shows_growth_and_shrinkage_inside_the_same_members():
    def layers(a, b):
        return memdig.dig([{"a": np.zeros(a), "b": np.zeros(b)} for _ in range(8)])

    grew, shrank = rows(repr(memdig.diff(layers(128, 1024), layers(1152, 128))))
    assert grew.startswith("[*]['a'] ×8 ") and "+64.0 KiB" in grew
    assert shrank.startswith("[*]['b'] ×8 ") and "-56.0 KiB" in shrank


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_like_columns_share_a_row_for_each_dtype(library):
    module = pytest.importorskip(library)
    columns = {f"city_{name}": np.zeros(2**14) for name in "abcdefghijkl"}
    columns |= {f"is_{name}": np.zeros(2**14, "i1") for name in "abcdef"}
    columns["id"] = np.zeros(2**14, "i4")
    frame = (module.table if library == "pyarrow" else module.DataFrame)(columns)
    report = memdig.dig({"frame": frame})
    for shown in (report, memdig.diff(memdig.dig({}), report)):
        cities, flags, single = rows(repr(shown))[:3]
        assert cities.startswith("['frame'][*] ×12 ") and "1.5 MiB" in cities
        assert "'city_a', 'city_b', …, 'city_l'" in cities
        assert flags.startswith("['frame'][*] ×6 ") and "int8" in flags
        assert single.startswith("['frame']['id'] ")
    assert "['frame']['city_k']" in report.table()


def test_an_optimisers_largest_state_names_its_parameter_in_the_tree():
    torch = pytest.importorskip("torch")
    model = torch.nn.Linear(300, 300)
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(300)).sum().backward()
    optimizer.step()
    report = memdig.dig({"model": model, "optimizer": optimizer})
    for text in (repr(report), report.tree()):
        line = next(line for line in text.splitlines() if "<value 0>" in line)
        assert line.endswith("for ['model'].weight")


def test_advice_does_not_crowd_out_that_a_model_has_no_memory_yet():
    advice = [
        memdig.Finding(code="downcast", path=f".a{at}", message="Less.", saving_bytes=9)
        for at in range(12)
    ]
    meta = memdig.Finding(code="meta-device", path=".model", message="It would take more.")
    report = named_arrays([".a"], [*advice, meta])
    for text in (repr(report), report.tree(), report.to_markdown(), report._repr_html_()):
        assert meta.message in text
    assert meta.message in report.to_html().partition("<details>")[0]


@pytest.mark.parametrize("has_snapshot", [True, False])
def test_every_view_of_a_run_starts_with_the_peak_and_then_the_findings(has_snapshot):
    peak = memdig.Peak(rss_bytes=90 << 20, seconds=1.5, line="job.py:3")
    killed = Run(program="job.py", seconds=2, ending="killed", signal="SIGKILL")
    process = memdig.ProcessMemory(
        rss_bytes=9, parts={"code": 9}, peak=peak, run=None if has_snapshot else killed
    )
    advice = memdig.Finding(code="garbage", path="", message="Collect it.")
    report = dataclasses.replace(named_arrays([".table"], [advice]), process=process)
    views = (report.table, report.tree, report.to_markdown, report.to_html, report._repr_html_)
    for text in (view() for view in views):
        assert text.index("Peak 90.0 MiB") < text.index("Collect it.")
        assert text.find("Total ") > text.index("Collect it.") or not has_snapshot
        assert ("Total " in text) == has_snapshot
