"""A few paths that between them stand for many, so that findings stay few and leave none out."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile

from .steps import folded_path, split_steps

_MOST_UNFOLDED = 3


def places(paths: Sequence[str], most: int) -> list[tuple[str, int]]:
    """At most `most` paths, each with how many it stands for. A `*` marks where those differ."""
    alike: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        alike[folded_path(path)].append(path)
    groups: list[list[str]] = []
    for group in alike.values():
        groups += [group] if len(group) > _MOST_UNFOLDED else ([path] for path in group)
    if len(groups) > most:
        groups[most - 1 :] = [[path for group in groups[most - 1 :] for path in group]]
    return [(covering_path(group), len(group)) for group in groups]


def covering_path(paths: Sequence[str]) -> str:
    """A pattern that matches this text matches each of the paths too."""
    if len(set(paths)) == 1:
        return paths[0]
    if len(folded := set(map(folded_path, paths))) == 1:
        columns = zip(*map(split_steps, paths), split_steps(folded.pop()), strict=True)
        return "".join(steps[0] if len(set(steps[:-1])) == 1 else steps[-1] for steps in columns)
    head = _common_start(paths)
    tail = _common_start([path[len(head) :][::-1] for path in paths])[::-1]
    return f"{head}*{tail}"


def _common_start(texts: Sequence[str]) -> str:
    same = takewhile(lambda chars: len(set(chars)) == 1, zip(*texts, strict=False))
    return "".join(chars[0] for chars in same)
