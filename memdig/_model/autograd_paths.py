"""How paths into an autograd graph are spelled, for readers of a report that may lack torch."""

import re

SAVED_FOR_BACKWARD = "saved for backward"
GRAPHS = f"*<{SAVED_FOR_BACKWARD}>"  # a pattern for them all

_INSIDE = re.compile(r"\.grad_fn(?=\.(?:next_functions|_?saved_|variable)|<)")
# The path of a very deep part has a count of steps for its middle, which may cut an operation's.
_CHAIN = re.compile(r"\.next_functions(?:\.next_functions|\[\d+\]|<\d+ steps \w+>)*")
_LEFT_OUT = re.compile(r"<(\d+) steps")
_OPERATION = re.compile(rf"<{SAVED_FOR_BACKWARD}><(\w+?)(?:Backward\d*)?>")
_OPTIMIZER = re.compile(r"\.state<key |\.param_groups\[")
_STEPS_AN_OPERATION = 3
_PYTHON_STEPS = ("next_functions", "._saved_", ".saved_tensors", ".variable")


def graph_path(path: str) -> str | None:
    """The path of the graph that `path` leads into, if it does."""
    found = _INSIDE.search(path)
    return path[: found.end()] if found else None


def names_a_python_step(pattern: str) -> bool:
    """Whether it has one of the steps through a graph that a report's tree has regrouped."""
    return any(step in pattern for step in _PYTHON_STEPS)


def borrower(path: str, type_name: str) -> str | None:
    """The optimiser or autograd graph through which `path` reaches a model's parameter."""
    if found := _OPTIMIZER.search(path):
        return path[: found.start()]
    return graph_path(path) if type_name.endswith(".Parameter") else None


def is_gradient(path: str) -> bool:
    return path.endswith(".grad")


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
