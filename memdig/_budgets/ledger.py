"""The latest results of `assert_peak` and `assert_no_leak`, until the pytest plugin takes them.

The plugin looks for this module among those already loaded, so it must import nothing slow.
"""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Reading:
    """Plain values only, so that it can cross from a pytest-xdist worker as a dict."""

    check: str
    line: int
    size: int
    limit: int
    status: str
    test: str = ""

    @property
    def passed(self) -> bool:
        return self.size <= self.limit


# One for each line of the user's code, or a check in a loop would itself be a leak.
_worst: dict[tuple[str, str, int], Reading] = {}


def record(reading: Reading, file: str) -> None:
    key = (reading.check, file, reading.line)
    known = _worst.setdefault(key, reading)
    if reading.size - reading.limit > known.size - known.limit:
        _worst[key] = reading


def take(test: str) -> list[dict[str, Any]]:
    return [asdict(_worst.pop(key)) | {"test": test} for key in list(_worst)]
