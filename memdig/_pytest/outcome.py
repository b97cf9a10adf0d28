"""What one `footprint.check` found."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """Plain values only, so that it can cross from a pytest-xdist worker as a dict."""

    test: str
    name: str
    file: str
    status: str
    passed: bool
    written: bool
    # Both are in the baseline format.
    before: str | None
    after: str
