"""Paths stored as a tree of steps, and joined into text only when asked for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._pickles import pickles_by_name

_LONGEST_PATH = 200
_KEPT_AT_EACH_END = 20


def frozen_column(numbers: ArrayLike, dtype: str) -> bytes:
    """Numbers in a form that nothing can change. Older pickles have them as arrays."""
    return numbers if isinstance(numbers, bytes) else np.asarray(numbers, dtype).tobytes()


@pickles_by_name
class PathTable:
    """Plain data. Entry 0 is the root, and every other entry comes after its parent.

    An entry's code is the place of its step in `texts`, or `~i` for the step `[i]`.
    """

    # What is worked out from the stored fields stays out of `vars`, and so out of pickles.
    __slots__ = ("__dict__", "_code_at", "_deep", "_parent_at")

    def __init__(self, parents: ArrayLike, codes: ArrayLike, texts: Sequence[str]) -> None:
        self.__setstate__({"parents": parents, "_codes": codes, "_texts": texts})

    def __setstate__(self, fields: dict[str, Any]) -> None:
        columns = {name: frozen_column(fields[name], "<i4") for name in ("parents", "_codes")}
        vars(self).update(columns)
        self._texts: tuple[str, ...] = tuple(fields["_texts"])
        self._parent_at, self._code_at = (
            np.frombuffer(column, "<i4").astype(np.int32, copy=False).data.toreadonly()
            for column in columns.values()
        )
        self._deep: tuple[tuple[int, int, bytes], ...] | None = None

    @property
    def parents(self) -> Sequence[int]:
        return self._parent_at[:]

    def joined(self, other: "PathTable") -> "PathTable":
        """Both tables in one, where the other's entries follow this one's."""
        parents, codes = np.array(other._parent_at), np.array(other._code_at)
        parents[parents > 0] += len(self._parent_at)
        codes[codes >= 0] += len(self._texts)
        columns = np.append(self._parent_at, parents), np.append(self._code_at, codes)
        return PathTable(*columns, self._texts + other._texts)

    def step(self, entry: int) -> str:
        code = self._code_at[entry]
        return self._texts[code] if code >= 0 else f"[{~code}]"

    def path(self, entry: int) -> str:
        if self._deep is None or self._deep[entry][0] <= _LONGEST_PATH:
            steps = self._last_steps(entry, _LONGEST_PATH + 1)
            if len(steps) <= _LONGEST_PATH:
                return "".join(steps)
        if self._deep is None:
            self._deep = self._summarise()
        depth, head, digest = self._deep[entry]
        middle = f"<{depth - 2 * _KEPT_AT_EACH_END} steps {digest.hex()}>"
        return self.path(head) + middle + "".join(self._last_steps(entry, _KEPT_AT_EACH_END))

    def _last_steps(self, entry: int, most: int) -> list[str]:
        found: list[str] = []
        while entry and len(found) < most:
            if step := self.step(entry):
                found.append(step)
            entry = self._parent_at[entry]
        return found[::-1]

    def _summarise(self) -> tuple[tuple[int, int, bytes], ...]:
        """Each entry's depth, the entry where its kept head ends, and a hash of its steps."""
        from hashlib import blake2b

        summaries = [(0, 0, b"")]
        for entry in range(1, len(self._code_at)):
            depth, head, digest = summaries[self._parent_at[entry]]
            if step := self.step(entry):
                depth += 1
                head = entry if depth <= _KEPT_AT_EACH_END else head
                digest = blake2b(digest + step.encode(errors="replace"), digest_size=8).digest()
            summaries.append((depth, head, digest))
        return tuple(summaries)
