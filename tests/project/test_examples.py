import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import codes

import memdig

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


@pytest.mark.linux
@pytest.mark.parametrize("name", ["killed_job.py", "forked_workers.py"])
def test_the_fixes_that_the_manual_names_work(name, tmp_path):
    flags = ["--limit", "400MiB", "-o", tmp_path / "out.json"]
    command = [sys.executable, "-m", "memdig", "run", *flags, ROOT / "examples" / name, "fixed"]
    assert subprocess.run(command).returncode == 0
    assert "copy-on-write" not in codes(memdig.load(tmp_path / "out.json"))
