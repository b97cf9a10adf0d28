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
