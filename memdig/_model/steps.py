"""Splitting a path into its steps, and the `*` that stands for like steps."""

import re

from .paths import STEP_STARTS

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_STEP = re.compile(
    rf"""(\[(?:{_QUOTED}|[^\[\]'"])*+\]|<[^<>]*+>|/[^/]*+|\.?[^.\[</*]++|.)""", re.DOTALL
)
_NUMBERED = re.compile(r"(<[a-z ]+ )(?:[0-9]+|\*)>")

# Keeps code that follows steps within Python's recursion limit.
_MOST_STEPS = 100


def split_steps(path: str) -> list[str]:
    """Steps that join to give `path` again. The tail of a very long path counts as one."""
    return list(filter(None, _STEP.split(path, _MOST_STEPS)))


def folded_step(step: str) -> str | None:
    """What a step becomes when it folds with its siblings, or None if its sort never folds."""
    if step == "*":  # a fold of paths that have nothing in common
        return step
    if step[0] == "[" and step[-1] == "]" and step[1] not in "'\"":
        return "[*]"
    numbered = _NUMBERED.fullmatch(step)
    return f"{numbered[1]}*>" if numbered else None


def is_fold(step: str) -> bool:
    return folded_step(step) == step


def folded_path(path: str) -> str:
    """A path with `*` in every step that could fold."""
    return "".join(folded_step(step) or step for step in split_steps(path))


def join_paths(prefix: str, path: str) -> str:
    """The path of a part once its root sits at `prefix`. A bare name, as in .npz, gets a slash."""
    return prefix + path if path[:1] in STEP_STARTS else f"{prefix}/{path}"
