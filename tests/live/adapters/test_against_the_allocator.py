"""The accuracy benchmark, as a test: memdig is right, or says that it is not."""

import platform
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARK = Path(__file__).parents[3] / "benchmarks" / "accuracy.py"
LIGHT = "python numpy sklearn scipy pandas arrow polars xarray pillow"


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it asks glibc's malloc")
@pytest.mark.parametrize(
    ("library", "prefixes", "flagged"),
    [
        ("sklearn", LIGHT, 0),
        ("xgboost", "xgboost lightgbm", 2),
        ("torch", "torch", 0),
        ("jax", "jax", 0),
    ],
)
def test_no_size_is_silently_wrong(library, prefixes, flagged):
    pytest.importorskip(library)
    command = [sys.executable, BENCHMARK, "--tools", "memdig", *prefixes.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count(", flagged") == flagged
    assert done.stdout.count(" MB ") >= len(prefixes.split())
