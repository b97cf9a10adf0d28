"""The object behind the `footprint` fixture."""

import contextlib
import hashlib
import re
import unicodedata
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pytest

from .._api.diffs import diff, load
from .._api.report import Report
from .._base.errors import InputError, InputTypeError, MemdigError
from .._base.files import MissingFileError, make_folder_for, write_text
from .._budgets import verdicts as budget
from .._budgets.baseline import condensed
from .._budgets.check import measure, warn_or_fail
from .._budgets.growth import Allowance, parse_allowance
from .._model.records import Measurement
from .._saved.writer import report_json
from .outcome import Outcome

_FOLDER = "footprints"
_LONGEST_STEM = 80
_RESERVED_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com[0-9]|lpt[0-9])(\.|$)", re.IGNORECASE)
_UPDATE = "pytest --memdig-update"


class Footprint:
    """Compares objects with their baselines."""

    def __init__(self, item: pytest.Item, outcomes: list[dict[str, Any]]) -> None:
        self._item = item
        self._outcomes = outcomes

    def check(
        self,
        obj: object,
        name: str,
        *,
        max_growth: str | None = None,
        allow_incomplete: bool = False,
    ) -> Report:
        """Fail if an object, or a report, grew over the baseline `name`. Returns the report.

        `max_growth` is a percentage such as "5%", or a size such as "2 MB".
        """
        __tracebackhide__ = True
        name = self._full_name(name)
        allowance = self._allowance(max_growth)
        path = self._item.path.parent / _FOLDER / self._item.path.stem / _file_name(name)
        shown = self._shown(path)
        update = self._item.config.getoption("memdig_update")
        report, _ = measure(obj)
        baseline = _read_baseline(path, update=update)
        text = _baseline_text(report)

        doubts = budget.inexactness(report, f"footprint {name!r}")
        unmeasured = budget.judge_completeness(
            report, allowed=allow_incomplete, option="allow_incomplete=True"
        )
        failure = None
        if unmeasured:
            status, failure = "incomplete", f"{unmeasured[0].text}\n\n{budget.contributors(report)}"
        elif update:
            status = _write_baseline(path, text, baseline)
        elif baseline is None:
            status = "no baseline"
            failure = f"There is no baseline. Run `{_UPDATE}` and commit {shown}."
        else:
            doubts += budget.inexactness(baseline, f"baseline of {name!r}")
            status, failure = _compare(baseline, report, allowance, shown)

        outcome = Outcome(
            test=self._item.nodeid,
            name=name,
            file=shown,
            status=status,
            passed=failure is None,
            written=update and failure is None,
            before=None if baseline is None else _baseline_text(baseline),
            after=text,
        )
        self._outcomes.append(asdict(outcome))
        warn_or_fail(doubts, failure and f"Footprint {name!r}: {failure}")
        return report

    def _full_name(self, name: object) -> str:
        """Each case of a parametrized test has a baseline of its own."""
        if not isinstance(name, str):
            raise InputTypeError(
                f"a footprint's name must be text, not {type(name).__name__}: "
                'call footprint.check(obj, "name")'
            )
        if not name.strip():
            raise InputError("a footprint's name cannot be empty")
        case = getattr(self._item, "callspec", None)
        return name if case is None else f"{name}[{case.id}]"

    def _allowance(self, given: str | None) -> Allowance:
        if given is not None:
            return parse_allowance(given)
        try:
            return parse_allowance(self._item.config.getini("memdig_max_growth") or None)
        except (MemdigError, TypeError) as cause:  # pytest itself refuses a number in TOML
            raise InputError(f"memdig_max_growth in the pytest configuration: {cause}") from None

    def _shown(self, path: Path) -> str:
        with contextlib.suppress(ValueError):
            path = path.relative_to(self._item.config.rootpath)
        return path.as_posix()


def _file_name(name: str) -> str:
    """A name that every file system takes. A digest keeps apart names that had to be changed."""
    name = unicodedata.normalize("NFC", name)
    stem = re.sub(r"[^A-Za-z0-9_.\[\]-]+", "_", name).strip(".")[:_LONGEST_STEM]
    if _RESERVED_ON_WINDOWS.match(stem):
        stem = f"_{stem}"
    if stem != name:
        stem += "-" + hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
    return f"{stem}.json"


def _baseline_text(report: Measurement) -> str:
    return report_json(condensed(report), by_path=True)


def _read_baseline(path: Path, *, update: bool) -> Report | None:
    try:
        return load(path)
    except MissingFileError:
        return None
    except InputError as cause:
        if update:
            return None
        raise InputError(f"{cause}. To write it again, run `{_UPDATE}`.") from None


def _write_baseline(path: Path, text: str, old: Report | None) -> str:
    if old is not None and report_json(old, by_path=True) == text:
        return "unchanged"
    make_folder_for(path)
    write_text(path, text)
    return "recorded" if old is None else "updated"


def _compare(
    baseline: Report, report: Report, allowance: Allowance, file: str
) -> tuple[str, str | None]:
    """A status, and the failure if it is one."""
    change = diff(baseline, report)
    failures = [v.text for v in budget.judge_growth(change, allowance) if not v.passed]
    if failures:
        advice = f"If this growth is meant, run `{_UPDATE}` and commit {file}."
        return "too large", "\n".join([*failures, "", budget.largest_changes(change), "", advice])
    # A baseline far above the truth lets that much growth through.
    is_stale = -change.delta_bytes > max(allowance.bytes_for(change), baseline.total_bytes // 4)
    return "ok, but much smaller: update it" if is_stale else "ok", None
