"""What is shown first points at the right thing."""

import json
import warnings

import numpy as np
import pytest

import memdig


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
