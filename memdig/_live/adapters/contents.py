"""What an adapter says about an object whose memory the walk cannot see."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..._base.errors import InputError, InputTypeError

# An address (None if nothing else can share it), a size in bytes, and a kind.
Buffer = tuple[int | None, int, str]

BORROWED = "borrowed"
MAPPING = "mapping"
_BUFFER_KINDS = ("heap", "shared", "mapped", "device", BORROWED, MAPPING)


@dataclass(frozen=True, kw_only=True)
class Contents:
    """The hidden parts of one object. docs/extending.md describes each field."""

    children: Mapping[str, object] | Iterable[tuple[str, object]] = ()
    buffers: Sequence[Buffer] = ()
    estimate: str | None = None
    unmeasured: str | None = None

    backing: Sequence[object] = ()
    internals: Mapping[str, object] | Iterable[tuple[str, object]] = ()
    indexed: Mapping[str, Sequence[object]] | None = None
    overhead: int = 0
    sealed: bool = False

    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    nbytes: int | None = None
    is_view: bool = False
    type: str | None = None
    read: Callable[[], Any] | None = None

    def __post_init__(self) -> None:
        # Checked here, so that a mistake is reported against the adapter that made it.
        settle = object.__setattr__
        settle(self, "children", _steps(self.children))
        settle(self, "internals", _steps(self.internals))
        settle(self, "buffers", tuple(map(_buffer, self.buffers)))
        settle(self, "backing", tuple(self.backing))
        settle(self, "overhead", _count(self.overhead))
        if self.indexed is not None:
            settle(self, "indexed", {_step(k): list(items) for k, items in self.indexed.items()})
        if self.shape is not None:
            settle(self, "shape", tuple(map(_count, self.shape)))
        if self.nbytes is not None:
            settle(self, "nbytes", _count(self.nbytes))
        for name in ("estimate", "unmeasured", "dtype", "type"):
            if not isinstance(getattr(self, name), str | None):
                raise InputTypeError(f"Contents.{name} must be text or None")


def _steps(
    named: Mapping[str, object] | Iterable[tuple[str, object]],
) -> tuple[tuple[str, object], ...]:
    if isinstance(named, tuple) and not named:
        return ()
    pairs = named.items() if isinstance(named, Mapping) else named
    return tuple((_step(name), child) for name, child in pairs)


def _step(name: str) -> str:
    if not isinstance(name, str):
        raise InputTypeError(f"a child's name must be text, not {type(name).__name__}")
    if not name or name[0] in ".[<":
        return name
    return f".{name}" if all(part.isidentifier() for part in name.split(".")) else f"<{name}>"


def _buffer(buffer: Buffer) -> Buffer:
    if not isinstance(buffer, tuple | list) or len(buffer) != 3:
        raise InputTypeError("a buffer must be a tuple of address, size and kind")
    address, size, kind = buffer
    if kind not in _BUFFER_KINDS and not str(kind).startswith("device:"):
        raise InputError(f"a buffer's kind must be one of {', '.join(_BUFFER_KINDS)}, not {kind!r}")
    return (_count(address) if address else None), _count(size), kind


def _count(value: int) -> int:
    count = operator.index(value)
    if not 0 <= count < 2**63:
        raise InputError(f"a size, length or address cannot be {count}")
    return count
