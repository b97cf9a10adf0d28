"""Path steps as numbers: a label says what kind of step it is, and a position which one."""

import re
from typing import Any, NamedTuple

import numpy as np

from ..kernels.codes import EMPTY, Ints

NO_POSITION = -1

_NUMBERED = re.compile(r"(.*\[|.*<\w+ )(0|[1-9][0-9]{0,8})([\]>])", re.DOTALL)


class Label(NamedTuple):
    """The text around a position. Steps that `fold` differ only as like siblings do."""

    before: str
    after: str = ""
    folds: bool = False
    shape: tuple[int, ...] = ()

    def text(self, position: int) -> str:
        if position == NO_POSITION:
            return self.before
        indices = []
        for length in reversed(self.shape[1:]):
            position, index = divmod(position, length)
            indices.append(index)
        return f"{self.before}{', '.join(map(str, [position, *reversed(indices)]))}{self.after}"

    def starred(self) -> str:
        return f"{self.before}*{self.after}"


_FIXED = [
    Label(""),
    Label("[", "]", folds=True),
    Label("<member ", ">", folds=True),
    Label("<key ", ">", folds=True),
    Label("<ref ", ">", folds=True),
    Label(".base"),
    Label(".dtype"),
    Label("<buffer>"),
    # A container's subclass shows the collector its items again. Such an edge is no new name.
    Label("<repeat ", ">", folds=True),
    # Steps to a dict's values. The position of the first two is the key's node, of the last the
    # edge; the key is spelled only if the path is needed.
    Label("[", "]"),
    Label("[", "]", folds=True),
    Label("[", "]", folds=True),
]
INDEX, MEMBER, KEY, REF, BASE, DTYPE, BUFFER, REPEAT = range(EMPTY + 1, 9)
STR_ITEM, INT_ITEM, OTHER_ITEM = range(9, len(_FIXED))
_FIXED_NUMBERS = {label: number for number, label in enumerate(_FIXED[:STR_ITEM])}


def pack(labels: Ints, positions: Ints) -> Any:
    """A label and a position as one number."""
    return labels.astype(np.int64) << 32 | (positions + 1)


class Labels:
    """The labels of one graph."""

    def __init__(self) -> None:
        self.all = list(_FIXED)
        self._numbers = dict(_FIXED_NUMBERS)
        self._parsed: dict[str, tuple[int, int]] = {}

    def number(self, label: Label) -> int:
        number = self._numbers.setdefault(label, len(self.all))
        if number == len(self.all):
            self.all.append(label)
        return number

    def parse(self, step: str) -> tuple[int, int]:
        """The label and position of a step given as text."""
        parsed = self._parsed.get(step)
        if parsed is None:
            if step.endswith(("]", ">")) and (match := _NUMBERED.fullmatch(step)):
                parsed = self.number(Label(match[1], match[3], folds=True)), int(match[2])
            else:
                parsed = self.number(Label(step)), NO_POSITION
            self._parsed[step] = parsed
        return parsed
