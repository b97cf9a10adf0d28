"""What IPython keeps alive without being asked: the cells' results, and the last traceback."""

import re
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from ..._model.records import Finding
from ..._runtime.cpython import classes
from ..._runtime.modules import imported
from ..kernels.codes import CUT, FREE, LATE, Costs, Nodes
from ..walk.result import Walk

RESULT_NAMES = re.compile(r"Out|_oh|_{1,3}|_[0-9]+")
TRACEBACK_NAMES = re.compile(r"last_(exc|value|traceback)")

_SMALLEST_SAVING = 1024 * 1024
_RESULTS = (
    "IPython keeps what cells have shown, in Out and in _, __ and ___. `%reset -f out` leaves the "
    "last three alive: follow it with `get_ipython().user_ns_hidden.update(_=0, __=0, ___=0)`. "
    "A `;` at the end of a cell keeps its result out."
)
_TRACEBACK = (
    "IPython keeps the last traceback for %debug, and with it the variables of every call in it. "
    "Replace it with a small one, by running a cell with `1/0`; then run `import gc; gc.collect()`."
)


def running_shell() -> Any:
    get_ipython = imported("IPython.core.getipython", "get_ipython")
    return get_ipython() if get_ipython else None


def history_findings(in_results: int, in_traceback: int, *, prefix: str) -> list[Finding]:
    """Given the bytes that nothing else keeps alive. `prefix` leads to the user's variables."""
    return [
        Finding(code="ipython-history", path=path, message=message, saving_bytes=size)
        for path, message, size in (
            (f"{prefix}Out", _RESULTS, in_results),
            ("sys.last_traceback", _TRACEBACK, in_traceback),
        )
        if size >= _SMALLEST_SAVING
    ]


def put_history_last(walk: Walk, costs: Costs, modules: Nodes) -> None:
    """So that a path goes through a variable where it can, and else through `Out`."""
    if (shell := running_shell()) is None:
        return
    hidden, results = dict(shell.user_ns_hidden), shell.user_ns.get("Out")
    in_out = set(map(id, [results, *results.values()])) if type(results) is dict else set()
    for edge, name, value in module_entries(walk, modules, shell.user_module):
        if RESULT_NAMES.fullmatch(name) or hidden.get(name, classes.MISSING) is value:
            is_second_name = name != "Out" and id(value) in in_out
            if costs[edge] != CUT:
                costs[edge] = CUT if is_second_name else LATE


def module_entries(walk: Walk, nodes: Nodes, module: ModuleType) -> Iterator[tuple[int, str, Any]]:
    """The edge, name and value of each global of a module, if it is among these nodes."""
    offsets, targets = walk.edges.offsets, walk.edges.targets
    for node in nodes.tolist():
        if walk.objects[node] is not module:
            continue
        for to_dict in range(offsets[node], offsets[node + 1]):
            globals_ = targets[to_dict]
            if walk.edges.costs[to_dict] == FREE:
                for edge in range(offsets[globals_], offsets[globals_ + 1] - 1, 2):
                    if type(name := walk.objects[targets[edge + 1]]) is str:
                        yield edge, name, walk.objects[targets[edge]]
