"""`memdig check`: a gate for CI."""

import argparse
import os
from types import FunctionType
from typing import TYPE_CHECKING

from .._base.errors import InputError
from .._model.paths import parse_patterns
from .._model.units import parse_size
from .streams import emit, note
from .targets import TARGETS_HELP, add_target_flags, file_of, measured, opened

if TYPE_CHECKING:
    from .._api.report import Report
    from .._budgets.check import Budget

_OVER_BUDGET = 1

_EXAMPLES = """\
examples:
  memdig check train.py:model --max '50 MB'
  memdig check 'train.py:build()' --baseline main.json --max-growth 5%
  memdig check data.h5 --max-path '/raw/*=2 GB'

Make a baseline with: memdig show TARGET -o main.json
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"{_EXAMPLES}\n{TARGETS_HELP}"
    parser.add_argument("target", metavar="TARGET", help="what to check; see below")
    parser.add_argument("--max", metavar="SIZE", help="a limit on the total, such as '50 MB'")
    for flag, metavar, meaning in (
        ("--max-path", "PATTERN=SIZE", "a limit on the bytes under a path pattern"),
        ("--max-kind", "KIND=SIZE", "a limit on heap, shared, mapped, device or disk bytes"),
    ):
        parser.add_argument(flag, metavar=metavar, action="append", default=[], help=meaning)
    parser.add_argument("--baseline", metavar="FILE", help="a saved report to compare with")
    parser.add_argument(
        "--max-growth",
        metavar="5%|SIZE",
        help="growth allowed over the baseline; by default 5%%, and more for Python's own objects",
    )
    parser.add_argument(
        "--allow-incomplete",
        action="store_true",
        help="judge only what was measured, if some memory cannot be",
    )
    parser.add_argument(
        "--allow-incomplete-at",
        metavar="PATTERN",
        action="append",
        default=[],
        help="let memory be unmeasured under this path pattern, and nowhere else; may be repeated",
    )
    add_target_flags(parser)


def run(options: argparse.Namespace) -> int:
    from .._budgets.check import check
    from .._budgets.completeness import IN_A_SHELL

    budget = _budget(options)
    to_renew = f"write the baseline again with: memdig show TARGET -o {options.baseline}"
    with opened(options.target, options) as subject:
        judged = check(subject, budget, IN_A_SHELL, to_renew=to_renew)
        makes_the_object = issubclass(type(subject), FunctionType | type)
    if makes_the_object and not judged.report.arrays and not getattr(subject, "__closure__", None):
        raise InputError(
            f"{options.target} holds no data itself; to check what it returns, "
            f"write '{options.target}()'"
        )
    lines = (f"{'ok' if v.passed else 'FAILED'}: {v.text}" for v in judged.verdicts)
    emit("\n\n".join(["\n".join(lines), *judged.details]))
    for doubt in judged.doubts:
        note(f"warning: {doubt}")
    for finding in judged.report.findings:
        if finding.code == "meta-device":
            note(f"note: {finding.message}")
    return _OVER_BUDGET if judged.failures else 0


def _budget(options: argparse.Namespace) -> "Budget":
    from .._budgets.check import Budget
    from .._budgets.completeness import parse_allowed
    from .._budgets.growth import parse_allowance
    from .._budgets.verdicts import parse_limits

    limits = parse_limits(
        options.max, _pairs("--max-path", options.max_path), _pairs("--max-kind", options.max_kind)
    )
    if options.baseline is None and options.max_growth is not None:
        raise InputError("--max-growth needs --baseline FILE to compare with")
    if options.baseline is None and not limits:
        raise InputError("nothing to check: give --max SIZE or --baseline FILE")
    return Budget(
        limits=limits,
        allowance=parse_allowance(options.max_growth),
        baseline=_baseline(options),
        allow_incomplete=options.allow_incomplete or parse_allowed(options.allow_incomplete_at),
        native=options.native,
        exclude=parse_patterns(options.exclude),
    )


def _pairs(flag: str, given: list[str]) -> dict[str, int]:
    limits: dict[str, int] = {}
    for pair in given:
        name, sign, size = pair.rpartition("=")
        if not sign:
            raise InputError(f"{flag} takes a name, = and a size, not {pair!r}")
        name, limit = name.strip(), parse_size(size)
        limits[name] = min(limit, limits.get(name, limit))
    return limits


def _baseline(options: argparse.Namespace) -> "Report | None":
    if options.baseline is None:
        return None
    if not os.path.exists(file_of(options.baseline)):
        raise InputError(
            f"the baseline {options.baseline} does not exist; "
            f"make it with: memdig show TARGET --format json -o {options.baseline}"
        )
    return measured(options.baseline, options)
