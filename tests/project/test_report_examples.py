import importlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from distributed import Client, wait

EXAMPLES = Path(__file__).parents[2] / "examples"
GUILTY = ".steps[1][1]._fit_X"


def test_the_budget_project_from_recording_to_accepting_growth(tmp_path):
    project = shutil.copytree(EXAMPLES / "budget_project", tmp_path / "project")
    summary = tmp_path / "step_summary"
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "GITHUB_STEP_SUMMARY": str(summary),
        "PYTHONDONTWRITEBYTECODE": "1",
    }

    def run(line, status):
        done = subprocess.run(
            line, shell=True, cwd=project, env=environment, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    workflow = (project / ".github/workflows/memory.yml").read_text()
    _install, check, draw = re.findall(r"run: (.+)", workflow)
    run(check, 0)  # with the baseline that ships

    shutil.rmtree(project / "tests/footprints")
    assert "recorded" in run("pytest --memdig-update", 0)
    run(check, 0)
    assert "| ok |" in summary.read_text()

    source = project / "model.py"
    (project / "main").mkdir()
    shutil.copy(source, project / "main")
    source.write_text(source.read_text().replace("COMPONENTS = 16", "COMPONENTS = 32"))
    assert GUILTY in run(check, 1)
    assert f"| `{GUILTY}` | 224.6 KiB | 449.3 KiB | +224.6 KiB |" in summary.read_text()
    run(draw, 0)
    assert GUILTY in (project / "diff.html").read_text()

    workflow = (project / ".github/workflows/model-file.yml").read_text()
    _install, save, summarise, check_file = re.findall(r"run: (.+)", workflow)
    summary.write_text("")
    assert GUILTY in run(f"{save} && {summarise} && {check_file}", 1)
    assert f"| `{GUILTY}` | 224.6 KiB | 449.3 KiB | +224.6 KiB |" in summary.read_text()

    assert "updated" in run("pytest --memdig-update", 0)
    run(check, 0)


def test_each_dask_worker_is_reported_under_its_name(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)  # workers inherit it
    example = importlib.import_module("dask_workers")
    with example.local_cluster() as cluster, Client(cluster) as client:
        held = [
            client.submit(np.ones, 100_000, key="small", workers=[0]),
            client.submit(np.ones, 300_000, key="large", workers=[1]),
        ]
        wait(held)
        report = example.cluster_report(client)
        by_dask = client.nbytes(summary=False)
    assert {row.path: row.held_bytes for row in report.arrays} == {
        "['worker 0']['small']": by_dask["small"],
        "['worker 1']['large']": by_dask["large"],
    }
    assert report.array_bytes == 8 * 400_000
    assert [node.path for node in report.root.children] == ["['worker 1']", "['worker 0']"]
