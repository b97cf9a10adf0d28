from pathlib import Path

import pytest
from helpers import run_python

EXAMPLE = Path(__file__).parents[2] / "examples" / "leaking_loop.py"


def test_the_leak_is_found_and_then_gone():
    pytest.importorskip("torch")
    printed = run_python(EXAMPLE.read_text("utf-8"), encoding="utf-8", errors="replace")
    leaking, fixed = printed.split("Keeping each loss.item()")
    assert "MiB  __main__.history[*] " in leaking and "attached-graph" in leaking
    assert "These 20 tensors" in leaking
    assert "history" not in fixed and "attached-graph" not in fixed
