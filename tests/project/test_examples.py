import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run_example(name):
    return runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")


def test_the_demo(capsys):
    report = run_example("demo.py")["report"]
    printed = capsys.readouterr().out
    assert report.exact and report.array_bytes > 4_000_000
    assert ".estimators_[*].tree_ ×100" in printed and "pympler" in printed


def test_the_walk_through_applies_the_findings_that_it_shows(capsys):
    run_example("slim_a_pipeline.py")
    printed = capsys.readouterr().out
    applied = re.findall(r"\b[a-z-]+ at \.\w+", (ROOT / "examples/slim_a_pipeline.py").read_text())
    assert len(applied) == 4
    assert all(f"{finding}, saves" in printed for finding in applied)


def test_a_transformer_s_total_agrees_with_its_parameter_count():
    pytest.importorskip("transformers")
    names = run_example("transformer.py")
    report, parameter_bytes = names["report"], names["parameter_bytes"]
    assert parameter_bytes == 4 * 81_912_576
    assert report.logical_bytes == pytest.approx(parameter_bytes, rel=0.001)
    assert report.total_bytes == pytest.approx(parameter_bytes, rel=0.01)
    assert (report.exact, len(report.arrays[0].aliases)) == (True, 1)
