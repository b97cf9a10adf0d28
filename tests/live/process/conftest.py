import pickle
import textwrap

import pytest
from helpers import run_python

# A snapshot of the test runner would take seconds, so a small child process makes many at once.
DRIVER = """
    import pickle, sys
    import app
    with open("results.pickle", "wb") as file:
        pickle.dump(app.results, file)
"""


@pytest.fixture(scope="session")
def results_of(tmp_path_factory):
    """Import source as the module `app` in a fresh process, and return its `results`."""

    def run(source):
        folder = tmp_path_factory.mktemp("app")
        (folder / "app.py").write_text(textwrap.dedent(source), "utf-8")
        run_python(DRIVER, cwd=folder)
        return pickle.loads((folder / "results.pickle").read_bytes())

    return run
