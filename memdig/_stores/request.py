"""What a caller asked a scan to do."""

from dataclasses import dataclass

from .._model.paths import PathPattern


@dataclass(frozen=True, kw_only=True)
class Request:
    analyze: bool = False
    sample: bool = False
    attrs: bool = False
    exclude: tuple[PathPattern, ...] = ()

    def excludes(self, path: str) -> bool:
        return any(pattern.covers(path) for pattern in self.exclude)
