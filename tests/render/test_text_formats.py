import csv
import io
import json

import h5py
import numpy as np
import pytest
from markdown_it import MarkdownIt
from report_samples import AWKWARD_NAMES, awkward_report, named_arrays, with_doubt

import memdig


def awkward_diff():
    return memdig.diff(named_arrays(["x"]), awkward_report())


def markdown_tokens(text):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)


def markdown_rows(text):
    rows, tokens = [], markdown_tokens(text)
    for at, token in enumerate(tokens):
        if token.type == "tr_open":
            rows.append([])
        if token.type in ("th_open", "td_open"):
            rows[-1].append("".join(piece.content for piece in tokens[at + 1].children))
    return rows


def csv_rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_markdown_is_a_table_of_the_largest_arrays():
    text = memdig.dig({f"k{at}": np.zeros(1024 * at) for at in range(1, 26)}).to_markdown()
    header, first, *others = markdown_rows(text)
    assert header == ["path", "shape", "dtype", "memory"]
    assert first == ["['k25']", "(25600,)", "float64", "200.0 KiB"]
    assert len(others) == 19
    assert text.startswith("**Total 2.5 MiB")
    assert "5 more, 120.0 KiB" in text


def test_code_in_a_finding_is_a_code_span():
    report = memdig.dig([np.zeros(100_000)[:1]])
    assert " `.copy()`." in report.to_markdown()
    assert " <code>.copy()</code>." in report.to_html()


def test_markdown_locates_bytes_outside_arrays():
    text = memdig.dig({"log": "x" * 100_000, "w": np.zeros(3)}).to_markdown()
    assert markdown_rows(text)[1] == ["['log']", "", "str", "97.7 KiB"]


@pytest.mark.parametrize("make", [awkward_report, awkward_diff])
def test_names_stay_text_in_markdown(make):
    text = make().to_markdown(top=None)
    assert [row[0] for row in markdown_rows(text)[1:]][: len(AWKWARD_NAMES)] == AWKWARD_NAMES
    tokens = markdown_tokens(text)
    pieces = [piece for token in tokens for piece in token.children or ()]
    markup = [piece.type for piece in pieces if piece.type not in ("text", "code_inline")]
    assert markup == ["strong_open", "strong_close"]  # the headline
    assert all(token.type != "html_block" for token in tokens)
    # GitHub finds mentions, links and formulas in plain text, but not in code spans.
    plain = "".join(piece.content for piece in pieces if piece.type == "text")
    assert not [risk for risk in ("@", "#", "www.", "$") if risk in plain]


@pytest.mark.parametrize("output", ["to_markdown", "to_html"])
def test_links_attributes_and_value_counts_are_shown(tmp_path, output):
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file["g/x"], file["alias"] = np.arange(100) % 2, h5py.SoftLink("/g/x")
        file["g"].attrs["year"], file["g/x"].attrs["scale"] = 1999, 2.5
    text = getattr(memdig.scan(tmp_path / "d.h5", attrs=True, sample=True), output)()
    for expected in ("/alias", "@year = 1999", "@scale = 2.5", "values: 0 "):
        assert expected in text


def test_csv_has_every_array_with_exact_bytes():
    data = np.arange(1001, dtype="f4")
    rows = csv_rows(memdig.dig({"a": data, "b": np.ones((3, 7), "i1")}, analyze=True).to_csv())
    picked = [[row[name] for name in ("path", "shape", "held_bytes", "max")] for row in rows]
    assert picked == [["['a']", "(1001,)", "4004", "1000.0"], ["['b']", "(3, 7)", "21", "1"]]


@pytest.mark.parametrize("make", [awkward_report, awkward_diff])
def test_csv_holds_no_formulas(make):
    rows = csv_rows(make().to_csv())
    formulas = ["=1+1", "+1", "-1", " @SUM(A1)"]
    expected = [f"'{name}" if name in formulas else name for name in AWKWARD_NAMES]
    assert [row["path"] for row in rows][: len(expected)] == expected
    assert not [cell for row in rows for cell in row.values() if cell in formulas]


def test_a_diff_as_csv_and_json_has_signed_numbers():
    diff = memdig.diff(memdig.dig([np.zeros(100)]), memdig.dig([np.zeros(10)]))
    assert [row["delta_bytes"] for row in csv_rows(diff.to_csv())] == ["-720"]
    document = json.loads(diff.to_json())
    assert (document["delta_bytes"], document["changes"][0]["after_shape"]) == (-720, [10])


def test_unchanged_rows_cover_every_byte():
    before = memdig.dig({"a": np.zeros(10), "b": np.zeros(5), "s": "x" * 500})
    after = memdig.dig({"a": np.zeros(10), "c": np.zeros(7), "s": "x" * 900})
    rows = csv_rows(memdig.diff(before, after).to_csv(unchanged=True))
    assert sum(int(row["before_bytes"] or 0) for row in rows) == before.total_bytes
    assert sum(int(row["after_bytes"] or 0) for row in rows) == after.total_bytes


@pytest.mark.parametrize("make", [awkward_report, awkward_diff])
@pytest.mark.parametrize("output", ["table", "tree", "to_markdown", "to_csv", "to_json"])
def test_no_output_has_control_characters(make, output):
    assert getattr(make(), output)().replace("\n", "").isprintable()


@pytest.mark.parametrize("output", ["__repr__", "tree", "to_markdown", "to_csv", "to_html"])
@pytest.mark.parametrize(("code", "word"), [("unmeasured", "incomplete"), ("estimate", "estimate")])
def test_a_diff_says_when_a_side_is_not_exact(output, code, word):
    sure, unsure = named_arrays(["x"]), with_doubt(named_arrays(["x", "y"]), code)
    for diff in (memdig.diff(sure, unsure), memdig.diff(unsure, sure)):
        assert word in getattr(diff, output)()
        assert json.loads(diff.to_json())["exact"] is diff.exact is False
    assert word not in getattr(memdig.diff(sure, named_arrays(["x", "y"])), output)()
