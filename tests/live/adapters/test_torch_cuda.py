"""Tensors on a device, without a GPU. This tests the tensors, and not CUDA's allocator."""

import json
import subprocess
from pathlib import Path

import pytest
from helpers import run_python

PROGRAM = """
    import ctypes, itertools, json, sys
    import memdig, torch
    from memdig.testing import BudgetError, assert_no_leak

    torch.cuda._lazy_init = lambda: None  # handing a tensor to Python would start CUDA
    make = ctypes.PyDLL(sys.argv[1]).cuda_tensor
    make.restype, make.argtypes = ctypes.py_object, [ctypes.c_int64] * 2
    addresses, kept = itertools.count(1 << 44, 1 << 30), []
    weights = make(next(addresses), 1_000_000)
    report = memdig.dig([weights, make(weights.data_ptr(), 500_000)], analyze=True)
    try:
        assert_no_leak(lambda: kept.append(make(next(addresses), 2**28)))
    except BudgetError as error:
        found = str(weights.device), report.by_kind["device"], report.exact, str(error)
    print(json.dumps(found))
"""


@pytest.mark.linux
def test_device_memory_counts_once_is_not_read_and_can_leak(tmp_path):
    home = Path(pytest.importorskip("torch").__file__).parent
    source, library = Path(__file__).with_name("cuda_tensors.cpp"), tmp_path / "cuda_tensors.so"
    flags = ["-std=c++20", "-shared", "-fPIC", f"-I{home / 'include'}", f"-L{home / 'lib'}"]
    subprocess.run(["c++", *flags, source, "-lc10", "-ltorch_python", "-o", library], check=True)
    device, size, is_exact, leak = json.loads(run_python(PROGRAM, str(library)))
    assert (device, size, is_exact) == ("cuda:0", 4_000_000, True)
    assert "leaks 1.0 GiB per call" in leak and "__main__.kept[*] ×10" in leak
