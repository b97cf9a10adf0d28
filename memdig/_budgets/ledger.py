"""The latest results of `assert_peak` and `assert_no_leak`, until the plugin takes them."""

from dataclasses import asdict, dataclass
from typing import Any

from .._runtime.own_code import caller_outside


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


def record(check: str, size: int, limit: int, status: str) -> None:
    caller, _ = caller_outside()
    reading = Reading(check=check, line=caller.f_lineno, size=size, limit=limit, status=status)
    key = (check, caller.f_code.co_filename, caller.f_lineno)
    known = _worst.setdefault(key, reading)
    if size - limit > known.size - known.limit:
        _worst[key] = reading


def take(test: str) -> list[dict[str, Any]]:
    return [asdict(_worst.pop(key)) | {"test": test} for key in list(_worst)]
