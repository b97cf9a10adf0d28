from hypothesis import given
from hypothesis import strategies as st

from memdig._model.paths import PathPattern
from memdig._model.places import covering_path, places

STEPS = [".a", ".ab", ".b", "[0]", "[1]", "[12]", "['a']", "['b']", "<item 1>", "<item 2>"]
PATHS = st.lists(st.sampled_from(STEPS), max_size=4).map("".join)
PATTERNS = st.lists(st.sampled_from([*STEPS, "*", "[*]", "['*']"]), max_size=4).map("".join)


def test_like_paths_fold_only_where_they_differ():
    paths = [f".folds[2].models[{at}].handle" for at in range(10)] + [".a", ".b"]
    assert places(paths, 50) == [(".folds[2].models[*].handle", 10), (".a", 1), (".b", 1)]


def test_the_rest_share_one_place():
    paths = [f"['{name}'].handle" for name in "abcdef"]
    assert places(paths, 2) == [("['a'].handle", 1), ("['*'].handle", 5)]


@given(st.lists(PATHS, min_size=1, max_size=5), PATTERNS)
def test_a_pattern_that_covers_the_place_covers_every_path(paths, text):
    place, pattern = covering_path(paths), PathPattern(text)
    assert all(PathPattern(place).matches(path) for path in paths)
    assert not pattern.covers(place) or all(map(pattern.covers, paths))
