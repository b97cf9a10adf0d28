"""Whatever rests on a private layout is first tried on a probe, whose answer is known.

A probe that fails is noted here, and each report that it bears on is then incomplete.
"""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# The types whose instances each failure bears on, by what reports say about it.
failures: dict[str, tuple[type, ...]] = {}


def attempt(subject: str, probe: Callable[[], T], *bears_on: type) -> T | None:
    """What the probe found. It fails by raising, or by finding something false."""
    try:
        if found := probe():
            return found
    except MemoryError:
        raise
    except Exception:
        pass
    reason = f"memdig does not know the layout of {subject} here, so it may miss memory."
    failures[reason] = bears_on or (object,)
    return None
