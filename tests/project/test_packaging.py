"""memdig installs, and runs outside the checkout, with a compiler and without one."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import run_python

ROOT = Path(__file__).parents[2]
PROGRAM = """
    import memdig, numpy
    from memdig._live.kernels import describe
    report = memdig.dig({"x": numpy.ones(1000)[:5]})
    print(memdig.__file__, describe(), report.total_bytes, len(report.to_html()) > 5000, sep="|")
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def source(tmp_path):
    """A copy, so that builds leave nothing in the checkout."""
    copy = tmp_path / "source"
    built = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(ROOT / "memdig", copy / "memdig", ignore=built)
    for name in ("MANIFEST.in", "README.md", "pyproject.toml", "setup.cfg", "setup.py"):
        shutil.copy(ROOT / name, copy)
    return copy


def install_and_run(requirement, folder, **build_settings):
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-cache-dir", "--target"]
    run(*pip, folder, requirement, env=os.environ | build_settings)
    settings = {**os.environ, "MEMDIG_PURE_PYTHON": ""}
    location, walker, *answers = run_python(PROGRAM, cwd=folder, env=settings).strip().split("|")
    assert Path(location).parent == folder / "memdig"
    assert answers == run_python(PROGRAM).strip().split("|")[2:]
    return walker


def test_from_a_wheel_built_from_the_source_archive(source, tmp_path):
    run(sys.executable, "-m", "build", source)
    [wheel] = source.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert "memdig/py.typed" in archive.namelist()
    assert install_and_run(wheel, tmp_path / "site") == "C accelerator"


def test_from_a_git_url_with_no_compiler(source, tmp_path):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Copy"]):
        run("git", *arguments, cwd=source)
    install_and_run(f"git+{source.as_uri()}", tmp_path / "site", CC="false")
    assert not list((tmp_path / "site").rglob("*.so"))
