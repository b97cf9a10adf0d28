"""A functools cache is called one, and the patterns that matched it before still do."""

import functools

import numpy as np
import pytest
from helpers import MB, Box, paths, run_python

import memdig
from memdig.testing import assert_footprint


def app_with_cache(maxsize):
    embed = functools.lru_cache(maxsize)(lambda key: np.zeros(MB, np.uint8))
    for key in range(8):
        embed(key)
    return Box(embed=embed)


def test_an_unbounded_cache_says_so():
    report = memdig.dig(app_with_cache(None))
    assert paths(report) == {f".embed<unbounded cache>[{key}]" for key in range(8)}
    assert ".embed<unbounded cache>[*] ×8" in report.tree()


def test_a_bounded_cache_is_only_a_cache():
    shown = memdig.dig(app_with_cache(6)).tree()
    assert ".embed<cache *> ×6" in shown
    assert "unbounded" not in shown


@pytest.mark.parametrize(
    ("maxsize", "pattern"),
    [
        (None, ".embed<ref 0>"),
        (None, "*<ref *>[*]"),
        (None, ".embed<unbounded cache>[*]"),
        (None, "*unbounded*"),
        (8, ".embed<ref *>"),
        (8, ".embed<cache *>"),
    ],
)
def test_old_and_new_patterns_match(maxsize, pattern):
    app = app_with_cache(maxsize)
    assert not memdig.dig(app, exclude=pattern).arrays
    for subject in app, memdig.dig(app):
        assert_footprint(subject, paths={pattern: "9 MB"})
        with pytest.raises(AssertionError, match=r"7\.6 MiB"):
            assert_footprint(subject, paths={pattern: "7 MB"})


def test_a_pattern_for_an_attribute_does_not_start_to_match_caches():
    assert len(memdig.dig(app_with_cache(None), exclude="*cache*").arrays) == 8


def test_watch_and_holders_name_it():
    printed = run_python("""
        import functools, memdig, numpy as np

        @functools.cache
        def embed(key):
            return np.ones(100_000)

        with memdig.watch() as watch:
            for key in range(20):
                embed(key)
        print(watch, memdig.holders(embed(3)))
    """)
    assert "embed<unbounded cache>[*]" in printed
    assert "embed<unbounded cache>[3]" in printed


def test_a_baseline_in_the_old_spelling_shows_no_change(tmp_path):
    report = memdig.dig(app_with_cache(None))
    (tmp_path / "old.json").write_text(report.to_json().replace("<unbounded cache>", "<ref 0>"))
    assert not memdig.diff(memdig.load(tmp_path / "old.json"), report).changes
