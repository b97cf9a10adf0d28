"""Advice about the columns of tables, checked by following it."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import Box

import memdig


def dummies():
    cities = pd.DataFrame({"city": [f"c{at % 60}" for at in range(20_000)]})
    return pd.get_dummies(cities, dtype=float)


def saved_by(change, before):
    return memdig.dig(before).total_bytes - memdig.dig(change(before)).total_bytes


def test_like_columns_make_one_finding_that_says_use_bool():
    frame = dummies()
    [finding] = memdig.dig(Box(dummies=frame), analyze=True).findings
    assert (finding.code, finding.path) == ("downcast", ".dummies[*]")
    assert "59 like it" in finding.message
    assert "use bool" in finding.message
    saved = saved_by(lambda frame: frame.astype("bool").copy(), frame)
    assert finding.saving_bytes == pytest.approx(saved, rel=0.02)


def test_so_do_those_of_an_arrow_table_and_of_a_pickled_frame(tmp_path):
    frame = dummies()
    frame.to_pickle(tmp_path / "dummies.pkl")
    table = pa.table({name: pa.array(frame[name].tolist()) for name in frame})
    for report in (
        memdig.dig(table, analyze=True),
        memdig.scan(tmp_path / "dummies.pkl", analyze=True),
    ):
        [finding] = [each for each in report.findings if each.code == "downcast"]
        assert (finding.path, finding.saving_bytes) == ("[*]", 60 * 20_000 * 7)
        assert "use bool" in finding.message


def test_a_few_columns_and_the_keys_of_a_dict_keep_their_names():
    columns = {name: np.arange(20_000) % (9 + at) for at, name in enumerate("abcdef")}
    for subject in columns, pd.DataFrame(columns)[["a", "b"]].copy():
        report = memdig.dig(subject, analyze=True)
        assert {each.path for each in report.findings} == {f"[{name!r}]" for name in subject}


def cities(count=100_000, distinct=200):
    return [f"city number {at % distinct}" if at % 50 else None for at in range(count)]


def categories(subject):
    findings = memdig.dig(subject, analyze=True).findings
    return [each for each in findings if each.code == "category"]


@pytest.mark.parametrize("dtype", ["object", "str", "string[python]", "string[pyarrow]"])
def test_repeated_text_is_advised_to_be_a_category(dtype):
    frame = pd.DataFrame({"city": pd.Series(cities(), dtype=dtype), "x": 0.5})
    [finding] = categories(frame)
    assert finding.path == "['city']"
    assert "100,000 texts have 19" in finding.message
    assert "`.astype('category')`" in finding.message
    saved = saved_by(lambda frame: frame.astype({"city": "category"}).copy(), frame)
    assert finding.saving_bytes == pytest.approx(saved, rel=0.05)


def test_an_arrow_column_is_advised_to_be_a_dictionary():
    column = pa.chunked_array([cities()])
    [finding] = categories(column)
    saved = saved_by(lambda column: column.dictionary_encode(), column)
    assert finding.saving_bytes == pytest.approx(saved, rel=0.15)


def test_strings_that_something_else_holds_are_no_saving():
    texts = cities()
    [finding] = categories([pd.Series(texts, dtype=object), texts])
    assert finding.saving_bytes == pytest.approx(100_000 * (8 - 2), rel=0.05)


class Touchy:
    def __hash__(self):
        raise SystemExit("its code was run")


@pytest.mark.parametrize(
    "make",
    [
        lambda: pd.Series(cities(distinct=100_000)),
        lambda: pd.Series(cities(), dtype="category"),
        lambda: pd.Series([*cities(), Touchy()]),
        lambda: pd.Series([None] * 100_000),
    ],
)
def test_other_columns_are_not(make):
    assert not categories(make())
