"""Judging whether the memory that a report could not measure may be overlooked."""

import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from .._base.errors import InputTypeError
from .._model.paths import PathPattern, parse_patterns
from .._model.records import Finding, Measurement
from .._render.text.terminal import printable
from .verdicts import Verdict, first_doubt

Allowed = bool | tuple[PathPattern, ...]

# In older saved reports, a finding that ends like this also stands for objects elsewhere.
_STANDS_FOR_OTHERS = re.compile(r" The same goes for [\d,]+ more\.$")
_SUGGESTED_PATHS = 3


@dataclass(frozen=True, kw_only=True)
class Flags:
    """How the user writes each option, for the advice in a failure."""

    allow_all: str
    allow_at: Callable[[list[str]], str]


IN_PYTHON = Flags(
    allow_all="allow_incomplete=True",
    allow_at=lambda paths: f"allow_incomplete={paths}",
)
IN_A_SHELL = Flags(
    allow_all="--allow-incomplete",
    allow_at=lambda paths: " ".join(f"--allow-incomplete-at {shlex.quote(p)}" for p in paths),
)


def parse_allowed(given: object) -> Allowed:
    """Read `allow_incomplete`: a truth value, a path pattern, or several."""
    if isinstance(given, bytes):
        raise InputTypeError("allow_incomplete takes True, False or path patterns, not bytes")
    if not isinstance(given, Iterable):
        return bool(given)
    # An empty pattern covers every path, so an unset variable would switch the check off.
    texts = [pattern.text.strip() for pattern in parse_patterns(given)]
    return tuple(PathPattern(text) for text in texts if text)


def judge_completeness(report: Measurement, allowed: Allowed, flags: Flags) -> list[Verdict]:
    if allowed is True:
        return []
    patterns = allowed or ()
    missing = [
        finding
        for finding in report.findings
        if finding.code == "unmeasured" and not any(p.covers(_place(finding)) for p in patterns)
    ]
    if not missing:
        return []
    where = " outside the allowed paths" if patterns else ""
    sentences = [f"The report is incomplete{where}, so the true size may be larger."]
    sentences.append(first_doubt(missing))
    places = list(dict.fromkeys(map(_place, missing)))
    ways = flags.allow_all
    if len(places) <= _SUGGESTED_PATHS and all(places):
        ways = f"{printable(flags.allow_at([*(p.text for p in patterns), *places]))}, or {ways}"
    sentences.append(f"To judge only what was measured, pass {ways}.")
    return [Verdict(False, " ".join(sentences), status="incomplete")]


def _place(finding: Finding) -> str:
    """A path under which lies everything that the finding is about."""
    return "" if _STANDS_FOR_OTHERS.search(finding.message) else finding.path
