"""The accuracy benchmark, as a test: memdig's sizes are what the allocator frees."""

import platform
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARK = Path(__file__).parents[3] / "benchmarks" / "accuracy.py"
LIGHT = "python numpy sklearn scipy pandas arrow polars xarray pillow"
FORMULAS = "xgboost lightgbm faiss hnswlib shapely igraph onnx"


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it asks glibc's malloc")
@pytest.mark.parametrize(
    ("library", "tool", "prefixes"),
    [
        ("sklearn", "memdig", LIGHT),
        ("xgboost", "memdig", FORMULAS),
        ("tokenizers", "memdig", "unseen_xml unseen_binary unseen_pers"),
        ("faiss", "native", "faiss_flat shapely_shapes"),
        ("torch", "memdig", "torch"),
        ("jax", "memdig", "jax"),
    ],
)
def test_each_size_is_right(library, tool, prefixes):
    pytest.importorskip(library)
    command = [sys.executable, BENCHMARK, "--tools", tool, *prefixes.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert ", flagged" not in done.stdout, done.stdout
    assert done.stdout.count(" MB ") >= len(prefixes.split())
