"""In every view, what is shown plus "N more" is the whole. The sums are read from the output."""

import json
import re
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import memdig

_SIZE = r"[+-]?\d+(?:\.\d)? (?:[KM]i)?B"
_LEAVES = st.tuples(st.sampled_from(["array", "text", "shared"]), st.integers(1, 17))
_PLANS = st.recursive(
    _LEAVES,
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.builds(lambda plan, count: [plan] * count, inner, st.sampled_from([5, 12]))
        | st.dictionaries(st.sampled_from("abcdefghijk"), inner, max_size=11)
    ),
    max_leaves=12,
)
seeded = settings(max_examples=60, derandomize=True, deadline=None)


def dug(plan):
    common = np.zeros(3000)

    def build(plan):
        if isinstance(plan, list):
            return [build(item) for item in plan]
        if isinstance(plan, dict):
            return {key: build(item) for key, item in plan.items()}
        kind, size = plan[0], 2 ** plan[1]
        return np.zeros(size, "u1") if kind == "array" else "x" * size if kind == "text" else common

    return memdig.dig(build(plan))


def read_size(text):
    """The bytes that a size says, and by how much it may have been rounded."""
    size = memdig.parse_size(text.lstrip("+-")) * (-1 if text[0] == "-" else 1)
    unit = text.split()[1]
    return size, 0 if unit == "B" else memdig.parse_size(f"0.05 {unit}") + 1


def assert_sum(parts, whole):
    assert abs(sum(size for size, _ in parts) - whole[0]) <= whole[1] + sum(e for _, e in parts)


def assert_nested_sums(lines):
    """Each line is a level and a size."""
    for at, (level, size) in enumerate(lines):
        end = next((n for n in range(at + 1, len(lines)) if lines[n][0] <= level), len(lines))
        if children := [part for depth, part in lines[at + 1 : end] if depth == level + 1]:
            assert_sum(children, size)


def tree_lines(text):
    lines = text.split("\n\n")[0].splitlines()
    return [
        (len(re.match("[│├└─ ]*", line)[0]) // 3, read_size(re.search(_SIZE, line)[0]))
        for line in lines
    ]


class Notebook(HTMLParser):
    def __init__(self, shown):
        super().__init__()
        self.level, self.lines = 0, []
        self.feed(shown._repr_html_())

    def handle_starttag(self, tag, attrs):
        self.level += tag == "details"
        if title := dict(attrs).get("title"):
            size = int(title.split()[-2].replace(",", ""))
            self.lines.append((self.level - (tag == "summary"), (size, 0)))

    def handle_endtag(self, tag):
        self.level -= tag == "details"


def assert_page_adds_up(shown, whole):
    data = json.loads(re.search(r'application/json">(.*)</script>', shown.to_html())[1])
    boxes, table = [data["chart"]], data["table"]
    assert boxes[0]["value"] == whole
    for box in boxes:
        boxes += box["children"]
        for name in ("value", "size") if box["children"] else ():
            assert sum(child[name] for child in box["children"]) == box[name]
    rows = list(zip(table["values"], table["kinds"], table["folds"], strict=True))
    assert sum(value for value, _, fold in rows if fold < 0) == whole
    assert sum(value for value, kind, _ in rows if kind != 1) == whole
    # Zoomed to a box, the table has the rows of that box and of those inside it.
    for box in boxes:
        own = sum(table["values"][row] for row in box["rows"])
        assert own == (0 if box["children"] else box["value"]), box["hint"]


def table_sizes(text, nth):
    """The `nth` size in each row of a table, and the size in its line of the rest."""
    found = ((line, re.findall(_SIZE, line)) for line in text.splitlines())
    rows = [(line, sizes) for line, sizes in found if line.startswith(tuple("[(<|…")) and sizes]
    return [read_size(sizes[0 if line[0] == "…" else nth]) for line, sizes in rows]


@seeded
@given(_PLANS, st.sampled_from([0, 0.01, 0.2]), st.sampled_from([0, 1, 3, None]))
def test_every_view_of_a_report_adds_up(plan, cutoff, top):
    report = dug(plan)
    for lines in (tree_lines(report.tree(cutoff=cutoff, top=top)), Notebook(report).lines):
        assert_sum([lines[0][1]], (report.total_bytes, 0))
        assert_nested_sums(lines)
    assert_page_adds_up(report, report.total_bytes)
    assert_sum(table_sizes(report.table(top=top), 0), (report.array_bytes, 0))
    # Bytes outside arrays have rows where they matter, and else are the "other" of the total.
    whole = report.total_bytes if "By type" in repr(report) else report.array_bytes
    for text in (repr(report), report.table(top=top, fold=True), report.to_markdown(top=top or 0)):
        assert_sum(table_sizes(text, 0), (whole, 0))


@seeded
@given(_PLANS, _PLANS, st.sampled_from([0, 1, 3, None]), st.sampled_from([1, 4, None]))
def test_every_view_of_a_diff_adds_up(first, second, top, depth):
    diff = memdig.diff(dug(first), dug(second))
    for lines in (tree_lines(diff.tree(top=top, depth=depth)), Notebook(diff).lines):
        assert_sum([lines[0][1]], (diff.delta_bytes, 0))
        assert_nested_sums(lines)
    assert_page_adds_up(diff, diff.delta_bytes)
    for text in (repr(diff), diff.table(top=top), diff.to_markdown(top=top)):
        assert_sum(table_sizes(text, -1), (diff.delta_bytes, 0))


def test_the_siblings_of_a_child_that_has_nearly_everything_are_not_lost():
    inner = np.zeros(880_000, "u1")
    for _ in range(3):
        inner = {"most": inner, "beside": np.zeros(40_000, "u1")}
    report = memdig.dig([inner])
    assert_nested_sums(tree_lines(report.tree()))
    assert report.tree().count("['beside']") == 3


@pytest.mark.parametrize("keys", [range(1500), [f"k{at}" for at in range(1500)]])
def test_a_repr_that_is_read_off_the_tree_adds_up(keys):
    report = memdig.dig({"many": {key: np.zeros(300) for key in keys}, "one": np.zeros(10**5)})
    assert_sum(table_sizes(repr(report), 0), (report.array_bytes, 0))
    first = repr(report).splitlines()[2]
    assert first.startswith("['many']") and memdig.format_size(1500 * 300 * 8) in first
