import re
import runpy
from pathlib import Path

import pytest

import memdig

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUN_HERE = ["README.md", "docs/objects.md", "docs/findings.md", "docs/extending.md"]


def run_example(name):
    return runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")


def test_the_demo(capsys):
    report = run_example("demo.py")["report"]
    printed = capsys.readouterr().out
    assert report.exact and report.array_bytes > 4_000_000
    assert ".estimators_[*].tree_  ×100" in printed and "pympler" in printed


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


@pytest.mark.parametrize("page", RUN_HERE)
def test_a_page_s_python_runs_and_prints_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(
        r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE
    )
    namespace = {"__name__": "docs"}
    assert "python" in dict(blocks)
    for language, text in blocks:
        if language == "python":
            exec(text, namespace)
        elif language == "text":
            assert wording(text) == wording(capsys.readouterr().out)


def wording(text):
    """Sizes, and so the widths of columns, vary a little with the libraries' versions."""
    return re.sub(r"\d[\d.,]*( (B|[kKM]i?B)\b)?|-{2,}", "#", text).split()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_page_is_in_the_readme_and_every_public_name_in_a_page():
    readme, manual = PAGES[0].read_text(), "".join(page.read_text() for page in PAGES)
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
    assert [name for name in memdig.__all__ if name not in manual] == []
