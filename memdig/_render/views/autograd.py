"""Paths into torch's autograd graph, which take a step for every operation."""

import re

SAVED_FOR_BACKWARD = "saved for backward"

_INSIDE = re.compile(r"\.grad_fn(?=\.(?:next_functions|_?saved_|variable)|<)")
# The path of a very deep part has a count of steps for its middle, which may cut an operation's.
_CHAIN = re.compile(r"\.next_functions(?:\.next_functions|\[\d+\]|<\d+ steps \w+>)*")
_LEFT_OUT = re.compile(r"<(\d+) steps")
_OPERATION = re.compile(rf"<{SAVED_FOR_BACKWARD}><(\w+?)(?:Backward\d*)?>")
_STEPS_AN_OPERATION = 3


def graph_path(path: str) -> str | None:
    """The path of the graph that `path` leads into, if it does."""
    found = _INSIDE.search(path)
    return path[: found.end()] if found else None


def operation_of(path: str) -> str:
    """The operation that saved what is at `path`. A report from version 0.1 does not say."""
    found = _OPERATION.search(path)
    return found[1] if found else ""


def abridged(path: str) -> str:
    """A path with a count in place of each chain of operations."""
    return _CHAIN.sub(_count, path) if ".next_functions[" in path else path


def _count(chain: re.Match[str]) -> str:
    steps = chain[0].count(".") + chain[0].count("[") + sum(map(int, _LEFT_OUT.findall(chain[0])))
    operations = steps // _STEPS_AN_OPERATION
    return f"<{operations} ops back>" if operations > 1 else chain[0]
