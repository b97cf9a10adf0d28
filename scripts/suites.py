"""The tests that also run on other interpreters and systems."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# These need only the `test-core` extra.
CORE_TESTS = [
    *(f"tests/live/{part}" for part in ("kernels", "walk", "graph", "report", "process", "native")),
    "tests/runtime",
    "tests/values",
]
TABLE_TESTS = ["tests/live/adapters/test_tables.py"]
