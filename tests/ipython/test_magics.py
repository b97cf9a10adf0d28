import re

import pytest
from helpers import run_python
from supervised import LONG

import memdig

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


def test_a_bare_dig_sums_up_the_small_things_that_variables_share(run_cells):
    printed = run_cells(VARIABLES, "a = [[1], 'x' * 99]; b = list(a)", "%dig")
    assert "a[0]" not in printed and "… 2 more" in printed


def test_a_bare_dig_with_nothing_to_rank(run_cells):
    assert "No variables yet." in run_cells("%dig")


def test_a_bare_dig_shows_the_process_and_what_no_variable_holds(run_cells):
    pytest.importorskip("matplotlib")
    printed = run_cells(
        VARIABLES,
        "import matplotlib.pyplot as plt; plt.switch_backend('agg')",
        "for _n in range(6): plt.figure().figimage(np.ones((1024, 512)))",
        "class Store: table = np.ones(2**20)",
        "%dig",
    )
    assert re.search(r"^Process [\d.]+ MiB resident", printed, re.MULTILINE)
    rest = printed[printed.index("Objects that no variable holds") :].split("\n\n")[0]
    rows = {
        label: memdig.parse_size(size) for size, label in re.findall(r" (\S+ \S*B)  (.*)", rest)
    }
    (figures,) = (size for label, size in rows.items() if "open figures" in label)
    assert 24 <= figures / 2**20 < 30 and rows["Store.table"] == 8 * 2**20
    assert not any("big" in label for label in rows)
    whole = memdig.parse_size(re.search(r"holds, (.*):", rest)[1])
    assert sum(rows.values()) == pytest.approx(whole, rel=0.01)


def test_a_variable_may_be_named_like_the_history(run_cells):
    printed = run_cells("i1 = [1] * 300; ii2 = [1] * 200; _ii3 = [1] * 100", "%dig")
    table = printed[printed.index("variable") :].splitlines()
    assert [line.split()[0] for line in table[2 : table.index("")]] == ["i1", "ii2", "_ii3"]


HISTORY = [
    "import gc, weakref, memdig, numpy as np; refs = []",
    "def make(): refs.append(weakref.ref(made := np.ones(2**18))); return made",
    "mine = make(); mine",
    *["make()"] * 6,
    "def fail(batch): raise ValueError",
    "get_ipython().run_cell('fail(make())');",
]


def test_the_history_is_a_finding_whose_remedy_frees_it(run_cells):
    printed = run_cells(
        *HISTORY,
        "found = %dig",
        "print(found); report = memdig.snapshot(); print(*(a.path for a in report.arrays))",
        "import re; steps = [f.message for f in report.findings if f.code == 'ipython-history']",
        "print([f.saving_bytes >> 20 for f in report.findings if f.code == 'ipython-history'])",
        "for s in re.findall('`(.*?)`', ' '.join(steps)): get_ipython().run_cell(s)",
        "gc.collect(); print('alive', sum(ref() is not None for ref in refs))",
    )
    assert "ipython-history at Out, saves 12.0 MiB" in printed
    assert "ipython-history at sys.last_traceback, saves 2.0 MiB" in printed
    assert "__main__.mine" in printed and "__main__.Out[5]" in printed and "[12, 2]" in printed
    assert "alive 1" in printed


def test_the_history_is_found_while_a_thread_holds_its_manager(run_cells):
    """As IPython's own thread does whenever it saves the history."""
    printed = run_cells(
        *HISTORY,
        "import threading; timer = threading.Timer(900, id, [get_ipython().history_manager])",
        "timer.daemon = True; timer.start(); del timer",
        "%dig",
    )
    assert "ipython-history at Out, saves 12.0 MiB" in printed


def test_watch_a_cell(run_cells):
    printed = run_cells(
        "import numpy as np",
        "%%watch\nkept = [np.ones(2**17) for _ in range(8)]\nlen(kept) + 1000",
        "failed = get_ipython().run_cell('%%watch\\nmore = np.ones(2**19); 1 / 0')",
        "print(type(failed.error_in_exec).__name__, 'is passed on')",
    )
    assert "1008" in printed and "+8.0 MiB  __main__.kept[*] ×8" in printed
    assert "+4.0 MiB  __main__.more" in printed and "ZeroDivisionError is passed on" in printed


@pytest.mark.linux
def test_watching_a_cell_names_the_line_of_its_peak(run_cells):
    printed = run_cells(f"size = {LONG}", "%%watch\nsmall = 1\nlength = len(b'x' * size)")
    assert re.search(r"Peak .*, at \S+:2:  length = len\(b'x' \* size\)", printed)
