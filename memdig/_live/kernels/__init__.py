"""Chooses between the C accelerator and the Python reference for the hot loops."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from ..._runtime.cpython.interpreter import FREE_THREADED
from .codes import Mask, Nodes
from .vectors import as_nodes

FORCE_PYTHON = "MEMDIG_PURE_PYTHON"

if TYPE_CHECKING:
    # The reference is the accelerator's typed interface, so the two cannot drift apart.
    from . import reference as active

    _reason: str | None
else:

    def _choose():
        if os.environ.get(FORCE_PYTHON, "") not in ("", "0"):
            return import_module(".reference", __package__), f"{FORCE_PYTHON} is set"
        if FREE_THREADED:
            return import_module(".reference", __package__), "this is a free-threaded build"
        try:
            return import_module("._speedups", __package__), None
        except ImportError:
            return import_module(".reference", __package__), "the accelerator is not built"

    active, _reason = _choose()

__all__ = ["active", "describe", "where_in"]


def where_in(values: Nodes, is_wanted: Mask) -> Nodes:
    """`where(is_wanted[values])`, without the temporary arrays."""
    return as_nodes(active.where_in(values, is_wanted))


def describe() -> str:
    """Which of the two is in use."""
    return "C accelerator" if _reason is None else f"pure Python: {_reason}"
