import dataclasses

import numpy as np
import pytest
from helpers import Box
from hypothesis import given
from hypothesis import strategies as st

import memdig
from memdig import format_size, parse_size


@pytest.mark.parametrize(
    ("size", "iec", "si"),
    [
        (0, "0 B", "0 B"),
        (999, "999 B", "999 B"),
        (1023, "1023 B", "1.0 kB"),
        (1024, "1.0 KiB", "1.0 kB"),
        (1536, "1.5 KiB", "1.5 kB"),
        (999_949, "976.5 KiB", "999.9 kB"),
        (999_950, "976.5 KiB", "1.0 MB"),
        (2**20 - 1, "1.0 MiB", "1.0 MB"),
        (-2048, "-2.0 KiB", "-2.0 kB"),
        (np.int64(2**62), "4.0 EiB", "4.6 EB"),
    ],
)
def test_format_size(size, iec, si):
    assert (format_size(size), format_size(size, si=True)) == (iec, si)


@given(st.integers(0, 2**85), st.booleans())
def test_parse_size_reads_what_format_size_prints(size, si):
    text = format_size(size, si=si)
    assert abs(parse_size(text) - size) <= size / 20
    assert format_size(parse_size(text), si=si) == text


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("10mb", 10**7),
        ("1e4 kB", 10**7),
        ("10 MiB", 10 * 2**20),
        (" 1.5\N{NO-BREAK SPACE}GiB\n", 3 * 2**29),
        ("10\N{NARROW NO-BREAK SPACE}000 bytes", 10_000),
        ("2_000", 2000),
        (".5kb", 500),
        ("512Mi", 2**29),
        ("9007199254740993", 2**53 + 1),
        (2000, 2000),
        (1e6, 10**6),
    ],
)
def test_parse_size(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("10M", "ambiguous"),
        ("1,5 GB", "comma"),
        ("1.500", "whole number"),
        ("1.000", "whole number"),
        ("-1 kB", "negative"),
        ("10 Mbit", "unknown unit"),
        ("1 2 MB", "expected a number"),
        ("5%", "expected a number"),
        ("1e999999999", "expected a number"),
        (float("nan"), "expected a number"),
        (True, "not bool"),
        (None, "not NoneType"),
    ],
)
def test_parse_size_names_the_cause(text, cause):
    with pytest.raises(memdig.MemdigError, match=cause):
        parse_size(text)


@pytest.mark.parametrize("size", [None, "1 kB", float("inf")])
def test_format_size_refuses_what_is_no_size(size):
    with pytest.raises(memdig.MemdigError):
        format_size(size)


def test_the_repr_fits_a_prompt_and_the_table_is_whole():
    long = "k" * 300
    report = memdig.dig({f"{long}{n}": np.ones(128 * (n + 1)) for n in range(40)})
    lines = repr(report).splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 100
    assert lines[2].startswith("['kkk") and "…" in lines[2] and "39']" in lines[2]
    assert "40.0 KiB" in lines[2] and "… 30 more, 465.0 KiB" in lines
    assert report.table().count(long) == 40
    assert "41.0 kB" in report.table(top=1, si=True)
    assert repr(report.table()) == str(report.table())


def test_control_characters_are_escaped():
    evil = "\x1b[2J\n\u202e"
    obj = type(evil, (Box,), {})(**{evil: np.zeros(2, [(evil, "f8")]), "text": "x" * 50_000})
    report = memdig.dig({evil: obj})
    for text in (
        repr(report),
        report.table(),
        report.tree(cutoff=0),
        repr(memdig.compare_sizes(obj)),
    ):
        assert all(line.isprintable() for line in text.split("\n"))


def test_an_object_without_arrays_shows_its_largest_parts_and_types():
    lines = repr(memdig.dig({n: "x" * 1000 + str(n) for n in range(100)})).splitlines()
    assert lines[2].split() == ["[*]", "×100", "str", *lines[-1].split()[3:4], "KiB"]
    assert lines[-2].endswith("no arrays") and lines[-1].startswith("By type: str ")


def test_findings_with_one_message_say_it_once():
    doubts = [memdig.Finding(code="unmeasured", path=path, message="A handle.") for path in "ab"]
    report = dataclasses.replace(memdig.dig([]), findings=tuple(doubts))
    assert repr(report).endswith("unmeasured at a:\nunmeasured at b:\n  A handle.")
    assert repr(memdig.diff(report, report)).count("both: unmeasured at") == 2
