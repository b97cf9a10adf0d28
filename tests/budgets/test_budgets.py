import random
import subprocess
import sys
import warnings
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from report_samples import with_doubt

import memdig
from memdig._budgets.baseline import condensed
from memdig._budgets.growth import parse_allowance
from memdig._budgets.path_bounds import bounds_under
from memdig._model.paths import PathPattern
from memdig.testing import BudgetError, assert_footprint


@pytest.fixture(params=["object", "report"])
def model(request):
    layers = [SimpleNamespace(w=np.zeros(10_000), b=np.zeros(100)) for _ in range(8)]
    obj = SimpleNamespace(layers=layers, cache=np.zeros(50_000))
    return obj if request.param == "object" else memdig.dig(obj)


def test_a_limit_is_exact_to_the_byte(model):
    total = assert_footprint(model, "2 MB").total_bytes
    assert_footprint(model, total)
    with pytest.raises(AssertionError, match=f"1 B over .*{total:,} > {total - 1:,}") as caught:
        assert_footprint(model, total - 1)
    assert isinstance(caught.value, memdig.MemdigError)


def test_a_failure_lists_the_largest_parts_and_the_findings():
    obj = {"head": np.zeros(1_000_000)[:10], **{f"k{at}": np.zeros(at) for at in range(30)}}
    with pytest.raises(BudgetError) as caught:
        assert_footprint(obj, 0)
    for expected in ("['head']", "7.6 MiB", "21 more", "pinned-buffer"):
        assert expected in str(caught.value)


def test_a_failure_locates_bytes_outside_arrays():
    with pytest.raises(BudgetError, match=r"\['log'\] +str +97\.7 KiB"):
        assert_footprint({"log": "x" * 100_000, "w": np.zeros(3)}, "1 kB")


def test_limits_by_path(model):
    weights = 8 * sys.getsizeof(np.zeros(10_000))
    assert_footprint(model, paths={".layers[*].w": weights, ".cache": "401 kB"})
    with pytest.raises(BudgetError, match=r"\.layers\[\*\]\.w is .* 1 B over"):
        assert_footprint(model, "1 GB", paths={".layers[*].w": weights - 1})


def test_a_pattern_that_matches_nothing_fails(model):
    with pytest.raises(BudgetError, match=r"cache matches nothing\. Did you mean \.cache"):
        assert_footprint(model, paths={"cache": "1 GB"})
    for pattern in (".layers[8]", ".cach", ".layers[*].z"):
        with pytest.raises(BudgetError, match="matches nothing"):
            assert_footprint(model, paths={pattern: "1 GB"})


def test_one_member_of_a_fold_passes_only_on_an_upper_bound():
    report = memdig.dig([{"w": np.zeros(1000), "s": f"{at:09000}"} for at in range(10)])
    assert_footprint(report, paths={"[3]": report.total_bytes})
    with pytest.raises(BudgetError, match=r"between 7\.8 KiB and .* folds"):
        assert_footprint(report, paths={"[3]": "10 kB"})
    with pytest.raises(BudgetError, match=r"at least 7\.8 KiB"):
        assert_footprint(report, paths={"[3]": "7 kB"})


def test_sharing_that_a_fold_hides_is_not_missed():
    items = [{"w": np.zeros(10), "log": ["x" * (100_000 + at)]} for at in range(8)]
    items[3]["w"] = items[5]
    with pytest.raises(BudgetError, match="between"):
        assert_footprint(memdig.dig(items), paths={"[*]['w']": "50 kB"})


def test_a_view_is_charged_the_buffer_that_it_shares():
    data = np.zeros(100_000)
    obj = {"all": data, "few": {"head": data[:10]}}
    for subject in (obj, memdig.dig(obj)):
        assert_footprint(subject, paths={"['few']": "810 kB"})
        with pytest.raises(BudgetError):
            assert_footprint(subject, paths={"['few']": "790 kB"})


def random_graph(rng):
    made = []
    for _ in range(rng.randrange(5, 60)):
        members = rng.choices(made, k=rng.randrange(1, 8)) if made else []
        arrays = [item for item in made if isinstance(item, np.ndarray)]
        choices = [
            np.zeros(rng.randrange(2, 3000)),
            rng.choice(arrays)[:2] if arrays else [],
            "x" * rng.randrange(2, 9000),
            members,
            [{"a": member, "b": np.zeros(50)} for member in members],
            dict(zip("abc", members, strict=False)),
        ]
        made.append(rng.choice(choices))
    return dict(zip("abcd", made[::-1], strict=False))


def matches_of(root, pattern):
    """Everything that the pattern names by any path, found without memdig's walk."""
    found, seen, pending = {}, set(), [(root, pattern.start)]
    while pending:
        obj, state = pending.pop()
        if pattern.accepts(state):
            found[id(obj)] = obj
        elif isinstance(obj, list | dict) and (id(obj), state) not in seen:
            seen.add((id(obj), state))
            items = obj.items() if isinstance(obj, dict) else enumerate(obj)
            pending += [(item, pattern.advance(state, f"[{key!r}]")) for key, item in items]
    return found


@pytest.mark.parametrize("seed", [*range(30), 45])
def test_bounds_from_a_report_enclose_the_true_size(seed):
    keys = ["['a']", "['b']", "['c']", "[0]", "[3]", "[*]"]
    patterns = [first + second for first in keys[:3] for second in ["", *keys]]
    patterns += ["*['b']", "['a'][*]['a']", "['b'][1]['b']", "*[0]"]
    graph = random_graph(random.Random(seed))
    report = memdig.dig(graph)
    for pattern in patterns:
        matches = list(matches_of(graph, PathPattern(pattern)).values())
        size = memdig.sizeof(matches) - sys.getsizeof(matches) if matches else None
        for source in (report, condensed(report)):
            bounds = bounds_under(source, PathPattern(pattern))
            assert bounds.matched in (None, size is not None), pattern
            assert bounds.least <= (size or 0) <= bounds.most, pattern


def test_paths_in_a_file_are_exact_and_follow_links(tmp_path):
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file["raw/x"], file["raw/y"], file["small"] = np.zeros(1000), np.zeros(500), np.zeros(5)
        file["second_name"] = file["raw"]
        file["outside"] = h5py.ExternalLink("other.h5", "/x")
    report = memdig.scan(tmp_path / "d.h5")
    for pattern in ("/raw", "/raw/*", "/second_name"):
        assert_footprint(report, paths={pattern: 12_000})
        with pytest.raises(BudgetError, match="1 B over"):
            assert_footprint(report, paths={pattern: 11_999})
    with pytest.raises(BudgetError, match="matches nothing"):
        assert_footprint(report, paths={"/outside": "1 GB"})


def test_limits_by_kind(tmp_path):
    mapped = np.memmap(tmp_path / "m", mode="w+", shape=1_000_000)
    assert_footprint(mapped, kinds={"heap": "10 kB", "device": 0})
    with pytest.raises(BudgetError, match="Mapped memory is"):
        assert_footprint(mapped, kinds={"mapped": "10 kB"})


@pytest.mark.parametrize("limits", [{}, {"paths": {}}, {"kinds": {}, "allow_incomplete": True}])
def test_no_limit_fails(limits):
    with pytest.raises(BudgetError, match="no limit"):
        assert_footprint([], **limits)


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ({"kinds": {"gpu": 1}}, "unknown kind 'gpu'"),
        ({"paths": [".w"]}, "must be a dict"),
        ({"paths": {".w": None}}, "must be text or a number"),
        ({"limit": "10 M"}, "ambiguous"),
        ({"limit": float("inf")}, "cannot read the size"),
        ({"limit": True}, "not bool"),
    ],
)
def test_bad_limits(limits, cause):
    with pytest.raises(memdig.MemdigError, match=cause):
        assert_footprint([], **limits)


def test_a_stand_in_is_not_measured_in_place_of_the_thing(tmp_path):
    nothing_changed = memdig.diff(memdig.dig([]), memdig.dig([]))
    for stand_in in (
        None,
        tmp_path / "model.h5",
        __file__,
        str(tmp_path),
        "shm:cache",
        nothing_changed,
    ):
        with pytest.raises(TypeError):
            assert_footprint(stand_in, "1 GB")


def test_an_incomplete_report_fails_unless_allowed():
    report = with_doubt(memdig.dig([]), "unmeasured")
    with warnings.catch_warnings(), pytest.raises(BudgetError, match=r"incomplete.*\.handle"):
        warnings.simplefilter("error")
        assert_footprint(report, "1 GB")
    with pytest.warns(memdig.InexactWarning, match="incomplete"):
        assert_footprint(report, "1 GB", allow_incomplete=True)


def test_an_estimate_warns_at_the_callers_line():
    with pytest.warns(memdig.InexactWarning, match="behind a handle") as caught:
        assert_footprint(with_doubt(memdig.dig([]), "estimate"), "1 GB")
    assert caught[0].filename == __file__


def test_it_needs_no_pytest():
    code = "import sys, memdig; memdig.testing.assert_footprint([], 999); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert {"memdig.testing", "pytest"}.intersection(done.stdout.split()) == {"memdig.testing"}


@pytest.mark.parametrize(
    ("text", "allowed"),
    [("5%", 400), (" 2.5\u00a0% ", 200), ("10\uff05", 800), ("1 KiB", 1024), ("7B", 7), ("0", 0)],
)
def test_allowed_growth(text, allowed):
    report = memdig.dig(np.zeros(8000 - sys.getsizeof(np.zeros(0)), "u1"))
    assert parse_allowance(text).bytes_for(memdig.diff(report, report)) == allowed


@pytest.mark.parametrize("given", [5, 0.05, "5", "0.05", "1e3", "1 000", "2_000"])
def test_a_bare_number_is_ambiguous(given):
    with pytest.raises(memdig.MemdigError, match="ambiguous"):
        parse_allowance(given)


@pytest.mark.parametrize("given", ["-5%", "nan%", "2,5%", "%", "", "five", True, float("inf")])
def test_other_bad_growth(given):
    with pytest.raises(memdig.MemdigError):
        parse_allowance(given)


def test_a_key_never_starts_a_line_of_a_failure(tmp_path):
    np.savez(tmp_path / "a.npz", **{"::error::x": np.zeros(1000)})
    with pytest.raises(BudgetError, match="::error::x") as caught:
        assert_footprint(memdig.scan(tmp_path / "a.npz"), paths={"::error::x": 1})
    assert not any(line.lstrip().startswith("::") for line in str(caught.value).splitlines())


def test_a_pattern_from_a_released_tree_still_matches_values_under_unspellable_keys():
    report = memdig.dig([{object(): {"m": np.zeros(1000)} for _ in range(6)} for _ in range(6)])
    assert_footprint(report, paths={"[*][*]['m']": "310 kB"})
    with pytest.raises(BudgetError, match="over the limit"):
        assert_footprint(report, paths={"[*][*]['m']": "280 kB"})
