import pytest
from helpers import run_python

SHELL = """
    import sys
    from IPython.core.interactiveshell import InteractiveShell
    shell = InteractiveShell.instance()
    for cell in ["%load_ext memdig", *sys.argv[1:]]:
        shell.run_cell(cell, store_history=True).raise_error()
"""
VARIABLES = "import numpy as np; small = [1]; big = np.ones(10**6); nested = {'w': np.ones(10**5)}"


@pytest.fixture
def run_cells(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    return lambda *cells: run_python(SHELL, *cells)


def test_dig_an_expression(run_cells):
    printed = run_cells(VARIABLES, "r = %dig {'both': [big, nested]}", "print(r)")
    assert "['both'][1]['w']" in printed and "Total 8.4 MiB" in printed


def test_a_bare_dig_ranks_the_variables_without_the_history(run_cells):
    printed = run_cells(VARIABLES, "np.ones(10**7).astype('u1')", "%dig")
    table = printed[printed.index("variable") :].splitlines()
    assert [line.split()[0] for line in table[2 : table.index("")]] == ["big", "nested", "small"]
    assert "Total 8.4 MiB" in printed


def test_a_bare_dig_with_nothing_to_rank(run_cells):
    assert "No variables yet." in run_cells("%dig")


def test_a_variable_may_be_named_like_the_history(run_cells):
    printed = run_cells("i1 = [1] * 300; ii2 = [1] * 200; _ii3 = [1] * 100", "%dig")
    table = printed[printed.index("variable") :].splitlines()
    assert [line.split()[0] for line in table[2 : table.index("")]] == ["i1", "ii2", "_ii3"]
