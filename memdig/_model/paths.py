"""Path patterns, in which `*` stands for any text and everything else is literal."""

import re
from collections.abc import Iterable

from .._base.errors import InputTypeError

STEP_STARTS = ".[</"

UNBOUNDED_CACHE = "<unbounded cache>"
_NAMES_A_CACHE = re.compile(r"<cache|unbounded|cache(?: [0-9*]+)?>")

State = frozenset[int]


def former_spelling(path: str) -> str:
    """The path as releases wrote it that had no word for a `functools` cache."""
    if "cache" not in path:
        return path
    return path.replace(UNBOUNDED_CACHE, "<ref 0>").replace("<cache ", "<ref ")


class PathPattern:
    """Matches whole paths, or reads them a step at a time. It never backtracks.

    Unless it names a cache's step, it reads paths in their former spelling, and so matches what it
    always has.
    """

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise InputTypeError(
                f"a path pattern must be text, such as '.layers[*].weight', "
                f"not {type(text).__name__}"
            )
        self.text = text
        self.names_a_cache = bool(_NAMES_A_CACHE.search(text))
        self._spelled = str if self.names_a_cache else former_spelling
        self._pieces = text.split("*")
        self.start = self._past_stars({0})

    def matches(self, path: str) -> bool:
        """Whether the pattern matches all of `path`."""
        rest = self._last_piece_start(path := self._spelled(path))
        if rest is None:
            return False
        if len(self._pieces) == 1:
            return path == self.text
        return path.endswith(self._pieces[-1], rest)

    def covers(self, path: str) -> bool:
        """Whether the pattern matches `path` or a path that `path` lies under."""
        at, last = self._last_piece_start(path := self._spelled(path)), self._pieces[-1]
        if at is None:
            return False
        if len(self._pieces) == 1:
            return _ends_a_step(path, len(last))
        while (at := path.find(last, at)) >= 0:
            if _ends_a_step(path, at + len(last)):
                return True
            at += 1
        return False

    def advance(self, state: State, step: str) -> State:
        """Read more of a path, from `start`. An empty state can never lead to a match."""
        text = self.text
        for char in self._spelled(step):
            moved = {at for at in state if text[at : at + 1] == "*"}
            moved.update(at + 1 for at in state if text[at : at + 1] == char)
            state = self._past_stars(moved)
            if not state:
                break
        return state

    def accepts(self, state: State) -> bool:
        """Whether the steps read so far are a match."""
        return len(self.text) in state

    def _past_stars(self, positions: set[int]) -> State:
        for at in list(positions):
            while self.text[at : at + 1] == "*":
                at += 1
                positions.add(at)
        return frozenset(positions)

    def _last_piece_start(self, path: str) -> int | None:
        if not path.startswith(self._pieces[0]):
            return None
        at = len(self._pieces[0])
        for piece in self._pieces[1:-1]:
            found = path.find(piece, at)
            if found < 0:
                return None
            at = found + len(piece)
        return at


def _ends_a_step(path: str, end: int) -> bool:
    return end in (0, len(path)) or path[end] in STEP_STARTS or path[end - 1] == "/"


def parse_patterns(patterns: str | Iterable[str]) -> tuple[PathPattern, ...]:
    """Read an `exclude` argument. A lone string is one pattern, not a list of letters."""
    if isinstance(patterns, str) or not isinstance(patterns, Iterable):
        return (PathPattern(patterns),)
    return tuple(map(PathPattern, patterns))
