"""What a rewrite was asked to do, and what became of each dataset."""

from dataclasses import dataclass

from .._model.paths import PathPattern
from .result import Action


class CannotRewrite(Exception):
    """Rewriting the file would lose something, so it has to be copied whole."""


@dataclass(frozen=True, kw_only=True)
class Options:
    convert: str | None
    exclude: tuple[PathPattern, ...]
    level: int


@dataclass(frozen=True)
class Outcome:
    action: Action
    reason: str
    max_error: float = 0.0
