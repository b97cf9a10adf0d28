"""The notebook display in a real JupyterLab, which has its own styles and strips some HTML."""

import os
import re
import secrets
import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import memdig

pytest.importorskip("jupyterlab")
nbformat = pytest.importorskip("nbformat")

PATIENCE_MS = 180_000
TRUST = "from nbformat.sign import TrustNotebookApp; TrustNotebookApp.launch_instance()"


def long_names():
    layers = {name: np.zeros(9000) for name in ("attention", "attention_output", "attention_mask")}
    encoder = SimpleNamespace(transformer_layers=layers, embedding_table=np.zeros(20_000))
    return memdig.dig({"the_pretrained_model": encoder, "labels": np.zeros(9000)})


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """The address of a notebook that shows a report, on a server of our own."""
    home, token = tmp_path_factory.mktemp("lab"), secrets.token_hex()
    output = nbformat.v4.new_output("display_data", {"text/html": long_names()._repr_html_()})
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("r", outputs=[output])])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python"}
    nbformat.write(notebook, home / "report.ipynb")
    folders = ("CONFIG", "DATA", "RUNTIME")
    env = {f"JUPYTER_{name}_DIR": str(home / name) for name in folders}
    env = os.environ | env | {"JUPYTER_TOKEN": token, "IPYTHONDIR": str(home / "ipython")}
    # As if its cell had just run: the output of a notebook that is not trusted loses its styles.
    subprocess.run([sys.executable, "-c", TRUST, "report.ipynb"], cwd=home, env=env, check=True)
    flags = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    command = [sys.executable, "-m", "jupyterlab", *flags]
    with subprocess.Popen(command, cwd=home, env=env, stderr=subprocess.PIPE, text=True) as server:
        try:
            found = (re.search(r"http://127\.0\.0\.1:[1-9]\d*", line) for line in server.stderr)
            address = next(filter(None, found))[0]
            threading.Thread(target=server.stderr.read, daemon=True).start()
            yield f"{address}/doc/tree/report.ipynb?token={token}"
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def page(browser, lab):
    page = browser.new_page()
    page.set_default_timeout(PATIENCE_MS)
    page.goto(lab)
    page.wait_for_selector(".memdig")
    yield page
    page.close()


@pytest.mark.parametrize("theme", ["JupyterLab Light", "JupyterLab Dark"])
def test_a_narrow_pane_shows_every_name_whole_in_the_themes_colour(page, theme):
    page.set_viewport_size({"width": 480, "height": 700})
    change = "theme => jupyterapp.commands.execute('apputils:change-theme', {theme})"
    page.evaluate(change, theme)
    page.wait_for_selector(f'body[data-jp-theme-name="{theme}"]', state="attached")
    page.wait_for_selector("#jupyterlab-splash", state="detached")

    names = page.locator(".memdig-name")
    assert [name.strip() for name in names.all_inner_texts() if "attention" in name] == [
        "['attention']",
        "['attention_output']",
        "['attention_mask']",
    ]
    cut = "all => all.filter(one => one.scrollWidth > one.clientWidth + 1).length"
    assert page.locator(".memdig, .memdig-row, .memdig-name").evaluate_all(cut) == 0
    colour = names.first.evaluate("name => getComputedStyle(name).color")
    assert (int(re.search(r"\d+", colour)[0]) > 128) == theme.endswith("Dark")


def test_a_wide_pane_has_whole_paths_and_bars(page):
    page.set_viewport_size({"width": 1400, "height": 700})
    page.locator(".memdig-bar").first.wait_for()
    row = page.locator(".memdig-row", has_text=".embedding_table")
    assert "['the_pretrained_model'].embedding_table ndarray" in row.inner_text()
