"""Like arrays and like changes share a row, and the first rows say what is big."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest
from report_samples import forests, named_arrays

import memdig
from memdig import format_size
from memdig._build import rows as live_rows
from memdig._cli import main


def body(text):
    """The rows of a table, each as its words."""
    return [line.split() for line in text.split("\n\n")[0].splitlines()[2:]]


def test_a_forest_that_gained_trees_shows_them_first():
    before, after, new_bytes = forests()
    diff = memdig.diff(before, after)
    first = repr(diff).splitlines()[2]
    assert first.startswith(".estimators_[*].tree_ ×50 ")
    assert memdig.parse_size(" ".join(first.split("+")[1].split()[:2])) == pytest.approx(
        new_bytes, rel=0.03
    )
    assert "| `.estimators_[*].tree_` ×50 |" in diff.to_markdown().split("\n")[4]
    for view in (diff.tree(), diff._repr_html_()):
        assert ".estimators_[*].tree_ ×50" in view and "[73]" not in view
    assert repr(after).splitlines()[2].startswith(".estimators_[*].tree_ ×100 ")


def test_changes_the_table_and_csv_keep_single_rows():
    diff = memdig.diff(*forests()[:2])
    path = ".estimators_[73].tree_.value"
    assert path in [change.path for change in diff.changes]
    assert path in diff.table() and path in diff.to_csv() and path in diff.to_markdown(top=None)
    assert path not in diff.table(fold=True)


def test_a_diffs_tree_has_a_depth():
    diff = memdig.diff(*forests()[:2])
    assert ".estimators_[*] ×50" in diff.tree(depth=2) and ".tree_" not in diff.tree(depth=2)
    assert len(diff.tree(depth=0).split("\n\n")[0].splitlines()) == 1
    with pytest.raises(memdig.MemdigError, match="depth"):
        diff.tree(depth=-1)


@pytest.mark.parametrize(
    ("path", "folded"),
    [
        ("train.losses[{}]", "train.losses[*]"),
        ("<thread MainThread><frame main>.log[{}].x", "<thread MainThread><frame main>.log[*].x"),
        (".state<value {}>['exp_avg']", ".state<value *>['exp_avg']"),
        ("h.{}.attn.weight", "h.*.attn.weight"),
        ("['model']['h.{}.attn.weight']", "['model']['h.*.attn.weight']"),
        ("['{}.weight']", "['*.weight']"),
        ("app.cache['user {}']", "app.cache[*]"),
        ("/runs/r{}/x", "/runs/*/x"),
    ],
)
def test_every_kind_of_like_path_folds(path, folded):
    report = named_arrays([path.format(at) for at in range(120)])
    for shown in (report, memdig.diff(named_arrays([]), report)):
        assert repr(shown).splitlines()[2].startswith(f"{folded} ×120 ")


def test_a_member_that_outweighs_the_others_keeps_its_name():
    arrays = [np.zeros(100) for _ in range(30)]
    arrays[17] = np.zeros(10_000)
    assert [row[:2] for row in body(repr(memdig.dig(arrays)))] == [
        ["[17]", "(10000,)"],
        ["[*]", "×29"],
    ]


def test_a_fold_says_what_its_members_share_and_keeps_their_nans():
    arrays = [np.full((at + 9, 3), float(at)) for at in range(20)]
    arrays[4][0, 0] = np.nan
    (row,) = body(repr(memdig.dig(arrays, analyze=True)))
    size = format_size(sum(array.nbytes for array in arrays))
    assert " ".join(row) == f"[*] ×20 (*, 3) float64 {size} 0 19 1 NaN"


def test_a_growing_list_of_plain_objects_is_counted():
    def log(count):
        return {"log": [{"text": f"{at:0200}"} for at in range(count)]}

    first = repr(memdig.diff(memdig.dig(log(300)), memdig.dig(log(1000)))).splitlines()[2]
    assert first.startswith("['log'][*]['text'] ×1,000 ") and "700 added" in first


def test_the_repr_of_very_many_arrays_reads_few_of_them(monkeypatch):
    layers = [SimpleNamespace(weight=np.zeros(400), bias=np.zeros(2)) for _ in range(3000)]
    report = memdig.dig({"layers": layers, "table": np.zeros(200_000)})
    made = []
    monkeypatch.setattr(live_rows, "ArrayInfo", lambda **f: made.append(1) or memdig.ArrayInfo(**f))
    first, second, *_ = body(repr(report))
    assert first[:2] == ["['layers'][*].weight", "×3,000"] and "9.2" in first
    assert second[:3] == ["['table']", "(200000,)", "float64"]
    assert 0 < len(made) < 300


def test_the_autograd_paths_of_an_old_saved_report_are_short_in_every_view():
    start = ".loss.grad_fn"
    paths = [f"{start}{'.next_functions[0][0]' * at}._saved_self" for at in range(30, 45)]
    report = named_arrays(paths)
    arrays = tuple(dataclasses.replace(a, type="Tensor", dtype="f4") for a in report.arrays)
    nodes = tuple(dataclasses.replace(node, type="Tensor") for node in report.root.children)
    root = dataclasses.replace(report.root, children=nodes)
    report = dataclasses.replace(report, arrays=arrays, root=root)
    for shown in (report, memdig.diff(named_arrays([]), report)):
        assert body(repr(shown))[0][0] == start and "saved for backward" in repr(shown)
        assert f"{start}<44 ops back>._saved_self" in shown.table()
        for view in (
            shown.tree(),
            shown.to_markdown(top=None),
            shown._repr_html_(),
            shown.to_html(),
        ):
            assert ".next_functions[0][0].next_functions" not in view
        assert paths[-1] in shown.to_csv()


def test_the_command_folds_unless_asked_for_the_table(tmp_path, capsys):
    files = [str(tmp_path / name) for name in ("before.json", "after.json")]
    for report, file in zip(forests(), files, strict=False):
        report.save(file)
    for flags, is_folded in (([], True), (["--format", "table"], False), (["--all"], False)):
        assert main(["diff", *files, *flags]) == 0
        assert (".estimators_[*].tree_ ×50" in capsys.readouterr().out) == is_folded
