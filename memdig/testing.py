"""Memory budgets for tests. Nothing here needs pytest."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager

from ._api.diffs import Diff
from ._api.report import Report
from ._budgets.check import Budget, BudgetError, check, warn_or_fail
from ._budgets.completeness import IN_PYTHON, parse_allowed
from ._budgets.verdicts import parse_limits
from ._model.units import parse_size
from ._runtime.pause import importing, own_turn

__all__ = ["BudgetError", "assert_footprint", "assert_no_leak", "assert_peak"]


def assert_footprint(
    obj: object,
    limit: str | int | None = None,
    *,
    paths: Mapping[str, str | int] | None = None,
    kinds: Mapping[str, str | int] | None = None,
    allow_incomplete: bool | str | Iterable[str] = False,
    native: bool = False,
) -> Report:
    """Fail unless an object, or a report, is within its limits. Returns the report.

    Args:
        obj: An object, or a `Report`.
        limit: A limit on the total: a number of bytes, or text such as "10 MB".
        paths: Limits by path pattern, in which `*` stands for any text.
        kinds: Limits by where memory lives, such as "heap" or "device".
        allow_incomplete: True, or the path patterns under which memory may be unmeasured.
        native: Also measure the handles that have a formula, as in `memdig.dig`.

    Raises:
        BudgetError: An `AssertionError`. It is also raised if there is no limit, if a pattern in
            `paths` matches nothing, or if memory could not be measured and that is not allowed.

    Example:
        >>> import numpy as np
        >>> from memdig.testing import assert_footprint
        >>> model = {"weights": np.zeros(100_000), "cache": {}}
        >>> assert_footprint(model, "1 MB", paths={"['cache']": "1 kB"}).array_bytes
        800000
    """
    __tracebackhide__ = True
    limits = parse_limits(limit, paths, kinds)
    if not limits:
        raise BudgetError("There is no limit to check: pass limit, paths or kinds.")
    budget = Budget(limits=limits, allow_incomplete=parse_allowed(allow_incomplete), native=native)
    with own_turn():
        judged = check(obj, budget, IN_PYTHON)
    warn_or_fail(judged.doubts, judged.failure_text)
    return judged.report


def assert_no_leak(
    func: Callable[[], object],
    *,
    warmup: int = 2,
    repeats: int = 10,
    tolerance: str | int = "64 KiB",
) -> Diff:
    """Fail if memory grows with the calls of `func`, in objects, natively or on CUDA devices.

    Args:
        func: A function without arguments. What it returns is dropped.
        warmup: Calls to make before measuring, for imports and caches.
        repeats: Calls to measure. If they pass the tolerance, up to two more rounds of as many
            tell a leak from a cache that is still filling.
        tolerance: How much a whole round may add: a number of bytes, or text such as "1 MB".

    Returns:
        The diff between snapshots of the process before and after the last round.

    Raises:
        BudgetError: It gives the bytes per call, and names what holds them.

    Example:
        >>> import numpy as np
        >>> from memdig.testing import assert_no_leak
        >>> assert_no_leak(lambda: np.ones(1_000_000).sum()).delta_bytes < 65_536
        True
    """
    __tracebackhide__ = True
    with own_turn():
        with importing():  # most tests need only a footprint
            from ._budgets.leaks import check_for_leak
        change, failure = check_for_leak(func, warmup, repeats, parse_size(tolerance))
    warn_or_fail([], failure)
    return change


def assert_peak(limit: str | int) -> AbstractContextManager[None]:
    """Fail if the process's resident memory rises by more than `limit` in a `with` block.

    It counts every thread and every allocator. On Linux no temporary is too brief to be caught,
    because it resets the process's high-water mark: afterwards `ru_maxrss` and GNU time no longer
    know of earlier peaks. `memdig.watch` leaves the mark alone.

    Args:
        limit: A number of bytes, or text such as "2 GB".

    Raises:
        BudgetError: At the end of the block, unless that raised an error of its own. It names the
            line of the peak.

    Example:
        >>> import numpy as np
        >>> from memdig.testing import assert_peak
        >>> with assert_peak("100 MB"):
        ...     total = np.ones(1_000_000).sum()
    """
    with importing():
        from ._budgets.peak_limit import PeakLimit
    return PeakLimit(parse_size(limit))
